//! One reply as each provider writes it, with every field that the real service sends.

use bytes::Bytes;
use hames::protocol::Dialect;
use serde_json::{Value, json};

/// A reply's frames. Those that are marked are deltas of text, which the mock may pace.
pub(crate) type Frames = Vec<(bool, Bytes)>;

pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: &'static str,
    pub(crate) input: Value,
}

impl Call {
    fn fragments(&self) -> Vec<String> {
        let text = self.input.to_string();
        let mut rest = text.as_str();
        let next = || {
            let (head, tail) = rest.split_at(rest.floor_char_boundary(16));
            rest = tail;
            (!head.is_empty()).then(|| head.to_string())
        };
        std::iter::from_fn(next).collect()
    }
}

pub(crate) fn render(dialect: Dialect, texts: &[String], call: Option<&Call>) -> Frames {
    match dialect {
        Dialect::Anthropic => anthropic(texts, call),
        Dialect::OpenAiResponses => responses(texts, call),
        Dialect::Gemini => gemini(texts, call),
        Dialect::Bedrock => bedrock(texts, call),
        _ => chat(texts, call),
    }
}

/// A frame that names its type first, as the services do.
fn named(is_delta: bool, kind: &str, fields: impl ToString) -> (bool, Bytes) {
    let fields = fields.to_string();
    let comma = if fields.is_empty() { "" } else { "," };
    (is_delta, format!("event: {kind}\ndata: {{\"type\":\"{kind}\"{comma}{fields}}}\n\n").into())
}

