//! What a reply holds besides its text and calls.

use hames_protocol::{Dialect::*, *};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    server::{Answer, Server},
    support::*,
};

fn thinking(reply: &Reply) -> String {
    let thoughts = reply.message.parts().iter().filter_map(|part| match part {
        Part::Thinking { text, .. } => Some(&**text),
        _ => None,
    });
    thoughts.collect()
}

fn chat(deltas: impl IntoIterator<Item = Value>) -> Reply {
    reply(OpenAiChat, sse(deltas.into_iter().map(chat_delta).chain([chat_finish("stop")])))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_leading_think_block_is_reasoning_however_it_is_split(
        (content, thought, text) in prop::sample::select(&[
            ("\n<think>a < b, </thin é</think>\n\nYes <think>x</think>", "a < b, </thin é", "Yes <think>x</think>"),
            ("<think></think>Yes", "", "Yes"),
            ("<think>cut </th", "cut </th", ""),
            (" <thinking>no</thinking>", "", " <thinking>no</thinking>"),
            ("<thi", "", "<thi"),
        ][..]),
        cuts in prop::collection::vec(any::<bool>(), 64),
    ) {
        let mut cuts = cuts.into_iter();
        let pieces = content.split_inclusive(|_| cuts.next().unwrap_or(false));
        let reply = chat(pieces.map(|piece| json!({"content": piece})));
        prop_assert_eq!((&*thinking(&reply), &*reply.message.text()), (thought, text));
    }
}

#[tokio::test]
async fn a_think_block_goes_back_to_its_own_model_as_it_came() {
    let (model, content) = (native(OpenAiChat), "<think>Hm.</think>\n\nYes.");
    let request = Request::new(["Hi".into(), model.decode(chat_text(content)).await.message]);
    assert_eq!(body(&model, &request)["messages"][1]["content"], content);
    assert_eq!(
        body(&offline("groq/m").build().unwrap(), &request)["messages"][1]["content"],
        "Yes."
    );
}

#[test]
fn reasoning_is_heard_once_in_any_gateways_field() {
    for delta in [
        json!({"reasoning_text": "Hm."}),
        json!({"thinking": "Hm."}),
        json!({"thinking": {"content": "Hm."}}),
        json!({"reasoning": {"text": "Hm."}}),
        json!({"thinking_content": "Hm.", "reasoning": ""}),
        json!({"thinking_blocks": [{"type": "thinking", "thinking": "Hm."}], "reasoning_content": "Hm."}),
        json!({"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}]}),
    ] {
        let reply = chat([delta.clone(), json!({"content": "Yes."})]);
        assert_eq!((&*thinking(&reply), &*reply.message.text()), ("Hm.", "Yes."), "{delta}");
    }
}

#[test]
fn a_stop_has_the_responses_id_its_model_and_why_it_refused() {
    for (dialect, saved) in [
        (
            Anthropic,
            json!({"type": "message", "id": "r1", "model": "m-2", "stop_reason": "refusal", "stop_details": {"explanation": "No."}}),
        ),
        (
            OpenAiChat,
            json!({"id": "r1", "model": "m-2", "choices": [{"message": {"refusal": "No."}, "finish_reason": "stop"}]}),
        ),
        (
            OpenAiResponses,
            json!({"id": "r1", "model": "m-2", "output": [{"type": "message", "content": [{"refusal": "No."}]}]}),
        ),
        (
            Gemini,
            json!({"responseId": "r1", "modelVersion": "m-2", "candidates": [{"finishReason": "SAFETY", "finishMessage": "No."}]}),
        ),
    ] {
        let Stop { response_id, model, refusal, .. } = reply(dialect, saved.to_string()).stop;
        assert_eq!(
            [response_id, model, refusal].map(Option::unwrap_or_default),
            ["r1", "m-2", "No."],
            "{dialect}"
        );
        assert_eq!(reply(dialect, sample(dialect)).stop.refusal, None);
    }
}

fn anthropic(first: u64, blocks: &[Value], last: Value) -> String {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": first, "output_tokens": 1}}});
    let end = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last});
    let frames = blocks.iter().map(|frame| match frame["type"].as_str() {
        Some(kind) if kind.ends_with("_delta") => {
            json!({"type": "content_block_delta", "delta": frame})
        }
        _ => json!({"type": "content_block_start", "content_block": frame}),
    });
    sse([start].into_iter().chain(frames).chain([end]))
}

