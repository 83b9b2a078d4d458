//! The readable side of the items that the provider runs, and of a message's annotations.

use serde_json::{Value, json};

use crate::{
    codec::readable::{self, string},
    emitter::Emitter,
    media::Media,
    provider_parts::{Citation, ProviderCall, ProviderResult},
};

/// Emits the call, result and media that an item holds. False unless it is a call that the provider ran.
pub(super) fn describe(item: &str, out: &mut Emitter) -> bool {
    let item: Value = serde_json::from_str(item).unwrap_or_default();
    let text = |key| item[key].as_str().unwrap_or_default();
    let (kind, call_id) = (text("type"), text("call_id"));
    if kind == "shell_call_output" {
        out.provider_result(ProviderResult::new(call_id, readable::text(&item["output"]), false));
    }
    // A call with a `call_id` awaits the client, unless it says otherwise. xAI's searches have one too.
    let is_hosted = call_id.is_empty()
        || call_id.starts_with("xs_")
        || item["execution"] == "server"
        || item["environment"]["type"].as_str().is_some_and(|place| place.starts_with("container"));
    let Some(tool) = kind.strip_suffix("_call").filter(|_| is_hosted) else { return false };

    let id = if call_id.is_empty() { text("id") } else { call_id };
    let name = item["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(tool);
    let mut action = item["action"].clone();
    let sources = action.as_object_mut().and_then(|action| action.shift_remove("sources"));
    let named = ["code", "queries", "revised_prompt"].into_iter().find(|key| !item[key].is_null());
    let named = named.map_or(Value::Null, |key| json!({ key: item[key] }));
    let input = [&action, &item["arguments"], &item["input"]].into_iter().find(|it| !it.is_null());
    out.provider_call(ProviderCall::new(
        id,
        readable::tool_name(name),
        readable::arguments(input.unwrap_or(&named)),
    ));
    let is_search =
        tool == "web_search" && action["type"].as_str().is_none_or(|step| step == "search");
    out.details().searches += u64::from(is_search);

    let shown = json!([sources, item["results"], item["outputs"], item["output"], item["error"]]);
    let failed = item["status"] == "failed" || !item["error"].is_null();
    if tool != "shell" {
        out.provider_result(ProviderResult::new(id, readable::text(&shown), failed));
    }
    if tool == "image_generation" && !text("result").is_empty() {
        let kind = format!("image/{}", item["output_format"].as_str().unwrap_or("png"));
        out.media(Media::from_base64(kind, text("result")));
    }
    for output in
        item["outputs"].as_array().into_iter().flatten().filter(|it| it["type"] == "image")
    {
        readable::emit_image(output["url"].as_str().unwrap_or_default(), out);
    }
    true
}

/// The citations among the `annotations` of `text`, which starts at byte `start` of the reply's text.
pub(super) fn citations(annotations: &[Value], text: &str, start: usize) -> Vec<Citation> {
    // Annotations count characters.
    let offsets: Vec<_> = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
    let byte = |index: &Value| Some(start + offsets.get(usize::try_from(index.as_u64()?).ok()?)?);
    let citations = annotations.iter().map(|note| {
        let title = string(&note["title"]).or(string(&note["filename"]));
        let range =
            byte(&note["start_index"]).zip(byte(&note["end_index"])).map(|(from, to)| from..to);
        Citation {
            range: range.filter(|range| !range.is_empty()),
            ..Citation::new(string(&note["url"]), title)
        }
    });
    citations.filter(|citation| citation.url.is_some() || citation.title.is_some()).collect()
}