fn anthropic(texts: &[String], call: Option<&Call>) -> Frames {
    let message = r#""message":{"id":"msg_01XFDUDYJgAACzvnptvVoYEL","type":"message","role":"assistant","model":"bench","content":[],"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":472,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,"output_tokens":1}}"#;
    let mut frames = vec![named(false, "message_start", message)];
    let mut index = 0;
    let mut block = |is_text: bool, start: String, deltas: Vec<String>| {
        frames.push(named(
            false,
            "content_block_start",
            format!(r#""index":{index},"content_block":{start}"#),
        ));
        let delta = |delta| {
            named(is_text, "content_block_delta", format!(r#""index":{index},"delta":{delta}"#))
        };
        frames.extend(deltas.iter().map(delta));
        frames.push(named(false, "content_block_stop", format!(r#""index":{index}"#)));
        index += 1;
    };
    if !texts.is_empty() {
        let deltas =
            texts.iter().map(|text| format!(r#"{{"type":"text_delta","text":{}}}"#, json!(text)));
        block(true, r#"{"type":"text","text":""}"#.into(), deltas.collect());
    }
    if let Some(call @ Call { id, name, .. }) = call {
        let delta =
            |part| format!(r#"{{"type":"input_json_delta","partial_json":{}}}"#, json!(part));
        let start = format!(r#"{{"type":"tool_use","id":"{id}","name":"{name}","input":{{}}}}"#);
        block(false, start, call.fragments().iter().map(delta).collect());
    }
    let reason = if call.is_some() { "tool_use" } else { "end_turn" };
    let end = format!(
        r#""delta":{{"stop_reason":"{reason}","stop_sequence":null}},"usage":{{"output_tokens":89}}"#
    );
    frames.extend([named(false, "message_delta", end), named(false, "message_stop", "")]);
    frames
}

fn chat(texts: &[String], call: Option<&Call>) -> Frames {
    let chunk = |is_delta, rest: String| {
        let head = r#""id":"chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT","object":"chat.completion.chunk","created":1741569952,"model":"bench","service_tier":"default","system_fingerprint":"fp_06737a9306""#;
        (is_delta, Bytes::from(format!("data: {{{head},{rest}}}\n\n")))
    };
    let choice = |is_delta, delta: String, reason: &str| {
        let choice =
            format!(r#"{{"index":0,"delta":{delta},"logprobs":null,"finish_reason":{reason}}}"#);
        chunk(is_delta, format!(r#""choices":[{choice}],"usage":null"#))
    };
    let mut frames =
        vec![choice(false, r#"{"role":"assistant","content":"","refusal":null}"#.into(), "null")];
    frames.extend(
        texts.iter().map(|text| choice(true, format!(r#"{{"content":{}}}"#, json!(text)), "null")),
    );
    if let Some(call @ Call { id, name, .. }) = call {
        let part = |rest: String| {
            choice(false, format!(r#"{{"tool_calls":[{{"index":0,{rest}}}]}}"#), "null")
        };
        frames.push(part(format!(
            r#""id":"{id}","type":"function","function":{{"name":"{name}","arguments":""}}"#
        )));
        let more = |text| part(format!(r#""function":{{"arguments":{}}}"#, json!(text)));
        frames.extend(call.fragments().iter().map(more));
    }
    frames.push(choice(
        false,
        "{}".into(),
        if call.is_some() { r#""tool_calls""# } else { r#""stop""# },
    ));
    let usage =
        r#""choices":[],"usage":{"prompt_tokens":472,"completion_tokens":89,"total_tokens":561}"#;
    frames.extend([chunk(false, usage.into()), (false, "data: [DONE]\n\n".into())]);
    frames
}

fn responses(texts: &[String], call: Option<&Call>) -> Frames {
    let mut frames = Vec::new();
    let mut event = |is_delta, kind: &str, fields: String| {
        let fields = format!(r#""sequence_number":{},{fields}"#, frames.len());
        frames.push(named(is_delta, &format!("response.{kind}"), fields));
    };
    let response = |status: &str, output: &[String], usage: &str| {
        let output = output.join(",");
        format!(
            r#""response":{{"id":"resp_67ccd2bed1ec8190b14f964abc054267","object":"response","created_at":1741476542,"status":"{status}","model":"bench","output":[{output}],"usage":{usage}}}"#
        )
    };
    event(false, "created", response("in_progress", &[], "null"));
    let mut output = Vec::new();
    if !texts.is_empty() {
        let item = |status: &str, content: String| {
            format!(
                r#"{{"id":"msg_67ccd2bf17f08190","type":"message","status":"{status}","role":"assistant","content":[{content}]}}"#
            )
        };
        let place = r#""item_id":"msg_67ccd2bf17f08190","output_index":0,"content_index":0"#;
        event(
            false,
            "output_item.added",
            format!(r#""output_index":0,"item":{}"#, item("in_progress", String::new())),
        );
        for text in texts {
            event(
                true,
                "output_text.delta",
                format!(r#"{place},"delta":{},"logprobs":[]"#, json!(text)),
            );
        }
        let whole = json!(texts.concat());
        event(false, "output_text.done", format!(r#"{place},"text":{whole}"#));
        let done = item(
            "completed",
            format!(r#"{{"type":"output_text","text":{whole},"annotations":[]}}"#),
        );
        event(false, "output_item.done", format!(r#""output_index":0,"item":{done}"#));
        output.push(done);
    }
    if let Some(call @ Call { id, name, input }) = call {
        let item = |status: &str, arguments: String| {
            let arguments = json!(arguments);
            format!(
                r#"{{"id":"fc_{id}","type":"function_call","status":"{status}","call_id":"{id}","name":"{name}","arguments":{arguments}}}"#
            )
        };
        let place = format!(r#""output_index":{}"#, output.len());
        event(
            false,
            "output_item.added",
            format!(r#"{place},"item":{}"#, item("in_progress", String::new())),
        );
        for part in call.fragments() {
            event(
                false,
                "function_call_arguments.delta",
                format!(r#""item_id":"fc_{id}",{place},"delta":{}"#, json!(part)),
            );
        }
        let done = item("completed", input.to_string());
        event(false, "output_item.done", format!(r#"{place},"item":{done}"#));
        output.push(done);
    }
    event(
        false,
        "completed",
        response(
            "completed",
            &output,
            r#"{"input_tokens":472,"output_tokens":89,"total_tokens":561}"#,
        ),
    );
    frames
}

fn gemini(texts: &[String], call: Option<&Call>) -> Frames {
    let chunk = |is_delta, part: Value, finish: &str| {
        let candidate =
            format!(r#"{{"content":{{"parts":[{part}],"role":"model"}},{finish}"index":0}}"#);
        let rest = r#""usageMetadata":{"promptTokenCount":472,"candidatesTokenCount":89,"totalTokenCount":561},"modelVersion":"bench","responseId":"mAitaLmkHPPlz7IPvtfUqQ4""#;
        (is_delta, Bytes::from(format!("data: {{\"candidates\":[{candidate}],{rest}}}\r\n\r\n")))
    };
    let mut frames: Frames =
        texts.iter().map(|text| chunk(true, json!({"text": text}), "")).collect();
    let last = call.map_or(
        json!({"text": ""}),
        |call| json!({"functionCall": {"name": call.name, "args": call.input}}),
    );
    frames.push(chunk(false, last, r#""finishReason":"STOP","#));
    frames
}

fn bedrock(texts: &[String], call: Option<&Call>) -> Frames {
    let mut frames = Vec::new();
    let mut event = |is_delta, name: &str, fields: String| {
        // The service pads each payload with up to 62 of these.
        let padding = &"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
            [..frames.len() * 7 % 62];
        frames.push((is_delta, binary(name, &format!(r#"{{{fields},"p":"{padding}"}}"#))));
    };
    event(false, "messageStart", r#""role":"assistant""#.into());
    for text in texts {
        event(
            true,
            "contentBlockDelta",
            format!(r#""contentBlockIndex":0,"delta":{{"text":{}}}"#, json!(text)),
        );
    }
    event(false, "contentBlockStop", r#""contentBlockIndex":0"#.into());
    if let Some(call @ Call { id, name, .. }) = call {
        let start = json!({"toolUse": {"name": name, "toolUseId": id}});
        event(false, "contentBlockStart", format!(r#""contentBlockIndex":1,"start":{start}"#));
        for part in call.fragments() {
            let delta = json!({"toolUse": {"input": part}});
            event(false, "contentBlockDelta", format!(r#""contentBlockIndex":1,"delta":{delta}"#));
        }
        event(false, "contentBlockStop", r#""contentBlockIndex":1"#.into());
    }
    let reason = if call.is_some() { "tool_use" } else { "end_turn" };
    event(false, "messageStop", format!(r#""stopReason":"{reason}""#));
    let usage =
        r#""usage":{"inputTokens":472,"outputTokens":89,"serverToolUsage":{},"totalTokens":561}"#;
    event(false, "metadata", format!(r#""metrics":{{"latencyMs":753}},{usage}"#));
    frames
}

/// One message of AWS's event stream.
fn binary(name: &str, payload: &str) -> Bytes {
    let length = char::from(name.len() as u8);
    let headers = format!(
        "\x0b:event-type\x07\0{length}{name}\r:content-type\x07\0\x10application/json\r:message-type\x07\0\x05event"
    );
    let lengths =
        [16 + headers.len() + payload.len(), headers.len()].map(|it| (it as u32).to_be_bytes());
    let sealed = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_be_bytes()].concat();
    sealed([&sealed(lengths.concat()), headers.as_bytes(), payload.as_bytes()].concat()).into()
}
