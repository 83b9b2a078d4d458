//! A model's files, in a folder or in the Hugging Face cache.

use std::{
    fs,
    path::{Path, PathBuf},
};

use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::{
    error::{BoxError, LoadError},
    hub::Hub,
};

pub(crate) enum Source<'a> {
    Folder(&'a Path),
    Hub(&'a Hub, &'a str),
}

impl<'a> Source<'a> {
    /// A folder wins over a model of the same name on the hub.
    pub(crate) fn find(name: &'a str, hub: &'a Hub) -> Result<Self, LoadError> {
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if Path::new(name).is_dir() {
            Ok(Self::Folder(Path::new(name)))
        } else if name.split_once('/').is_some_and(|(owner, id)| is_word(owner) && is_word(id)) {
            Ok(Self::Hub(hub, name))
        } else {
            Err(LoadError::Name { name: name.into() })
        }
    }

    pub(crate) fn read(&self, name: &'static str) -> Result<File, LoadError> {
        let path = match self {
            Self::Folder(folder) => folder.join(name),
            Self::Hub(hub, model) => hub.fetch(model, name)?,
        };
        let read = fs::canonicalize(&path).and_then(|blob| Ok((fs::read(&blob)?, blob)));
        let (bytes, blob) =
            read.map_err(|source| LoadError::Read { path: path.clone(), source })?;
        if let Self::Folder(_) = self {
            return Ok(File { path, bytes, unverified_blob: None });
        }
        match matches_checksum(&blob, &bytes) {
            Some(false) => Err(evict(path, &blob, "its checksum is wrong".into())),
            verified => {
                Ok(File { path, bytes, unverified_blob: verified.is_none().then_some(blob) })
            }
        }
    }
}

pub(crate) struct File {
    path: PathBuf,
    bytes: Vec<u8>,
    /// Where a cached file really is, if it has no checksum. Damage to it shows only when it is parsed.
    unverified_blob: Option<PathBuf>,
}

impl File {
    pub(crate) fn parse<T>(
        self,
        parse: impl FnOnce(&[u8]) -> Result<T, BoxError>,
    ) -> Result<T, LoadError> {
        parse(&self.bytes).map_err(|source| match &self.unverified_blob {
            Some(blob) => evict(self.path, blob, source),
            None => LoadError::Invalid { path: self.path, source },
        })
    }

    /// Like [`File::parse`], without a byte-order mark or Windows line endings.
    pub(crate) fn parse_text<T>(
        self,
        parse: impl FnOnce(String) -> Result<T, BoxError>,
    ) -> Result<T, LoadError> {
        self.parse(|bytes| {
            parse(str::from_utf8(bytes)?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
        })
    }
}

/// The cache names a large file by its SHA-256, and a small one by its Git object id. `None` for any other name.
fn matches_checksum(blob: &Path, bytes: &[u8]) -> Option<bool> {
    let name = blob.file_name()?.to_str()?;
    let digest = match name.len() {
        64 => Sha256::digest(bytes).to_vec(),
        40 => {
            let header = format!("blob {}\0", bytes.len());
            Sha1::new_with_prefix(header).chain_update(bytes).finalize().to_vec()
        }
        _ => return None,
    };
    Some(digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>() == name)
}

/// Removes a damaged file from the cache. The link to it may dangle, which counts as not cached.
fn evict(path: PathBuf, blob: &Path, source: BoxError) -> LoadError {
    match fs::remove_file(blob) {
        Ok(()) => LoadError::Damaged { path, source },
        Err(error) => {
            let source = format!("it is damaged ({source}) and cannot be removed: {error}");
            LoadError::Invalid { path, source: source.into() }
        }
    }
}
