//! The least that a client can do: post ready-made bytes, split lines, and parse each into borrowed fields.

use std::borrow::Cow;

use bytes::Bytes;
use serde::Deserialize;

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) call_id: String,
    pub(crate) tool: String,
    pub(crate) arguments: String,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The fields that matter in either dialect's events.
#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Holder<'a>>>,
    delta: Option<Delta<'a>>,
    content_block: Option<Named<'a>>,
}

#[derive(Deserialize)]
struct Holder<'a> {
    #[serde(borrow)]
    delta: Delta<'a>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    #[serde(borrow, alias = "content")]
    text: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
    tool_calls: Option<[ChatCall<'a>; 1]>,
}

#[derive(Deserialize)]
struct ChatCall<'a> {
    id: Option<&'a str>,
    #[serde(borrow)]
    function: Named<'a>,
}

#[derive(Deserialize)]
struct Named<'a> {
    id: Option<&'a str>,
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<Text<'a>>,
}

pub(crate) fn client() -> Result<reqwest::Client, Failure> {
    #[allow(deprecated, reason = "the provider that Hames uses; no TLS is spoken here")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?)
}

pub(crate) async fn post(
    client: &reqwest::Client,
    url: &str,
    body: Bytes,
    mut on_text: impl FnMut(&str),
) -> Result<Reply, Failure> {
    let mut response =
        client.post(url).header("content-type", "application/json").body(body).send().await?;
    let (mut reply, mut partial) = (Reply::default(), Vec::new());
    while let Some(chunk) = response.chunk().await? {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &chunk) {
            let mut line = &chunk[start..end];
            if !partial.is_empty() {
                partial.extend_from_slice(line);
                line = &partial;
            }
            if let Some(json) = line.strip_prefix(b"data: ").filter(|json| *json != b"[DONE]") {
                reply.take(serde_json::from_slice(json)?, &mut on_text);
            }
            partial.clear();
            start = end + 1;
        }
        partial.extend_from_slice(&chunk[start..]);
    }
    Ok(reply)
}

impl Reply {
    fn take(&mut self, fields: Fields<'_>, on_text: &mut impl FnMut(&str)) {
        let mut named = fields.content_block;
        if let Some(delta) = fields.delta.or_else(|| Some(fields.choices?.pop()?.delta)) {
            if let Some(Text(text)) = delta.text.filter(|text| !text.0.is_empty()) {
                on_text(&text);
                self.text += &text;
            }
            self.arguments.extend(delta.partial_json.as_ref().map(|part| &*part.0));
            named = delta.tool_calls.map(|[call]| Named { id: call.id, ..call.function });
        }
        if let Some(Named { id, name, arguments }) = named {
            self.call_id.extend(id);
            self.tool.extend(name);
            self.arguments.extend(arguments.as_ref().map(|part| &*part.0));
        }
    }
}
