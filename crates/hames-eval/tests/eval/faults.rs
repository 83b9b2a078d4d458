//! Each fault shows on the wire. A sound adapter passes the matrix whether or not they do.

use hames_eval::{Fault, FauxServer, Turn};
use hames_protocol::{Dialect, ErrorKind, http_client};
use serde_json::{Value, json};

use crate::raw::{CHAT, post};

fn streamed() -> Value {
    json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": "Hi"}]})
}

/// The whole response as text, with the framing of its chunks.
async fn suffering(turn: Turn, faults: impl IntoIterator<Item = Fault>) -> String {
    let server = FauxServer::start([turn]).await.unwrap();
    server.inject(faults);
    post(&server, CHAT, streamed()).await.1
}

#[tokio::test]
async fn each_fault_adds_to_or_takes_from_the_response() {
    let plain = suffering("Yes.".into(), []).await;
    for (fault, mark) in [
        (Fault::NoEnding, "[DONE]"),
        (Fault::Split(3), "\r\n3\r\ndat\r\n"),
        (Fault::Unstreamed, "data: "),
        (Fault::ContentType(None), "content-type"),
        (Fault::ContentType(Some("text/html".into())), "content-type: text/html"),
        (Fault::Prepend(": first\n".into()), "\r\n: first\ndata: "),
        (Fault::replace("Yes.", "No."), "No."),
    ] {
        let faulty = suffering("Yes.".into(), [fault.clone()]).await;
        assert_ne!(faulty.contains(mark), plain.contains(mark), "{fault:?}\n{faulty}");
    }
}

#[tokio::test]
async fn an_error_can_come_inside_a_200() {
    let busy = || Turn::new().error(ErrorKind::RateLimit, "Busy.");
    assert!(suffering(busy(), []).await.starts_with("HTTP/1.1 429"));
    let inside = suffering(busy(), [Fault::ErrorIn200]).await;
    assert!(inside.starts_with("HTTP/1.1 200") && inside.contains("Busy."), "{inside}");
}

#[tokio::test]
async fn a_cut_comes_after_exactly_so_many_bytes() {
    let server = FauxServer::start(["Yes."]).await.unwrap();
    server.inject([Fault::CutAfter(10)]);
    let url = format!("{}/chat/completions", server.base_url(Dialect::OpenAiChat)).parse().unwrap();
    let request = http_client(&url, |client| client).unwrap().post(url);
    let request = request.header("content-type", "application/json").body(streamed().to_string());
    let (mut response, mut bytes) = (request.send().await.unwrap(), 0);
    while let Ok(chunk) = response.chunk().await {
        bytes += chunk.unwrap().len();
    }
    assert_eq!(bytes, 10);
}
