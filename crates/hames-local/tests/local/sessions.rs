//! Requests take turns at one model, and reuse what it has read.

use futures_util::future::join_all;
use hames_protocol::{Adapter, Event, EventStream, Message, Model, Request, StopReason};

use crate::support::{Tiny, ask, limited};

async fn cached(model: &Model, request: Request) -> u64 {
    ask(model, request).await.stop.usage.cache_read_tokens
}

async fn first_text(stream: &mut EventStream) {
    while !matches!(stream.next().await.unwrap(), Event::TextDelta { .. }) {}
}

#[tokio::test]
async fn the_next_turn_is_read_from_the_end_of_the_last_reply() {
    let tiny = Tiny::reciting(&["O", "k"]);
    let turns = "{% for it in messages %}{{ it.content }}<|end|>{{ '<|reply|>' if it.role == 'user' }}{% endfor %}";
    tiny.put("chat_template.jinja", turns);
    let model = tiny.load();
    let mut request = Request::new(["Hello"]);
    let first = ask(&model, request.clone()).await;
    request.messages.extend([first.message, Message::user("Again")]);
    assert_eq!((first.stop.usage.cache_read_tokens, cached(&model, request).await), (0, 7 + 2));
}

#[tokio::test]
async fn sessions_share_their_instructions_and_get_what_a_fresh_model_would_say() {
    let tiny = Tiny::babbling(2);
    let request = |prompt| Request { system: "Be brief.".repeat(20).into(), ..limited(prompt, 12) };
    let model = tiny.load();
    let mut texts = Vec::new();
    for (prompt, cached) in [("One", 0), ("Other", 181), ("One", 181 + 5)] {
        let (reply, fresh) = (ask(&model, request(prompt)).await, tiny.load());
        assert_eq!(reply.stop.usage.cache_read_tokens, cached);
        assert_eq!(reply.message, ask(&fresh, request(prompt)).await.message);
        texts.push(reply.message.text());
    }
    assert_ne!(texts[0], texts[1]);
}

#[tokio::test]
async fn the_cache_holds_two_windows_and_drops_what_was_used_longest_ago() {
    let model = Tiny::reciting(&["Ok"]).loader().context_window(64).load().unwrap();
    // Each leaves two states, of 29 and 30 tokens.
    let request = |letter: &str| limited(&letter.repeat(28), 1);
    let mut hits = Vec::new();
    for letter in ["a", "b", "a", "c", "a", "d", "a", "b"] {
        hits.push(cached(&model, request(letter)).await);
    }
    assert_eq!(hits, [0, 0, 30, 0, 30, 0, 30, 0]);
}

#[tokio::test]
async fn concurrent_requests_get_the_replies_that_they_would_get_alone() {
    let tiny = Tiny::babbling(3);
    let requests = (0..12).map(|number| limited(&format!("Session {number}"), 8));
    let (shared, alone) = (tiny.load(), tiny.load());
    let replies = join_all(requests.clone().map(|request| ask(&shared, request))).await;
    for (request, reply) in requests.zip(replies) {
        assert_eq!(reply.message, ask(&alone, request).await.message);
    }
}

#[tokio::test]
async fn a_reply_that_nobody_reads_holds_up_no_other() {
    let model = Tiny::repeating(&["la"]).load();
    let mut unread = model.stream(limited("One", 50));
    first_text(&mut unread).await;
    assert_eq!(ask(&model, limited("Two", 2)).await.message.text(), "lala");
    assert_eq!(unread.await.stop.usage.output_tokens, 50);
}

#[tokio::test]
async fn a_cancelled_or_dropped_reply_is_not_finished() {
    let tiny = Tiny::repeating(&["a"]);
    // The prompt ends where the reply begins, so the cache shows whether a reply ran to its end.
    tiny.put(
        "chat_template.jinja",
        "{{ messages[0].content }}<|reply|>{{ messages[1].content if messages[1] }}",
    );
    let model = tiny.load();
    let reply_is_cached = async |prompt: &str, tokens: usize| {
        let mut request = limited(prompt, 1);
        request.messages.push(Message::assistant("a".repeat(tokens)));
        cached(&model, request).await > tokens as u64
    };
    ask(&model, limited("finished", 20)).await;
    assert!(reply_is_cached("finished", 20).await);

    let request = limited("cancelled", 1000);
    let mut stream = model.stream(request.clone());
    first_text(&mut stream).await;
    request.cancel.cancel();
    assert_eq!(stream.await.stop.reason, StopReason::Aborted);
    assert!(!reply_is_cached("cancelled", 1000).await);

    first_text(&mut model.stream(limited("dropped", 1000))).await;
    assert!(!reply_is_cached("dropped", 1000).await);
}

#[tokio::test]
async fn a_stream_that_is_never_polled_does_no_work() {
    let model = Tiny::reciting(&["Ok"]).load();
    let _idle = model.stream(limited("Hello", 1));
    tokio::task::yield_now().await;
    assert_eq!(cached(&model, limited("Hello", 1)).await, 0);
}

#[tokio::test]
async fn models_of_one_name_share_one_copy_while_any_lives() {
    let tiny = Tiny::reciting(&["Ok"]);
    let named = || hames_local::model(tiny.name()).unwrap();
    let first = named();
    assert_eq!(cached(&first, limited("Hello", 1)).await, 0);
    assert_eq!(cached(&named(), limited("Hello", 1)).await, 7);
    drop(first);
    assert_eq!(cached(&named(), limited("Hello", 1)).await, 0);
}
