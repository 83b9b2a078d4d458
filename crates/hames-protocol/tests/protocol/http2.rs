//! A model's requests share HTTP/2 connections, and must not share their silence, their limits or a slow reader.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use hames_protocol::*;
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    sync::Barrier,
    task::JoinSet,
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
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(serve(socket, connections.is_empty()));
        }
    });
    let model = model.idle_timeout(Duration::from_millis(500)).build().unwrap();

    let replies = join_all((0..5).map(|_| ask(&model))).await;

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

/// Takes 100 requests at once on a connection. When `requests` have come, it answers each, an event to a frame.
async fn answer_together(listener: TcpListener, requests: usize, events: Vec<String>) {
    let (all_came, events) = (Arc::new(Barrier::new(requests)), Arc::new(events));
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (all_came, events) = (all_came.clone(), events.clone());
        connections.spawn(async move {
            let handshake = h2::server::Builder::new()
                .max_concurrent_streams(100)
                .handshake::<_, Bytes>(socket);
            let (mut connection, mut replies) = (handshake.await.unwrap(), JoinSet::new());
            while let Some(Ok((request, mut respond))) = connection.accept().await {
                let (all_came, events) = (all_came.clone(), events.clone());
                replies.spawn(async move {
                    all_came.wait().await;
                    let mut body = respond.send_response(http::Response::new(()), false).unwrap();
                    for event in events.iter() {
                        body.send_data(event.clone().into(), false).unwrap();
                    }
                    body.send_data(chat_text(".").into(), true).unwrap();
                    request
                });
            }
        });
    }
}

fn without_retries(model: ModelBuilder) -> Model {
    model.retry(RetryPolicy::none()).idle_timeout(Duration::from_secs(30)).build().unwrap()
}

#[tokio::test]
async fn more_requests_than_one_connection_takes_are_all_sent_at_once() {
    let (listener, model) = listen().await;
    let server = tokio::spawn(answer_together(listener, 250, Vec::new()));
    let model = without_retries(model);

    let replies = join_all((0..250).map(|_| ask(&model))).await;

    assert_eq!(replies.iter().filter(|reply| reply.message.text() == ".").count(), 250);
    server.abort();
}

#[tokio::test]
async fn replies_that_are_not_being_read_neither_end_nor_hold_up_another() {
    for (deltas, bytes) in [(6_000, 1), (300, 10_000)] {
        let (listener, model) = listen().await;
        let event = sse([chat_delta(json!({"content": "a".repeat(bytes)}))]);
        let server = tokio::spawn(answer_together(listener, 5, vec![event; deltas]));
        let model = without_retries(model);
        let mut streams = Vec::from_iter((0..5).map(|_| model.stream(hello())));
        join_all(streams.iter_mut().map(EventStream::next)).await;

        for mut stream in streams {
            let mut read = 0;
            while let Some(event) = stream.next().await {
                match event {
                    Event::TextDelta { text, .. } => read += text.len(),
                    Event::Stop(stop) => assert_eq!(stop.error, None),
                    _ => {}
                }
            }
            assert_eq!(read, deltas * bytes + 1);
        }
        server.abort();
    }
}
