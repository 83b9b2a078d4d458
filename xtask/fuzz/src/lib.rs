//! What the fuzz targets share.

pub mod conversation;
mod decode;
pub mod journal;
mod mutate;

use std::sync::LazyLock;

pub use decode::{decode, events};
use hames::{
    Model,
    protocol::{Dialect, ModelBuilder, Request},
};
pub use libfuzzer_sys;
pub use mutate::{change_text, mutate};

/// Declares a target over bytes, with the mutator that keeps JSON whole.
#[macro_export]
macro_rules! target {
    (|$bytes:ident| $body:expr) => {
        $crate::libfuzzer_sys::fuzz_target!(|$bytes: &[u8]| { $body });
        $crate::libfuzzer_sys::fuzz_mutator!(|data: &mut [u8],
                                              size: usize,
                                              max_size: usize,
                                              seed: u32| {
            $crate::mutate(data, size, max_size, seed)
        });
    };
}

/// A model of `dialect` whose address is on loopback.
pub fn builder(dialect: Dialect) -> ModelBuilder {
    Model::builder("compatible/m").env(|_| None).base_url("http://127.0.0.1:9/v1").dialect(dialect)
}

/// A model of each dialect, which is only ever asked to encode and decode.
pub static MODELS: LazyLock<[Model; Dialect::ALL.len()]> =
    LazyLock::new(|| Dialect::ALL.map(|dialect| builder(dialect).build().unwrap()));

/// Every dialect either refuses `request` or writes it as JSON. Returns the size of the largest body.
pub fn encode_everywhere(request: &Request) -> usize {
    let sizes = MODELS.iter().filter_map(|model| model.encode(request).ok()).map(|sent| {
        serde_json::from_slice::<&serde_json::value::RawValue>(&sent.body).unwrap();
        sent.body.len()
    });
    sizes.max().unwrap_or(0)
}

/// Runs `work` on a paused clock, so that no wait takes time.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(work)
}
