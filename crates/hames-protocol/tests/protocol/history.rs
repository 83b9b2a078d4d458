use futures_util::FutureExt;
use hames_protocol::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn text(model: &Model, messages: &[Message]) -> String {
    String::from_utf8(model.encode(&Request::new(messages.to_vec())).unwrap().body.into()).unwrap()
}

fn turn_of(model: &Model) -> Message {
    model.decode(sample(model.dialect())).finish().now_or_never().unwrap().message
}

fn calling(calls: &[(&str, &str)]) -> Message {
    let calls =
        calls.iter().map(|&(id, arguments)| Part::ToolCall(ToolCall::new(id, "f", arguments)));
    Message::new(Role::Assistant, calls)
}

fn chat(name: &str, messages: Vec<Message>) -> Value {
    body(&offline(name).build().unwrap(), &Request::new(messages))["messages"].take()
}

#[test]
fn sealed_data_survives_saving_and_goes_only_to_its_origin() {
    for from in Dialect::ALL {
        let model = native(from);
        let history =
            [Message::user("Hi"), turn_of(&model), ToolResult::new("call_a", "Rain").into()];
        let sent = text(&model, &history);
        let loaded: Vec<Message> =
            serde_json::from_str(&serde_json::to_string(&history).unwrap()).unwrap();
        assert!(sent.contains("OPAQUE"), "{sent}");
        assert_eq!((text(&native(from), &loaded), &loaded[..]), (sent, &history[..]));

        let elsewhere = Dialect::ALL
            .map(|to| offline("compatible/m").base_url("https://h").dialect(to).build().unwrap());
        for other in elsewhere {
            let sent = text(&other, &loaded);
            assert!(
                sent.contains("Rain") && !sent.contains("OPAQUE") && !sent.contains("Look it up"),
                "{sent}"
            );
        }
    }
}

#[test]
fn an_edit_voids_bound_reasoning_and_spares_what_stays_mandatory() {
    let after_edit = |dialect| {
        let model = native(dialect);
        text(&model, &[Message::user("Hi"), turn_of(&model).unbound()])
    };
    assert_eq!(
        Dialect::ALL.map(|dialect| after_edit(dialect).contains("OPAQUE")),
        [false, false, false, true, false]
    );
    let responses = after_edit(Dialect::OpenAiResponses);
    assert!(
        responses.contains("commentary")
            && !responses.contains("msg_1")
            && !responses.contains("fc_1")
    );
}

#[tokio::test]
async fn reasoning_that_led_to_nothing_whole_is_not_sent_back() {
    for (dialect, cut_at) in [
        (Dialect::Anthropic, "Tromsø"),
        (Dialect::OpenAiResponses, "Tromsø"),
        (Dialect::OpenAiResponses, " next."),
    ] {
        let (model, stream) = (native(dialect), sample(dialect));
        let cut = model.decode(&stream[..stream.find(cut_at).unwrap()]).await.message;
        assert!(cut.parts()[0].sealed().is_some());
        assert!(!text(&model, &[Message::user("Hi"), cut]).contains("OPAQUE"));
    }
}

#[tokio::test]
async fn chat_reasoning_goes_back_in_the_field_it_came_in() {
    let thinking = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]);
    let signed = json!({"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"google": 1}});
    for (field, value) in
        [("reasoning", json!("Hm")), ("reasoning_content", json!("Hm")), ("content", thinking)]
    {
        let model = native(Dialect::OpenAiChat);
        let mut sent = json!({"role": "assistant", "content": null, "tool_calls": [signed]});
        sent[field] = value;
        let reply = model.decode(sse([chat_delta(sent.clone()), chat_finish("stop")])).await;
        assert_eq!(
            body(&model, &Request::new([Message::user("Hi"), reply.message.unbound()]))["messages"]
                [1],
            sent
        );
    }
}

#[tokio::test]
async fn a_paused_reply_goes_back_whole_with_no_new_message() {
    let model = native(Dialect::Anthropic);
    let block = json!({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}});
    let reply = model.decode(sse([
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"partial_json": "{\"query\":\"x\"}"}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ])).await;
    assert_eq!((reply.stop.reason, calls(&reply).len()), (StopReason::Pause, 0));
    let messages =
        body(&model, &Request::new([Message::user("Hi"), reply.message]))["messages"].take();
    assert_eq!(
        (messages.as_array().unwrap().len(), &messages[1]["content"][0]["input"]),
        (2, &json!({"query": "x"}))
    );
}

