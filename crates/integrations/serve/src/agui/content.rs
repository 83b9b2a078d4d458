//! What a message holds, and its conversion to and from the kernel's parts.

use hames_protocol::{Media, Part};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stands for a part that the model cannot be given, so that the rest of its message is still answered.
const LEFT_OUT: &str = "[An attachment was left out: this server does not take its kind.]";

/// The body of a message or of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "`content` must be text, or a list of AG-UI content parts")]
pub enum Content {
    /// Text alone.
    Text(String),
    /// Texts and files, in order.
    Parts(Vec<ContentPart>),
}

/// One part of a [`Content`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names are AG-UI's")]
#[non_exhaustive]
pub enum ContentPart {
    Text {
        text: String,
    },
    Image(Attachment),
    Audio(Attachment),
    Video(Attachment),
    Document(Attachment),
    /// A type that AG-UI 1.0 does not have.
    #[serde(other)]
    Unknown,
}

/// A file in a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// Where its bytes are.
    pub source: Source,
    /// What else is known of it.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "if_understood")]
    pub metadata: Option<PartMetadata>,
}

/// The `metadata` of an [`Attachment`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartMetadata {
    /// The file's name.
    pub filename: String,
}

/// AG-UI lets a part's `metadata` be any value.
fn if_understood<'de, D: serde::Deserializer<'de>>(
    metadata: D,
) -> Result<Option<PartMetadata>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(metadata)?).ok())
}

/// Where a file's bytes are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum Source {
    /// In `value`, as base64.
    Data { value: String, mime_type: String },
    /// At a `data:` URL, or at an `https:` or `http:` one that the model's provider fetches.
    Url {
        value: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mime_type: Option<String>,
    },
    /// With a provider. It is never passed on: one caller could name a file that another uploaded.
    File { value: String },
}

/// Why a file cannot be given to a model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidContent {
    /// Its bytes are not those of an image that models read.
    #[error("an image must be a PNG, JPEG, GIF or WebP")]
    Image,
    /// Its data does not decode.
    #[error("a file's data must be in base64")]
    Base64,
    /// Its URL has another scheme, or none.
    #[error("a file's URL must start with `https://`, `http://` or `data:`")]
    Url,
}

impl Content {
    /// Its parts, whichever form it has.
    pub fn into_parts(self) -> Vec<ContentPart> {
        match self {
            Self::Text(text) => vec![ContentPart::Text { text }],
            Self::Parts(parts) => parts,
        }
    }

    /// Its texts, with a line break between them.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Parts(parts) => {
                let texts = parts.iter().filter_map(|part| match part {
                    ContentPart::Text { text } => Some(text.as_str()),
                    _ => None,
                });
                texts.collect::<Vec<_>>().join("\n")
            }
        }
    }

    /// The same content as the kernel's parts, without blank texts.
    pub fn to_kernel(&self) -> Result<Vec<Part>, InvalidContent> {
        let mut parts = Vec::new();
        for part in self.clone().into_parts() {
            parts.push(match part {
                ContentPart::Text { text } if text.trim().is_empty() => continue,
                ContentPart::Text { text } => Part::text(text),
                ContentPart::Image(file) => file.into_kernel("image/jpeg")?,
                ContentPart::Audio(file) => file.into_kernel("audio/mpeg")?,
                ContentPart::Video(file) => file.into_kernel("video/mp4")?,
                ContentPart::Document(file) => file.into_kernel("application/pdf")?,
                ContentPart::Unknown => Part::text(LEFT_OUT),
            });
        }
        Ok(parts)
    }

    /// Drops the parts that no AG-UI client would accept back.
    pub(crate) fn drop_unknown_parts(&mut self) {
        if let Self::Parts(parts) = self {
            parts.retain(|part| *part != ContentPart::Unknown);
        }
    }
}

impl From<&[hames_protocol::Content]> for Content {
    fn from(content: &[hames_protocol::Content]) -> Self {
        use hames_protocol::Content::{Media, Text};
        let part = |content: &hames_protocol::Content| match content {
            Text { text } => Some(ContentPart::Text { text: text.clone() }),
            Media(media) => Some(media.into()),
            _ => None,
        };
        match content {
            [Text { text }] => Self::Text(text.clone()),
            content => Self::Parts(content.iter().filter_map(part).collect()),
        }
    }
}

impl ContentPart {
    /// The part that holds a file of this MIME type.
    pub fn file(mime_type: &str, source: Source, filename: Option<String>) -> Self {
        let file =
            Attachment { source, metadata: filename.map(|filename| PartMetadata { filename }) };
        match mime_type.split('/').next() {
            Some("image") => Self::Image(file),
            Some("audio") => Self::Audio(file),
            Some("video") => Self::Video(file),
            _ => Self::Document(file),
        }
    }

    /// The file, if this part is one.
    pub fn attachment(&self) -> Option<&Attachment> {
        match self {
            Self::Image(file) | Self::Audio(file) | Self::Video(file) | Self::Document(file) => {
                Some(file)
            }
            Self::Text { .. } | Self::Unknown => None,
        }
    }
}

impl From<&Media> for ContentPart {
    fn from(media: &Media) -> Self {
        let mime_type = media.media_type().to_owned();
        let source = match (media.url(), media.file_id()) {
            (Some(url), _) => Source::Url { value: url.into(), mime_type: Some(mime_type) },
            (_, Some((_, id))) => Source::File { value: id.into() },
            _ => Source::Data { value: media.base64().into(), mime_type },
        };
        Self::file(media.media_type(), source, media.name().map(Into::into))
    }
}

impl Attachment {
    /// `usual_type` is for a URL that comes with no MIME type.
    fn into_kernel(self, usual_type: &str) -> Result<Part, InvalidContent> {
        let media = match self.source {
            Source::Data { value, mime_type } => inline(&mime_type, &value)?,
            Source::Url { value, mime_type } => match value.split_once(':') {
                Some((scheme, rest)) if scheme.eq_ignore_ascii_case("data") => {
                    let (kind, data) = rest.split_once(";base64,").ok_or(InvalidContent::Base64)?;
                    inline(Some(kind).filter(|it| !it.is_empty()).unwrap_or(usual_type), data)?
                }
                Some((scheme, _)) if ["https", "http"].contains(&&*scheme.to_lowercase()) => {
                    Media::from_url(mime_type.as_deref().unwrap_or(usual_type), value)
                }
                _ => return Err(InvalidContent::Url),
            },
            Source::File { .. } => return Ok(Part::text(LEFT_OUT)),
        };
        Ok(Part::Media(self.metadata.into_iter().fold(media, |it, more| it.named(more.filename))))
    }
}

fn inline(mime_type: &str, base64: &str) -> Result<Media, InvalidContent> {
    let base64: String = base64.split_ascii_whitespace().collect();
    let media = Media::from_base64(mime_type.split(';').next().unwrap_or_default(), base64);
    match media.is_image() {
        true => Media::image_from_base64(media.base64()).ok_or(InvalidContent::Image),
        false => media.bytes().map(|_| media).ok_or(InvalidContent::Base64),
    }
}
