use super::{Target, invalid, json::Json};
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
    images: &'a mut u64,
}

impl<'a> MediaCheck<'a> {
    pub(super) fn new(target: &'a Target, images: &'a mut u64) -> Self {
        Self { target, images }
    }

    /// Whether to send `media`. An image for a model without vision is left out; other misfits are errors.
    pub(super) fn admit(&mut self, media: &Media) -> Result<bool, Error> {
        let Self { target, images } = self;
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
        **images += u64::from(media.is_image());
        if **images > capabilities.max_images {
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
