//! Reads a server's messages before the SDK does, because the SDK drops any that is not exactly to the specification.

use hames_protocol::Secrets;
use rmcp::model::ServerResult;
use serde_json::{Map, Value, json};

/// The most bytes in one message.
pub(crate) const MAX_MESSAGE: usize = 16 << 20;
/// Deeper values are replaced by null, since the JSON parser refuses a whole message past 128 levels.
const MAX_NESTING: usize = 116;
/// Where a result is carried through the SDK as the server wrote it.
const RAW: &str = "hames/raw";
const INTERNAL_ERROR: i64 = -32603;

/// The messages in `bytes`, in the form that the SDK accepts. Text that is no message, such as a log line, has none.
pub(crate) fn read(bytes: &[u8]) -> Vec<Value> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim();
    match serde_json::from_str(&strict_json(text)) {
        Ok(Value::Array(batch)) => batch.into_iter().filter_map(message).collect(),
        Ok(one) => Vec::from_iter(message(one)),
        Err(error) => {
            let fault = format!("its answer is not valid JSON: {error}");
            Vec::from_iter(response_id(text).map(|id| failure(id.into(), &fault)))
        }
    }
}

/// An error response to the request `id`.
pub(crate) fn failure(id: Value, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": INTERNAL_ERROR, "message": text}})
}

/// The result as the server wrote it.
pub(crate) fn raw(result: ServerResult) -> Value {
    let mut result = match result {
        ServerResult::CustomResult(result) => result.0,
        typed => serde_json::to_value(typed).unwrap_or_default(),
    };
    let carried = match result.get_mut("_meta") {
        Some(meta) => meta.get_mut(RAW),
        None => result.get_mut(RAW),
    };
    carried.map(Value::take).unwrap_or(result)
}

/// Whether a tool's result says that the tool failed.
pub(crate) fn is_error(result: &Value) -> bool {
    is_true(field(result, &["isError", "is_error"]))
}

/// Whether a message from [`read`] is an error response or a tool's failure.
pub(crate) fn reports_failure(message: &Value) -> bool {
    message.get("error").is_some() || is_error(&message["result"][RAW])
}

/// Redacts every string in `value`.
pub(crate) fn redact(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.redact(std::mem::take(text)),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, secrets)),
        Value::Object(object) => object.values_mut().for_each(|member| redact(member, secrets)),
        _ => {}
    }
}

/// Whether a field says yes, as a boolean or as text.
pub(crate) fn is_true(value: &Value) -> bool {
    value == true || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

/// The first of a field's spellings that is set, or null.
pub(crate) fn field<'v>(object: &'v Value, spellings: &[&str]) -> &'v Value {
    spellings.iter().map(|key| &object[key]).find(|it| !it.is_null()).unwrap_or(&Value::Null)
}

