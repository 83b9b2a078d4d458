use futures_util::StreamExt;
use hames_protocol::*;
use proptest::{prelude::*, sample::Index};
use serde_json::json;

use crate::{
    server::{Answer, Server},
    support::*,
};

fn dialect() -> impl Strategy<Value = Dialect> {
    prop::sample::select(&Dialect::ALL[..])
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

fn split(bytes: &[u8], at: &[Index]) -> Answer {
    let mut cuts: Vec<_> =
        at.iter().map(|at| at.index(bytes.len())).chain([0, bytes.len()]).collect();
    cuts.sort_unstable();
    Answer::chunks(cuts.windows(2).map(|cut| &bytes[cut[0]..cut[1]]))
}

/// One event that says `text`, spelled in one of the ways that the standard allows.
fn spelled_event() -> impl Strategy<Value = String> {
    let ending = prop::sample::select(&["\n", "\r\n", "\r"][..]);
    let noise = prop::sample::subsequence(
        vec![": note", "id: 7", "retry: 5", "event: message", "other: x", "data"],
        0..4,
    );
    ("[a-zé🌧:\n ]{1,8}", ending, noise, any::<[bool; 2]>()).prop_map(
        |(text, ending, noise, [space, folded])| {
            let json = chat_delta(json!({"content": text})).to_string();
            let pieces = if folded { vec![&json[..1], &json[1..]] } else { vec![&*json] };
            let data =
                pieces.iter().map(|piece| format!("data:{}{piece}", if space { " " } else { "" }));
            let lines = noise.into_iter().map(str::to_owned).chain(data).chain([String::new()]);
            lines.map(|line| line + ending).collect()
        },
    )
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_split_of_the_bytes_gives_the_same_events(
        dialect in dialect(),
        ending in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        bom in prop::sample::select(&["", "\u{feff}"][..]),
        cuts in prop::collection::vec(any::<Index>(), 0..400),
    ) {
        let bytes = format!("{bom}{}", sample(dialect).replace('\n', ending));
        let (live, whole) = block_on(async {
            let server = Server::start([split(bytes.as_bytes(), &cuts)]).await;
            let model = server.model(dialect).build().unwrap();
            (events(model.stream(hello())).await, events(model.decode(sample(dialect))).await)
        });
        prop_assert_eq!(live, whole);
    }

    #[test]
    fn framing_agrees_with_reqwest_eventsource(
        spelled in prop::collection::vec(spelled_event(), 1..8),
        cuts in prop::collection::vec(any::<Index>(), 0..12),
    ) {
        let bytes = spelled.concat() + &sse([chat_finish("stop")]);
        let (ours, theirs) = block_on(async {
            let answer = split(bytes.as_bytes(), &cuts).header("content-type", "text/event-stream");
            let server = Server::start([answer]).await;
            let ours = events(server.model(Dialect::OpenAiChat).build().unwrap().stream(hello())).await;
            let request = reqwest012::Client::builder().no_proxy().build().unwrap().get(&server.url);
            let mut source = reqwest_eventsource::EventSource::new(request).unwrap();
            let mut theirs = Vec::new();
            while let Some(Ok(event)) = source.next().await {
                if let reqwest_eventsource::Event::Message(message) = event {
                    let frame: serde_json::Value = serde_json::from_str(&message.data).unwrap();
                    theirs.extend(frame["choices"][0]["delta"]["content"].as_str().map(str::to_owned));
                }
            }
            (ours, theirs)
        });
        let ours = ours.into_iter().filter_map(|event| match event {
            Event::TextDelta { text, .. } => Some(text),
            _ => None,
        });
        prop_assert_eq!(theirs.len(), spelled.len());
        prop_assert_eq!(ours.collect::<Vec<_>>(), theirs);
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_corruption_gives_a_well_formed_stream(
        dialect in dialect(),
        edits in prop::collection::vec((any::<Index>(), 0..40usize, prop::collection::vec(any::<u8>(), 0..4)), 1..4),
    ) {
        let mut bytes = sample(dialect).as_bytes().to_vec();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed * removed / 40), inserted);
        }
        assert_well_formed(&decoded(dialect, bytes));
    }

    #[test]
    fn frames_in_any_order_give_a_well_formed_stream_that_can_be_sent_back(
        dialect in dialect(),
        picks in prop::collection::vec(any::<Index>(), 0..24),
    ) {
        let frames: Vec<_> = sample(dialect).split_inclusive("\n\n").collect();
        let stream: String = picks.iter().map(|pick| *pick.get(&frames)).collect();
        let model = native(dialect);
        let reply = fold(&block_on(events(model.decode(stream))));
        prop_assert!(body(&model, &Request::new([Message::user("Hi"), reply.message])).is_object());
    }
}

#[test]
fn any_prefix_is_the_whole_reply_or_a_retryable_failure_with_no_cut_call() {
    for dialect in Dialect::ALL {
        let bytes = sample(dialect).as_bytes();
        let whole = reply(dialect, bytes);
        for length in 0..bytes.len() {
            let cut = reply(dialect, &bytes[..length]);
            assert!(calls(&whole).starts_with(&calls(&cut)), "{dialect} at {length}");
            match &cut.stop.error {
                Some(error) => assert!(error.retryable, "{dialect} at {length}: {error}"),
                None => assert_eq!(cut.message, whole.message, "{dialect} at {length}"),
            }
        }
    }
}
