//! Times as journals and stores hold them.

use std::time::{Duration, SystemTime};

/// The end of the year 9999, which every platform's clock can hold.
const LATEST_MS: u64 = 253_402_300_799_999;

/// A time in milliseconds since 1970, held between then and the year 9999.
pub fn to_unix_ms(time: SystemTime) -> u64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_millis().min(LATEST_MS.into()) as u64
}

/// The inverse of [`to_unix_ms`].
pub fn from_unix_ms(ms: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(ms.min(LATEST_MS))
}
