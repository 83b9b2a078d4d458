//! A user of the kernel, with an adapter of their own.

use hames_kernel::{Agent, BoxError, Session};
use hames_protocol::{Adapter, EventStream, Request, StopReason};

struct Greeter;

impl Adapter for Greeter {
    fn stream(&self, request: Request) -> EventStream {
        EventStream::new(&request.cancel, futures_util::stream::iter(["Hello."]), |text, out| {
            out.text(text);
            out.stop(StopReason::EndTurn);
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    println!("{}", Agent::builder(Greeter).build()?.run(&Session::new(), "Hi").await.answer()?);
    Ok(())
}
