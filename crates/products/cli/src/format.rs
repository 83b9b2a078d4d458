//! Figures and text, for people to read.

use std::time::{Duration, SystemTime};

/// The last second that has a year of four digits.
const LAST_SECOND: Duration = Duration::from_secs(253_402_300_799);

pub(crate) fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

pub(crate) fn brief(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..120 => format!("{:.1} s", time.as_secs_f64()),
        seconds @ 120..7200 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// The date and the time of day, in UTC.
pub(crate) fn clock(at: SystemTime) -> (String, String) {
    let at = at.clamp(SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH + LAST_SECOND);
    let text = humantime::format_rfc3339_seconds(at).to_string();
    let (date, time) = text.trim_end_matches('Z').split_once('T').unwrap_or_default();
    (date.into(), time.into())
}

/// An unknown cost is never shown as zero, and neither is a small one.
pub(crate) fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => "unknown".into(),
        Some(cost) if cost > 0.0 && cost < 0.0001 => "<$0.0001".into(),
        Some(cost) if cost > 0.0 && cost < 1.0 => format!("${cost:.4}"),
        // An empty sum is negative zero.
        Some(cost) => format!("${:.2}", cost.abs()),
    }
}

/// The start of `text`, on one line, with nothing in it that a terminal would obey.
pub(crate) fn excerpt(text: &str, length: usize) -> String {
    let mut characters = text.trim().chars().map(|it| if it.is_control() { ' ' } else { it });
    let start: String = characters.by_ref().take(length).collect();
    start + if characters.next().is_some() { "…" } else { "" }
}
