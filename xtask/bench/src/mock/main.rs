//! Serves the benchmark's replies on loopback. It prints its URL and ends with its input.

mod render;
mod service;
#[path = "../workload.rs"]
mod workload;

use hames::BoxError;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use service::serve;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let listener = service::listen()?;
    println!("http://{}", listener.local_addr()?);
    service::exit_with_input();
    loop {
        let (connection, _) = listener.accept().await?;
        connection.set_nodelay(true)?;
        tokio::spawn(
            http1::Builder::new()
                .writev(false)
                .serve_connection(TokioIo::new(connection), service_fn(serve)),
        );
    }
}
