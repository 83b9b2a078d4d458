//! Media and messages from files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    media::{Media, image_type},
    message::{Message, Part},
};

/// No provider takes a larger file within a request.
const MAX_FILE_BYTES: u64 = 100 << 20;
/// PDF readers look this far into a file for its header.
const HEADER_BYTES: u64 = 1024;

/// Why a file cannot be sent to a model.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant and its fields")]
#[non_exhaustive]
pub enum FileError {
    #[error("cannot read `{}`: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("`{}` is not a PNG, JPEG, GIF, WebP or PDF file", path.display())]
    UnknownType { path: PathBuf },
    #[error("`{}` is over the limit of {} MiB", path.display(), MAX_FILE_BYTES >> 20)]
    TooLarge { path: PathBuf },
}

impl Media {
    /// Reads an image or a PDF of up to 100 MiB, blocking the thread. Its content decides its type, not its extension.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let failed = |source| FileError::Read { path: path.into(), source };
        let (file, mut bytes) = (File::open(path).map_err(failed)?, Vec::new());
        (&file).take(HEADER_BYTES).read_to_end(&mut bytes).map_err(failed)?;
        let is_pdf = || bytes.windows(5).any(|it| it == b"%PDF-");
        let kind = image_type(&bytes).or_else(|| is_pdf().then_some("application/pdf"));
        let kind = kind.ok_or_else(|| FileError::UnknownType { path: path.into() })?;

        // A pipe has no length, so the read is bounded too.
        let length = file.metadata().map_err(failed)?.len();
        if length <= MAX_FILE_BYTES {
            file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map_err(failed)?;
        }
        if length.max(bytes.len() as u64) > MAX_FILE_BYTES {
            return Err(FileError::TooLarge { path: path.into() });
        }
        Ok(Self::new(kind, bytes).named(path.file_name().unwrap_or_default().to_string_lossy()))
    }
}

impl Message {
    /// This message with an image or a PDF added, as read by [`Media::from_path`].
    pub fn with_file(self, path: impl AsRef<Path>) -> Result<Self, FileError> {
        let file = Part::Media(Media::from_path(path)?);
        Ok(Self::new(self.role(), self.parts().iter().cloned().chain([file])))
    }
}
