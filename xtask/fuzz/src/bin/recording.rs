//! A recording is refused, or loads and answers a request.
#![no_main]

use std::time::Duration;

use hames::protocol::{Adapter, Dialect, Request, RetryPolicy};
use hames_eval::Replay;
use tempfile::NamedTempFile;
use tokio::runtime::Builder;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let replay = Replay::open(&file).await.ok()?;
        // An abandoned exchange never ends.
        let model = fuzz::builder(Dialect::OpenAiChat).idle_timeout(Duration::from_millis(50));
        let model = replay.attach(model.retry(RetryPolicy::none())).build().unwrap();
        model.stream(Request::new(["Hi"])).await;
        replay.finish().ok()
    })
}
