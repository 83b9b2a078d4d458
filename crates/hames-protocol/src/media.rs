use std::{fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// An image or a file. Clones share the data.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    media_type: String,
    // Base64, because every provider and the journal want it so.
    data: Arc<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Where the provider finds it, in place of `data`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    link: Option<Arc<Link>>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Link {
    Url(String),
    File { vendor: String, id: String },
}

impl Media {
    /// Wraps the bytes of a file of the given type, such as `image/png` or `application/pdf`.
    pub fn new(media_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_base64(media_type, BASE64_STANDARD.encode(bytes))
    }

    /// Wraps data that is already in standard base64.
    pub fn from_base64(media_type: impl Into<String>, data: impl Into<Arc<str>>) -> Self {
        Self { media_type: media_type.into(), data: data.into(), name: None, link: None }
    }

    /// A file of the given type that the provider is to fetch from `url`.
    pub fn from_url(media_type: impl Into<String>, url: impl Into<String>) -> Self {
        Self { link: Some(Link::Url(url.into()).into()), ..Self::from_base64(media_type, "") }
    }

    /// A file that was uploaded to `vendor`, by the id that it gave; at Google, by its URI. No other vendor is sent it.
    pub fn from_file_id(
        media_type: impl Into<String>,
        vendor: impl Into<String>,
        id: impl Into<String>,
    ) -> Self {
        let link = Link::File { vendor: vendor.into(), id: id.into() };
        Self { link: Some(link.into()), ..Self::from_base64(media_type, "") }
    }

    /// Its URL, if it is given by one.
    pub fn url(&self) -> Option<&str> {
        if let Link::Url(url) = self.link.as_deref()? { Some(url) } else { None }
    }

    /// The vendor that has it and its id there, if it is given by those.
    pub fn file_id(&self) -> Option<(&str, &str)> {
        if let Link::File { vendor, id } = self.link.as_deref()? {
            Some((vendor, id))
        } else {
            None
        }
    }

    /// Wraps a PNG, JPEG, GIF or WebP file, with the type that its first bytes show. `None` for anything else.
    pub fn image(bytes: &[u8]) -> Option<Self> {
        Some(Self::new(image_type(bytes)?, bytes))
    }

    /// [`image`](Self::image), for a file that is already in standard base64.
    pub fn image_from_base64(data: impl AsRef<str>) -> Option<Self> {
        let kind = image_type(&BASE64_STANDARD.decode(data.as_ref()).ok()?)?;
        Some(Self::from_base64(kind, data.as_ref()))
    }

    /// Gives it a file name, which some providers show to the model.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Its MIME type.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// Its file name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether its type is `image/*`.
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    /// The data in standard base64. It is empty for a URL or a file id.
    pub fn base64(&self) -> &str {
        &self.data
    }

    /// The decoded bytes, or `None` if [`Media::from_base64`] was given something else.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(&*self.data).ok()
    }
}

/// The type of a PNG, JPEG, GIF or WebP file, by its first bytes.
pub(crate) fn image_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    })
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Media({}, {} bytes of base64)", self.media_type, self.data.len())
    }
}