#[test]
fn a_broken_history_is_mended() {
    let call = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}});
    let history = vec![
        Message::user(" "),
        calling(&[("a", ""), ("b", "{\"x"), ("c", r#"{"x":"\ud83c"}"#)]),
        Message::user("Hurry"),
        ToolResult::new("b", "\n").into(),
        ToolResult::new("a", "First").into(),
        ToolResult::new("a", "Again").into(),
        ToolResult::new("nobody", "Stray").into(),
        Message::assistant("One"),
        Message::assistant(""),
        Message::assistant("Two"),
    ];
    let expected = json!([
        {"role": "user", "content": "(empty message)"},
        {"role": "assistant", "content": null, "tool_calls": [
            call("a", "{}"), call("b", r#"{"invalid_arguments":"{\"x"}"#),
            call("c", r#"{"invalid_arguments":"{\"x\":\"\\ud83c\"}"}"#)]},
        {"role": "tool", "tool_call_id": "a", "content": "First"},
        {"role": "tool", "tool_call_id": "b", "content": "(no output)"},
        {"role": "tool", "tool_call_id": "c", "content": "The call was interrupted and has no result."},
        {"role": "user", "content": "Hurry"},
        {"role": "assistant", "content": "One"},
        {"role": "user", "content": "Continue."},
        {"role": "assistant", "content": "Two"},
        {"role": "user", "content": "Continue."},
    ]);
    assert_eq!(chat("groq/m", history), expected);
}

#[test]
fn vendors_get_what_they_demand_after_a_handoff() {
    let history =
        || vec![Message::user("Hi"), calling(&[("toolu_01|x", "{}")]), Message::user("Go on")];
    let mistral = chat("mistral/m", history());
    let id = mistral[1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9 && id.chars().all(char::is_alphanumeric) && mistral[2]["tool_call_id"] == id
    );
    assert_eq!(mistral[3]["role"], "assistant");
    assert_eq!(chat("deepseek/m", history())[1]["reasoning_content"], "");
    assert!(
        text(&native(Dialect::Gemini), &history()).contains("skip_thought_signature_validator")
    );
}

#[test]
fn a_model_without_vision_reads_a_note_in_place_of_each_image() {
    let image = Media::new("image/png", "pixels");
    let result =
        ToolResult { content: vec![Content::Media(image.clone())], ..ToolResult::new("a", "") };
    let history = [
        Message::new(Role::User, [Part::Media(image.clone())]),
        calling(&[("a", "{}")]),
        result.into(),
    ];
    for dialect in Dialect::ALL {
        for vision in [true, false] {
            let model = offline("compatible/m").base_url("https://h").dialect(dialect);
            let sent =
                text(&model.capabilities(move |c| c.vision = vision).build().unwrap(), &history);
            let counts =
                [image.base64(), "cannot see images"].map(|words| sent.matches(words).count());
            assert_eq!(counts, if vision { [2, 0] } else { [0, 2] }, "{sent}");
        }
    }
}

/// What one step of an agent adds to its history.
fn step() -> impl Strategy<Value = Vec<Message>> {
    let words = || "[a\"\\\\ \né]{0,3}";
    let call = ("|a|b|a.b/c", "f|\"odd name\"", "\\{\\}|\\{|[0-9]", words(), any::<[bool; 2]>());
    let reply = (words(), prop::collection::vec(call, 0..3)).prop_map(|(text, calls)| {
        let parts = calls
            .iter()
            .map(|(id, name, arguments, ..)| Part::ToolCall(ToolCall::new(id, name, &**arguments)));
        let reply = Message::new(Role::Assistant, [Part::text(text)].into_iter().chain(parts));
        let results = calls.into_iter().map(|(id, _, _, text, [is_error, image])| {
            let mut result = ToolResult { is_error, ..ToolResult::new(id, text) };
            result.content.extend(image.then(|| Content::Media(Media::new("image/png", "x"))));
            result.into()
        });
        [reply].into_iter().chain(results).collect()
    });
    prop_oneof![reply, "[a\"é]{1,3}".prop_map(|text| vec![Message::user(text)])]
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn each_request_extends_the_last_byte_for_byte(steps in prop::collection::vec(step(), 1..8)) {
        let others = ["mistral/m", "openrouter/anthropic/m", "google/gemini-2.5-pro"].map(|name| offline(name).build().unwrap());
        for model in Dialect::ALL.map(native).into_iter().chain(others) {
            let mut history = vec![Message::user("Start")];
            let mut last = String::new();
            for step in &steps {
                // A reply with no calls ends the run, so what comes next is the user's.
                history.extend(step.iter().cloned());
                if history.last().unwrap().role() == Role::Assistant {
                    history.push(Message::user("More"));
                }
                let sent = text(&model, &history).replace(r#","cache_control":{"type":"ephemeral"}"#, "");
                let sent = sent.replace(r#",{"cachePoint":{"type":"default"}}"#, "");
                prop_assert!(serde_json::from_str::<Value>(&sent).is_ok(), "{sent}");
                prop_assert!(sent.starts_with(&last), "{last}\n{sent}");
                // On Bedrock, the user's next words may join the last message.
                let end = if model.dialect() == Dialect::Bedrock { "]}]}" } else { "]}" };
                last = sent.strip_suffix(end).unwrap().to_owned();
            }
        }
    }
}

#[test]
fn media_that_a_tool_returned_and_the_model_cannot_take_becomes_a_note() {
    let sound = Media::new("audio/wav", "some sound");
    let result =
        ToolResult { content: vec![Content::Media(sound.clone())], ..ToolResult::new("a", "") };
    let history = [Message::user("Hi"), calling(&[("a", "{}")]), result.into()];
    for dialect in Dialect::ALL {
        let sent = text(&native(dialect), &history);
        assert!(sent.contains("`audio/wav`") && !sent.contains(sound.base64()), "{sent}");
    }
}

#[test]
fn an_image_takes_the_type_of_its_bytes() {
    let files: [(&[u8], _); 5] = [
        (b"\x89PNG\r\n", Some("image/png")),
        (b"\xff\xd8\xff\xe0", Some("image/jpeg")),
        (b"GIF89a", Some("image/gif")),
        (b"RIFF\0\0\0\0WEBPVP8", Some("image/webp")),
        (b"RIFF\0\0\0\0WAVEfmt", None),
    ];
    for (bytes, kind) in files {
        let image = Media::image_from_base64(Media::new("", bytes).base64());
        assert_eq!(image.as_ref().map(Media::media_type), kind);
    }
    assert_eq!(Media::image_from_base64("iVBORw0K not base64"), None);
}
