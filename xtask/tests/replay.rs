//! `cargo xtask replay`, and the framing behind it.
#![allow(clippy::unwrap_used, reason = "test support fails loudly")]

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
};

use futures_util::StreamExt;
use hames_protocol::{Dialect, Event, decode_response};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

const HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";
const FINISH: &str = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n";

fn delta(text: &str) -> String {
    json!({"choices": [{"delta": {"content": text}}]}).to_string()
}

/// Replays a reply that says "Hi", then the `others`. Gives the exit code, the lines and standard error.
fn replay(options: &[&str], others: &[&str]) -> (Option<i32>, Vec<Value>, String) {
    let folder = tempfile::tempdir().unwrap();
    let saved = format!("{HEAD}data: {}\n\n{FINISH}", delta("Hi"));
    std::fs::write(folder.path().join("reply.http"), saved).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.current_dir(&folder).args(["replay", "--dialect", "openai-chat"]);
    let output = command.args(options).arg("reply.http").args(others).output().unwrap();
    let lines = output.stdout.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    (output.status.code(), lines.collect(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn each_event_is_a_line() {
    let (code, lines, _) = replay(&[], &[]);
    let types: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    assert_eq!(
        (code, types),
        (Some(0), vec!["text_start", "text_delta", "text_end", "usage", "stop"])
    );
}

#[test]
fn a_missing_file_is_named_and_the_rest_are_still_summarised() {
    let (code, lines, errors) = replay(&["--summary"], &["gone.http", "reply.http"]);
    assert_eq!((code, lines.len()), (Some(1), 2));
    assert_eq!(
        [&lines[1]["file"], &lines[1]["text"], &lines[1]["stop"]],
        ["reply.http", "Hi", "end_turn"]
    );
    assert!(errors.contains("cannot read gone.http"), "{errors}");
}

/// One event, spelled in one of the ways that the standard allows.
fn spelled_event() -> impl Strategy<Value = String> {
    let ending = prop::sample::select(&["\n", "\r\n", "\r"][..]);
    let noise = vec![": note", "id: 7", "retry: 5", "event: message", "other: x", "data"];
    let event =
        ("[a-zé🌧:\n ]{1,8}", ending, prop::sample::subsequence(noise, 0..4), " ?", any::<bool>());
    event.prop_map(|(text, ending, noise, space, folded)| {
        let json = delta(&text);
        let pieces = if folded { vec![&json[..1], &json[1..]] } else { vec![&*json] };
        let data = pieces.iter().map(|piece| format!("data:{space}{piece}"));
        let lines = noise.into_iter().map(str::to_owned).chain(data).chain([String::new()]);
        lines.map(|line| line + ending).collect()
    })
}

/// The deltas that reqwest-eventsource finds in `response`, served on loopback.
async fn reference_deltas(response: String) -> Vec<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
        socket.write_all(response.as_bytes()).unwrap();
    });
    let request = reqwest012::Client::builder().no_proxy().build().unwrap().get(url);
    let mut source = reqwest_eventsource::EventSource::new(request).unwrap();
    let mut deltas = Vec::new();
    while let Some(Ok(event)) = source.next().await {
        if let reqwest_eventsource::Event::Message(message) = event {
            let frame: Value = serde_json::from_str(&message.data).unwrap();
            deltas.extend(frame["choices"][0]["delta"]["content"].as_str().map(str::to_owned));
        }
    }
    deltas
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn framing_agrees_with_reqwest_eventsource(events in prop::collection::vec(spelled_event(), 1..8)) {
        // Blanks at the very start are held back, as a `<think>` tag may follow them.
        let first = r#"data: {"choices":[{"delta":{"content":"x"}}]}"#;
        let response = format!("{HEAD}{first}\n\n{}{FINISH}", events.concat());
        let ours = decode_response(Dialect::OpenAiChat, response.clone()).filter_map(async |event| match event {
            Event::TextDelta { text, .. } => Some(text),
            _ => None,
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let theirs = runtime.block_on(reference_deltas(response));
        prop_assert_eq!(theirs.len(), events.len() + 1);
        prop_assert_eq!(runtime.block_on(ours.collect::<Vec<_>>()), theirs);
    }
}
