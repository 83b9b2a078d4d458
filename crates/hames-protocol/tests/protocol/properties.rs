use hames_protocol::*;
use proptest::{prelude::*, sample::Index};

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

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn text_is_escaped_as_serde_json_would(text in "x(?s:[\\x00-\\x7f]|.){0,200}") {
        let model = Model::builder("anthropic/m").api_key("unused").build().unwrap();
        let body = model.encode(&Request::new([text.as_str()])).unwrap().body;
        prop_assert!(str::from_utf8(&body).unwrap().contains(&serde_json::to_string(&text).unwrap()));
    }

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

#[test]
fn an_anthropic_delta_reads_the_same_in_any_envelope() {
    let usual = sample(Dialect::Anthropic);
    let start = r#"{"type":"content_block_delta","#;
    assert!(usual.contains(&format!(r#"{start}"index":0,"delta":"#)));
    for (from, to) in [(start, r#"{ "type":"content_block_delta","#), ("}}\n", "},\"more\":{}}\n")]
    {
        let other = usual.replace(from, to);
        assert_eq!(
            reply(Dialect::Anthropic, other.as_bytes()),
            reply(Dialect::Anthropic, usual.as_bytes())
        );
    }
}
