//! A list of messages that is sent again and again.

use hames_protocol::*;

use crate::support::*;

fn long_request() -> Request {
    Request::new(["Go on. ".repeat(1_000)])
}

fn add_round(request: &mut Request) {
    request.messages.extend([Message::assistant("Yes."), "More.".into()]);
}

#[test]
fn messages_act_as_a_vec_whose_clones_go_their_own_ways() {
    let [a, b, c] = ["a", "b", "c"].map(Message::user);
    let first = Messages::from(vec![a.clone()]);
    let (mut longer, mut edited) = (first.clone(), first.clone());

    longer.push(b.clone());
    edited.insert(0, c.clone());

    assert_ne!(first, longer);
    assert_eq!(first, [Message::user("a")]);
    assert_eq!(Vec::from_iter(&edited), [&c, &a]);
    assert_eq!(Vec::from_iter(longer), [a, b]);
}

#[test]
fn the_next_request_takes_over_a_long_body_unless_the_history_was_edited() {
    let model = native(Dialect::Anthropic);
    let mut request = long_request();
    let first = model.encode(&request).unwrap().body;
    add_round(&mut request);
    assert!(!first.is_unique());

    let second = model.encode(&request).unwrap().body;
    assert_eq!([first.is_unique(), second.is_unique()], [true, false]);

    request.messages.pop();
    assert!(second.is_unique());
}

#[test]
fn a_clone_that_grows_starts_from_the_same_body() {
    let original = long_request();
    let body = native(Dialect::Anthropic).encode(&original).unwrap().body;
    let mut branch = original.clone();

    add_round(&mut branch);
    drop(original);

    assert!(!body.is_unique());
}

#[test]
fn a_short_history_keeps_no_body_however_long_its_system_prompt() {
    let request = Request { system: "Be brief. ".repeat(1_000).into(), ..hello() };
    assert!(native(Dialect::Anthropic).encode(&request).unwrap().body.is_unique());
}

#[test]
fn a_body_is_kept_for_each_of_the_last_three_models() {
    let request = long_request();
    let bodies = Dialect::ALL.map(|dialect| native(dialect).encode(&request).unwrap().body);
    assert_eq!(bodies.map(|body| body.is_unique()), [true, true, false, false, false]);
}

#[test]
fn cache_markers_end_the_last_turn_and_the_one_before_the_last_reply() {
    for name in ["anthropic/claude-sonnet-5-6", "openrouter/anthropic/claude-sonnet-5-6"] {
        let (model, mut request) = (offline(name).build().unwrap(), long_request());
        for expected in [&[0][..], &[0, 2], &[2, 4]] {
            let sent = body(&model, &request);
            let turns = sent["messages"].as_array().unwrap().iter().enumerate();
            let marked = turns.filter(|(_, turn)| turn.to_string().contains("cache_control"));
            assert_eq!(marked.map(|(at, _)| at).collect::<Vec<_>>(), expected, "{name}");
            add_round(&mut request);
        }
    }
}
