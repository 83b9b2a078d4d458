use super::{Target, images, invalid, json::Json};
use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind},
    media::Media,
};

const PDF: &str = "application/pdf";
const MB: usize = 1_000_000;

/// Holds a request's media to the target's limits on type, size and count.
pub(super) struct MediaCheck<'a> {
    target: &'a Target,
    tally: &'a mut ImageTally,
}

/// The images of a request so far.
#[derive(Clone, Copy, Default)]
pub(super) struct ImageTally {
    count: u64,
    has_large: bool,
}

impl ImageTally {
    /// Whether the target would refuse them together, though it takes each alone.
    pub(super) fn is_crowded(self) -> bool {
        self.has_large && self.count > images::MANY as u64
    }
}

impl<'a> MediaCheck<'a> {
    pub(super) fn new(target: &'a Target, tally: &'a mut ImageTally) -> Self {
        Self { target, tally }
    }

    /// Whether to send `media`. An image for a model without vision is left out; other misfits are errors.
    pub(super) fn admit(&mut self, media: &Media, in_prompt: bool) -> Result<bool, Error> {
        let Self { target, tally } = self;
        let capabilities = &target.info.capabilities;
        if media.is_image() && !capabilities.vision {
            return Ok(false);
        }
        let kind = media.media_type();
        let (image_types, image_limit): (&[&str], _) = match target.dialect {
            Dialect::Gemini => {
                (&["image/png", "image/jpeg", "image/webp", "image/heic", "image/heif"], 20 * MB)
            }
            Dialect::Anthropic => {
                (&["image/png", "image/jpeg", "image/gif", "image/webp"], 10 * MB)
            }
            Dialect::Bedrock => (&["image/png", "image/jpeg", "image/gif", "image/webp"], 5 * MB),
            Dialect::OpenAiChat | Dialect::OpenAiResponses => {
                (&["image/png", "image/jpeg", "image/gif", "image/webp"], 50 * MB)
            }
        };
        let is_file = kind == PDF && target.quirks.pdf;
        let carries_streams = in_prompt
            && matches!(target.dialect, Dialect::Gemini | Dialect::OpenAiChat | Dialect::Bedrock);
        let families = [("audio/", capabilities.audio), ("video/", capabilities.video)];
        let families = families
            .into_iter()
            .filter_map(|(family, taken)| (taken && carries_streams).then_some(family));
        // The type goes into a `data:` URL as it stands.
        let is_plain =
            kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/.+-".contains(&byte));
        if !is_file
            && !image_types.contains(&kind)
            && !families.clone().any(|family| is_plain && kind.starts_with(family))
        {
            let others =
                target.quirks.pdf.then_some(PDF).into_iter().chain(families).chain(["text/"]);
            let types = image_types.iter().copied().chain(others).collect::<Vec<_>>().join(", ");
            return Err(invalid(format!(
                "{target} does not take media of type `{kind}`, only {types}"
            )));
        }
        check_source(target, media)?;
        let (size, limit) =
            (media.base64().len(), if media.is_image() { image_limit } else { 50 * MB });
        if size > limit {
            return Err(invalid(format!(
                "a `{kind}` of {size} bytes in base64 is over the size limit of {limit} bytes for {target}"
            )));
        }
        if media.is_image() && target.is_claude() {
            let (pixels, limit) = (images::longer_side(media), images::MAX_PIXELS);
            if pixels > limit {
                return Err(invalid(format!(
                    "an image with a side of {pixels} pixels is over the limit of {limit} for {target}"
                )));
            }
            tally.has_large |= pixels > images::MAX_PIXELS_AMONG_MANY;
        }
        tally.count += u64::from(media.is_image());
        if tally.count > capabilities.max_images {
            let limit = capabilities.max_images;
            let message =
                format!("the request is over the count limit of {limit} images for {target}");
            return Err(Error::new(ErrorKind::ContextOverflow, message));
        }
        Ok(true)
    }
}

/// Whether the target can get at the data.
fn check_source(target: &Target, media: &Media) -> Result<(), Error> {
    let (kind, dialect) = (media.media_type(), target.dialect);
    let fault = match (media.url(), media.file_id()) {
        (Some(url), _) if dialect == Dialect::Bedrock && !url.starts_with("s3://") => {
            format!(
                "{target} cannot fetch a `{kind}` from a URL that is not `s3://`; send its data"
            )
        }
        (Some(_), _) if dialect == Dialect::OpenAiChat && kind.starts_with("audio/") => {
            format!("{target} cannot fetch a `{kind}` from a URL; send its data")
        }
        (_, Some((vendor, _))) if vendor != &*target.info.vendor => {
            format!("a `{kind}` that was uploaded to `{vendor}` cannot be sent to {target}")
        }
        (_, Some(_))
            if dialect == Dialect::Bedrock || dialect == Dialect::OpenAiChat && kind != PDF =>
        {
            format!("{target} does not take a `{kind}` by its file id; send its data")
        }
        (None, None) if !is_base64(media.base64()) => {
            format!("the data of a `{kind}` is empty or not standard base64")
        }
        _ => return Ok(()),
    };
    Err(invalid(fault))
}

/// A text file as words, which every model takes. `None` for other media.
pub(super) fn as_text(media: &Media) -> Option<String> {
    let kind = media.media_type().split(';').next()?.trim();
    let is_text = kind.starts_with("text/")
        || ["json", "xml", "yaml", "toml"]
            .iter()
            .any(|end| kind.starts_with("application/") && kind.ends_with(end));
    if !is_text || media.url().is_some() || media.file_id().is_some() {
        return None;
    }
    // An editor may have saved it with a byte-order mark, or as UTF-16.
    let bytes = media.bytes()?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Some(format!(
        "<file name={:?} type={kind:?}>\n{text}\n</file>",
        media.name().unwrap_or_default()
    ))
}

fn is_base64(data: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/' | b'=');
    !data.is_empty() && data.bytes().fold(true, |all, byte| all & legal(byte))
}

/// Writes admitted media as its own URL, or else as a `data:` URL.
pub(super) fn data_url(json: &mut Json, media: &Media) {
    match media.url() {
        Some(url) => json.raw(&serde_json::Value::from(url).to_string()),
        None => json.plain(["data:", media.media_type(), ";base64,", media.base64()]),
    }
}

/// Writes the members by which both OpenAI dialects take a file.
pub(super) fn openai_file(json: &mut Json, media: &Media) {
    if let Some((_, id)) = media.file_id() {
        return json.field("file_id", id);
    }
    json.field("filename", media.name().unwrap_or("document.pdf"));
    data_url(json.key("file_data"), media);
}
