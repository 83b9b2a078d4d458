//! A client that sends exactly what it is given.

use hames_eval::{FauxServer, Script};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub(crate) const ANTHROPIC: &str = "/v1/messages";
pub(crate) const CHAT: &str = "/v1/chat/completions";
pub(crate) const RESPONSES: &str = "/v1/responses";
pub(crate) const GEMINI: &str = "/v1beta/models/gemini-4-argon:generateContent";

pub(crate) async fn agreeable() -> FauxServer {
    let script = Script::from_fn(|_| "Yes.".into());
    FauxServer::builder(script).context_window(u64::MAX).start().await.unwrap()
}

/// The status, and the whole response as text.
pub(crate) async fn post(server: &FauxServer, path: &str, body: impl ToString) -> (u16, String) {
    let body = body.to_string();
    let head = format!(
        "POST {path} HTTP/1.1\r\ncontent-type: application/json\r\nanthropic-version: 2023-06-01\r\n\
         content-length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect(&server.url()["http://".len()..]).await.unwrap();
    stream.write_all((head + &body).as_bytes()).await.unwrap();
    let mut response = Vec::new();
    while !response.ends_with(b"\r\n0\r\n\r\n") {
        assert_ne!(stream.read_buf(&mut response).await.unwrap(), 0, "the connection closed");
    }
    let response = String::from_utf8_lossy(&response).into_owned();
    (response[9..12].parse().unwrap(), response)
}
