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
    pub(super) fn admit(&mut self, media: &Media) -> Result<bool, Error> {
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
        let types = || image_types.iter().copied().chain(target.quirks.pdf.then_some(PDF));
        if !types().any(|accepted| accepted == kind) {
            let types = types().collect::<Vec<_>>().join(", ");
            return Err(invalid(format!(
                "{target} does not take media of type `{kind}`, only {types}"
            )));
        }
        if !is_base64(media.base64()) {
            return Err(invalid(format!("the data of a `{kind}` is empty or not standard base64")));
        }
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

fn is_base64(data: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'+' | b'/' | b'=');
    !data.is_empty() && data.bytes().fold(true, |all, byte| all & legal(byte))
}

/// Writes admitted media as a `data:` URL.
pub(super) fn data_url(json: &mut Json, media: &Media) {
    json.plain(["data:", media.media_type(), ";base64,", media.base64()]);
}

/// Writes the members by which both OpenAI dialects take a file.
pub(super) fn openai_file(json: &mut Json, media: &Media) {
    json.field("filename", media.name().unwrap_or("document.pdf"));
    data_url(json.key("file_data"), media);
}
