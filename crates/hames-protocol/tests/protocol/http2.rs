//! All the requests of a model share one HTTP/2 connection, so its silence must not become theirs.

use std::time::Duration;

use hames_protocol::*;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
};

use crate::support::*;

async fn listen() -> (TcpListener, ModelBuilder) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let model = offline("compatible/m").base_url(url).http(|it| it.http2_prior_knowledge());
    (listener, model)
}

/// Answers pings, and requests too unless it is `stuck`.
async fn serve(socket: TcpStream, stuck: bool) {
    let (mut connection, mut held) = (h2::server::handshake(socket).await.unwrap(), Vec::new());
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        if !stuck {
            let mut body = respond.send_response(http::Response::new(()), false).unwrap();
            body.send_data(chat_text("Hi").into(), true).unwrap();
        }
        held.push((request, respond));
    }
}

#[tokio::test]
async fn a_request_that_timed_out_is_retried_on_another_connection() {
    let (listener, model) = listen().await;
    let server = tokio::spawn(async move {
        let mut connections = tokio::task::JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(serve(socket, connections.is_empty()));
        }
    });
    let model = model.idle_timeout(Duration::from_millis(500)).build().unwrap();

    let replies = futures_util::future::join_all((0..5).map(|_| ask(&model))).await;

    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.message.text())), ["Hi"; 5]);
    server.abort();
}

#[tokio::test]
async fn a_dead_connection_is_found_by_a_ping_before_the_idle_timeout() {
    let (listener, model) = listen().await;
    let model = model.retry(RetryPolicy::none()).build().unwrap();
    let reply = tokio::spawn(model.stream(hello()).finish());
    let (mut socket, mut received) = (listener.accept().await.unwrap().0, Vec::new());
    while !received.windows(5).any(|bytes| bytes == b"Hello") {
        assert_ne!(socket.read_buf(&mut received).await.unwrap(), 0);
    }

    tokio::time::pause();
    let error = reply.await.unwrap().stop.error.unwrap();

    assert!(error.retryable && error.message.contains("keep-alive timed out"), "{error}");
}