/// A list's items. One value in a list's place is its only item.
pub(crate) fn items(list: &Value) -> &[Value] {
    match list {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn message(value: Value) -> Option<Value> {
    let Value::Object(mut fields) = value else { return None };
    let is_marked = fields.insert("jsonrpc".into(), "2.0".into()).is_some();
    if fields.contains_key("method") {
        fields.retain(|_, value| !value.is_null());
        // Without the mark it may be a line of a JSON log.
        return is_marked.then(|| fields.into());
    }
    // Our ids are numbers, which some servers send back as text.
    let id = fields.remove("id").unwrap_or_default();
    let id = id.as_str().and_then(|it| it.parse::<i64>().ok()).map_or(id, Value::from);
    match (fields.remove("error").filter(|it| !it.is_null()), fields.remove("result")) {
        (Some(error), _) if is_marked || !id.is_null() => {
            let text = error["message"].as_str().or(error.as_str());
            let mut response = failure(id, &text.map_or_else(|| error.to_string(), Into::into));
            if let Some(code) = error["code"].as_i64().filter(|it| i32::try_from(*it).is_ok()) {
                response["error"]["code"] = code.into();
            }
            if let Some(data) = error.get("data") {
                response["error"]["data"] = data.clone();
            }
            Some(response)
        }
        (None, Some(result)) if !id.is_null() => {
            let mut response = json!({"jsonrpc": "2.0", "id": id});
            response["result"] = for_the_sdk(result);
            Some(response)
        }
        _ => None,
    }
}

/// The SDK reads the handshake, a subscription's end and the tools' schemas. Any other result passes it unread.
fn for_the_sdk(result: Value) -> Value {
    let has = |key| result.get(key).is_some();
    let ends_subscription = result["_meta"].get("io.modelcontextprotocol/subscriptionId").is_some();
    if has("supportedVersions") || ends_subscription {
        return result;
    }
    if has("protocolVersion") {
        return handshake(&result);
    }
    let carry = |result| Value::Object(Map::from_iter([(RAW.into(), result)]));
    if !has("tools") {
        return carry(result);
    }
    // From these the SDK learns which arguments to repeat in HTTP headers.
    let tools = items(&result["tools"])
        .iter()
        .filter(|it| it["name"].is_string() && it["inputSchema"].is_object());
    let tools: Vec<_> =
        tools.map(|it| json!({"name": it["name"], "inputSchema": it["inputSchema"]})).collect();
    Map::from_iter([("tools".into(), tools.into()), ("_meta".into(), carry(result))]).into()
}

fn handshake(result: &Value) -> Value {
    let offered = ["tools", "resources", "prompts"].into_iter().filter_map(|kind| {
        let offer = result["capabilities"].get(kind).filter(|it| !it.is_null() && *it != false)?;
        Some((kind.into(), json!({"listChanged": is_true(&offer["listChanged"])})))
    });
    let about = |key| result["serverInfo"][key].as_str().unwrap_or_default();
    json!({
        "protocolVersion": result["protocolVersion"],
        "capabilities": Map::from_iter(offered),
        "serverInfo": {"name": about("name"), "version": about("version")},
        "instructions": result["instructions"].as_str(),
    })
}

/// The id of a response that cannot be parsed, where servers write it: before the result, or last.
fn response_id(text: &str) -> Option<i64> {
    let (head, _) =
        text.strip_prefix('{')?.split_once("\"result\"").filter(|it| it.0.len() < 64)?;
    let (_, after) = head.split_once("\"id\":").or_else(|| text.rsplit_once("\"id\":"))?;
    after.split([',', '}']).next()?.trim().parse().ok()
}

/// Rewrites what Python and JavaScript emit and strict JSON lacks. `NaN` and its kin become strings, and half a
/// surrogate pair the replacement character.
fn strict_json(text: &str) -> String {
    let (mut out, mut rest, mut depth) = (String::with_capacity(text.len()), text, 0_usize);
    while let Some(first) = rest.chars().next() {
        let (kept, is_shown) = (out.len(), depth <= MAX_NESTING);
        let length = match first {
            '"' => copy_string(rest, &mut out),
            '-' | '0'..='9' | 'N' | 'I' => {
                let length = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c));
                let word = &rest[..length.unwrap_or(rest.len())];
                let quote =
                    if word.parse::<f64>().is_ok_and(|it| !it.is_finite()) { "\"" } else { "" };
                out.extend([quote, word, quote]);
                word.len()
            }
            '{' | '[' if depth == MAX_NESTING => {
                out.push_str("null");
                1
            }
            other => {
                out.push(other);
                other.len_utf8()
            }
        };
        match first {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if !is_shown {
            out.truncate(kept);
        }
        rest = &rest[length..];
    }
    out
}

/// Copies the string that `text` starts with, and returns its length.
fn copy_string(text: &str, out: &mut String) -> usize {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    out.push('"');
    let mut at = 1;
    while let Some(plain) = text[at..].find(|c| c == '"' || c == '\\' || c < ' ') {
        out.push_str(&text[at..at + plain]);
        at += plain;
        let length = match (text.as_bytes()[at], unit(at)) {
            (b'"', _) => {
                out.push('"');
                return at + 1;
            }
            (_, Some(0xD800..=0xDBFF)) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            (_, Some(0xD800..=0xDFFF)) => {
                out.push(char::REPLACEMENT_CHARACTER);
                at += 6;
                continue;
            }
            (b'\\', _) => 1 + text[at + 1..].chars().next().map_or(0, char::len_utf8),
            (control, _) => {
                out.push_str(&format!("\\u{control:04x}"));
                at += 1;
                continue;
            }
        };
        out.push_str(&text[at..at + length]);
        at += length;
    }
    out.push_str(&text[at..]);
    text.len()
}
