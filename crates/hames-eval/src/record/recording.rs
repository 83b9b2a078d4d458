//! The file.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::secrets::Secrets;
use crate::event_stream::Message;

const VERSION: u64 = 1;

/// Why a recording could not be made, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant and its fields")]
pub enum RecordingError {
    #[error("cannot start the loopback server: {0}")]
    Start(#[source] io::Error),
    #[error("cannot read or write the recording {path}: {error}")]
    File {
        path: PathBuf,
        #[source]
        error: io::Error,
    },
    #[error("{path} is not a recording: {error}")]
    Format {
        path: PathBuf,
        #[source]
        error: serde_json::Error,
    },
    #[error("{path} has format version {found}, and this release reads {VERSION}; record it again")]
    Version { path: PathBuf, found: u64 },
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    hames_recording: u64,
    exchanges: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) request: RecordedRequest,
    pub(super) response: RecordedResponse,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RecordedRequest {
    path: String,
    body: Value,
}

impl RecordedRequest {
    pub(super) fn new(path: &str, body: &[u8], secrets: &Secrets) -> Self {
        let text = secrets.remove_from_request(body);
        let body = serde_json::from_str(&text).unwrap_or(Value::String(text));
        Self { path: hames_protocol::Secrets::redact_path(path), body }
    }

    /// Whether this was recorded for `sent`. A stored recording may have kept more of its path.
    pub(super) fn is(&self, sent: &Self) -> bool {
        hames_protocol::Secrets::redact_path(&self.path) == sent.path
            && asks_the_same(&self.body, &sent.body)
    }
}

/// Members that ask the model for nothing, and that differ between sessions or releases.
const HINTS: [&str; 2] = ["propertyOrdering", "prompt_cache_key"];
/// How each dialect asks for reasoning summaries alone, which recordings from before that was the default lack.
const SUMMARIES: [&str; 3] = [
    r#"{"summary":"auto"}"#,
    r#"{"includeThoughts":true}"#,
    r#"{"type":"adaptive","display":"summarized"}"#,
];

fn asks_the_same(recorded: &Value, sent: &Value) -> bool {
    match (recorded, sent) {
        (Value::Object(recorded), Value::Object(sent)) => {
            let mut keys =
                recorded.keys().chain(sent.keys().filter(|key| !recorded.contains_key(*key)));
            keys.all(|key| match (recorded.get(key), sent.get(key)) {
                _ if HINTS.contains(&key.as_str()) => true,
                // A schema's `required` is a set.
                (Some(Value::Array(old)), Some(Value::Array(new))) if key == "required" => {
                    old.len() == new.len() && old.iter().all(|name| new.contains(name))
                }
                (Some(old), Some(new)) => asks_the_same(old, new),
                (None, Some(new)) => SUMMARIES.contains(&&*new.to_string()),
                _ => false,
            })
        }
        (Value::Array(recorded), Value::Array(sent)) => {
            recorded.len() == sent.len()
                && recorded.iter().zip(sent).all(|(old, new)| asks_the_same(old, new))
        }
        _ => recorded == sent,
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RecordedResponse {
    /// `None` if no response came.
    pub(super) status: Option<u16>,
    pub(super) headers: BTreeMap<String, String>,
    /// One string for each line, with its ending.
    body: Vec<String>,
    /// The whole messages that a binary event stream starts with. `body` is then empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    messages: Vec<Message>,
    pub(super) ending: Ending,
}

impl RecordedResponse {
    pub(super) fn set_body(&mut self, mut bytes: &[u8], secrets: &Secrets) {
        // A message's length starts with a zero byte, and no text does.
        if bytes.starts_with(&[0]) {
            self.messages = std::iter::from_fn(|| Message::decode(&mut bytes)).collect();
            for Message { headers, payload } in &mut self.messages {
                let is_content = headers.contains_key(":event-type");
                let remove = if is_content { Secrets::remove } else { Secrets::remove_from_error };
                headers
                    .values_mut()
                    .chain([payload])
                    .for_each(|text| *text = remove(secrets, text.as_bytes()));
            }
        } else if self.status.is_some_and(|status| status >= 400) {
            self.body =
                secrets.remove_from_error(bytes).split_inclusive('\n').map(Into::into).collect();
        } else {
            self.body = bytes
                .split_inclusive(|&byte| byte == b'\n')
                .map(|line| secrets.remove(line))
                .collect();
        }
    }

    pub(super) fn body(&self) -> Vec<u8> {
        self.messages
            .iter()
            .flat_map(Message::encode)
            .chain(self.body.concat().into_bytes())
            .collect()
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Complete,
    /// The connection failed.
    Cut,
    /// The client hung up first.
    #[default]
    Abandoned,
}

pub(super) fn save(path: &Path, exchanges: &[Exchange]) -> Result<(), RecordingError> {
    let write = || {
        let text = serde_json::to_string_pretty(&File { hames_recording: VERSION, exchanges })?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text + "\n")
    };
    write().map_err(|error| RecordingError::File { path: path.into(), error })
}

pub(super) fn load(path: &Path) -> Result<Vec<Exchange>, RecordingError> {
    let bytes =
        fs::read(path).map_err(|error| RecordingError::File { path: path.into(), error })?;
    // An editor may have saved it with a byte-order mark, or as UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let format = |error| RecordingError::Format { path: path.into(), error };
    let head: File<Option<serde::de::IgnoredAny>> = serde_json::from_str(&text).map_err(format)?;
    if head.hames_recording != VERSION {
        return Err(RecordingError::Version { path: path.into(), found: head.hames_recording });
    }
    serde_json::from_str(&text).map(|file: File<_>| file.exchanges).map_err(format)
}