#[test]
fn a_context_is_not_the_sum_of_the_passes_that_read_it() {
    let call = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    let result = json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": []});
    let text = json!({"type": "text", "text": "Rain."});
    // Three passes, over 1,000, 11,000 and 21,000 tokens. The first makes two calls at once.
    let blocks = [&call, &call, &result, &result, &call, &result, &text].map(Value::clone);
    let stop = reply(
        Anthropic,
        anthropic(1000, &blocks, json!({"input_tokens": 33_000, "output_tokens": 9})),
    )
    .stop;
    assert_eq!((stop.usage.input_tokens, stop.prompt_tokens), (33_000, Some(21_000)));
}

#[tokio::test]
async fn a_compaction_is_billed_and_goes_back_whole() {
    let blocks = [
        json!({"type": "compaction", "content": null, "encrypted_content": null}),
        json!({"type": "compaction_delta", "content": "So far.", "encrypted_content": "OPAQUE"}),
        json!({"type": "text", "text": "Yes."}),
    ];
    let passes = json!([
        {"type": "compaction", "input_tokens": 100, "cache_read_input_tokens": 55_000, "output_tokens": 80},
        {"type": "message", "input_tokens": 180, "output_tokens": 8},
    ]);
    let model = native(Anthropic);

    let reply = model
        .decode(anthropic(
            100,
            &blocks,
            json!({"input_tokens": 180, "output_tokens": 8, "iterations": passes}),
        ))
        .await;

    assert_eq!((reply.stop.usage.total_tokens(), reply.stop.prompt_tokens), (55_368, Some(180)));
    let sent = body(&model, &Request::new(["Hi".into(), reply.message, "More".into()]));
    assert_eq!(
        sent["messages"][1]["content"][0],
        json!({"type": "compaction", "content": "So far.", "encrypted_content": "OPAQUE"})
    );
}

#[test]
fn a_citations_range_counts_bytes_of_the_whole_text() {
    let note = json!({"type": "url_citation", "url": "https://a.example", "start_index": 3, "end_index": 9});
    let message = |text, notes: Value| json!({"type": "message", "content": [{"text": text, "annotations": notes}]});
    let output =
        json!({"output": [message("Første. ", json!([])), message("🌧, Tromsø.", json!([note]))]});
    let reply = reply(OpenAiResponses, output.to_string()).message;
    let cited = reply.citations().map(|it| reply.text()[it.range.clone().unwrap()].to_owned());
    assert_eq!(Vec::from_iter(cited), ["Tromsø"]);
}

#[test]
fn a_providers_result_is_readable_and_holds_nothing_private() {
    let page = json!({"type": "web_search_result", "title": "Rain", "url": "https://a.example", "encrypted_content": "OPAQUE"});
    let blocks = [
        json!({"type": "web_search_tool_result", "tool_use_id": "a", "content": [page]}),
        json!({"type": "bash_code_execution_tool_result", "tool_use_id": "b", "content": {"stdout": "1", "stderr": "oops", "return_code": 2}}),
    ];
    let reply = reply(Anthropic, anthropic(1, &blocks, json!({}))).message;
    let results = reply.parts().iter().filter(|part| !matches!(part, Part::Sealed(_))).cloned();
    let expected = [
        ProviderResult::new("a", "Rain\nhttps://a.example", false),
        ProviderResult::new("b", "1\noops", true),
    ];
    assert_eq!(Vec::from_iter(results), expected.map(Part::ProviderResult));
}

#[tokio::test]
async fn gemini_is_asked_for_the_rest_of_a_long_reply() {
    let piece = |text: &str, reason, token| {
        let candidate = json!({"content": {"parts": [{"text": text}]}, "finishReason": reason, "continuationToken": token});
        let usage = json!({"promptTokenCount": 10, "candidatesTokenCount": text.len()});
        Answer::ok(sse([json!({"candidates": [candidate], "usageMetadata": usage})]))
    };
    let server = Server::start([
        piece("One, ", "CONTINUATION", "t1"),
        piece("two, ", "CONTINUATION", "t2"),
        piece("three.", "STOP", ""),
    ])
    .await;

    let reply = ask(&server.model(Gemini).build().unwrap()).await;

    assert_eq!(reply.message, Message::assistant("One, two, three."));
    assert_eq!(
        (reply.stop.reason, reply.stop.usage, reply.stop.prompt_tokens),
        (StopReason::EndTurn, Usage::new(30, 16), Some(10))
    );
    let sent =
        server.seen().into_iter().map(|seen| serde_json::from_str::<Value>(&seen.body).unwrap());
    assert_eq!(
        Vec::from_iter(sent.map(|body| body["continuationToken"].clone())),
        [json!(null), json!("t1"), json!("t2")]
    );

    let stuck = Server::start([piece("", "CONTINUATION", "t")]).await;
    assert_eq!(ask(&stuck.model(Gemini).build().unwrap()).await.stop.reason, StopReason::MaxTokens);
}
