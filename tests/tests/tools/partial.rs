//! A typed answer while it is being written.

use hames::{
    Typed,
    prelude::*,
    typed::{AnswerBy, FINAL_ANSWER},
};
use hames_eval::{FauxAdapter, Script, Turn};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

/// The distinct partial values of a run that asks for any JSON, and its answer.
async fn partials(by: AnswerBy, script: impl Into<Script>) -> (Vec<Value>, Option<Value>) {
    let agent = Agent::builder(FauxAdapter::new(script)).build().unwrap();
    let (mut run, mut seen) = (Typed::new().by(by).run(&agent, &Session::new(), "Go"), Vec::new());
    while let Some(value) = run.next_partial().await {
        seen.push(value.clone());
    }
    seen.dedup();
    (seen, run.await.value)
}

#[tokio::test]
async fn strings_grow_and_numbers_come_whole_by_text_and_by_tool() {
    let answer = r#"{"value": {"n": -15, "s": ["a\n\ud83d\ude00"]}}"#;
    let with = |items: Value| json!({"n": -15, "s": items});
    let texts = ["", "a", "a\n", "a\n😀"].map(|text| with(json!([text])));
    let expected = [vec![json!({}), json!({"n": -15}), with(json!([]))], texts.to_vec()].concat();
    let by_text = Turn::new().thinking("{}").text(format!("```json\n{answer}\n```"));
    let by_tool = Turn::new().text(r#"{"value": 1}"#).raw_call(FINAL_ANSWER, answer);

    for (by, turn) in [(AnswerBy::Auto, by_text), (AnswerBy::Tool, by_tool)] {
        assert_eq!(
            partials(by, [turn.chunks(1)]).await,
            (expected.clone(), expected.last().cloned())
        );
    }
}

#[tokio::test]
async fn a_new_attempt_starts_from_nothing() {
    let script = [r#"{"value": [1, 2"#, r#"{"value": [3]}"#];
    assert_eq!(
        partials(AnswerBy::Auto, script).await,
        (vec![json!([1]), json!([3])], Some(json!([3])))
    );
}

#[tokio::test]
async fn the_value_grows_in_place_beside_the_events() {
    let answer = json!({"value": ["first", "x".repeat(5000)]}).to_string();
    let agent =
        Agent::builder(FauxAdapter::new([Turn::new().text(answer).chunks(50)])).build().unwrap();
    let (mut run, mut addresses) =
        (agent.run_typed::<Vec<String>>(&Session::new(), "Go"), Vec::new());

    while run.next().await.is_some() {
        addresses.extend(run.partial().and_then(|it| it[0].as_str()).map(str::as_ptr));
    }

    assert!(addresses.len() > 100 && addresses.iter().all(|it| *it == addresses[0]));
}

#[tokio::test]
async fn text_that_is_not_json_or_nests_without_end_gives_no_answer() {
    for rest in [
        "[".repeat(100_000),
        format!("{{\"{}\": 1", "k".repeat(5000)),
        r#"{[{"\ud83d":,]}"\u12"#.into(),
    ] {
        let turn = Turn::new().text(format!(r#"{{"value": {rest}"#)).chunks(1000);
        let (seen, answer) = partials(AnswerBy::Auto, Script::from_fn(move |_| turn.clone())).await;
        assert!(answer.is_none() && seen.iter().all(|it| it.to_string().len() <= 200));
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[a\"\\\\\n{}\\[,:é😀]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn the_last_partial_value_is_the_answer_however_it_is_split(value in any_json(), size in 1..9_usize) {
        let turn = Turn::new().text(format!("{:#}", json!({"value": value}))).chunks(size);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();

        let (seen, _) = runtime.block_on(partials(AnswerBy::Auto, [turn]));

        prop_assert_eq!(seen.last(), Some(&value));
    }
}
