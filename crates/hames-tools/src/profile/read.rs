use std::{fs::File, io::Read, path::Path};

use hames_kernel::BoxError;

use super::{AgentProfile, ProfileError};
use crate::nearest::unknown;

const MAX_BYTES: u64 = 4 << 20;

impl AgentProfile {
    /// Reads a `.toml` or `.json` file of up to 4 MiB, in UTF-8 or, with a byte-order mark, UTF-16.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ProfileError> {
        let path = path.as_ref();
        read_file(path).map_err(|fault| ProfileError::File { path: path.into(), fault })
    }

    /// Reads JSON.
    pub fn from_json(text: &str) -> Result<Self, ProfileError> {
        serde_json::from_str(&clean(text)).map_err(|error| {
            let message = error.to_string();
            let fault = message.rsplit_once(" at line ").map_or(&*message, |(fault, _)| fault);
            syntax(error.line(), fault)
        })
    }

    /// Reads TOML.
    #[cfg(feature = "toml")]
    pub fn from_toml(text: &str) -> Result<Self, ProfileError> {
        let text = clean(text);
        toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            syntax(before.filter(|byte| *byte == b'\n').count() + 1, error.message())
        })
    }
}

fn read_file(path: &Path) -> Result<AgentProfile, BoxError> {
    let parse = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => AgentProfile::from_json,
        #[cfg(feature = "toml")]
        Some("toml") => AgentProfile::from_toml,
        #[cfg(not(feature = "toml"))]
        Some("toml") => return Err("reading TOML needs the `toml` feature".into()),
        _ => return Err("a profile's name must end in `.toml` or `.json`".into()),
    };
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err("a profile may have at most 4 MiB".into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(parse(&text)?),
        _ => Err("the file is not UTF-8; save it as UTF-8".into()),
    }
}

/// The same text however it was saved, so that the prompts in it are the same too.
fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`" to name the nearest.
fn syntax(line: usize, message: &str) -> ProfileError {
    let kinds = [("unknown field `", "key"), ("unknown variant `", "value")];
    let reworded = kinds.into_iter().find_map(|(prefix, kind)| {
        let (name, expected) = message.strip_prefix(prefix)?.rsplit_once("`, expected")?;
        Some(unknown(kind, name, expected.split('`').skip(1).step_by(2)))
    });
    ProfileError::Syntax { line, fault: reworded.unwrap_or_else(|| message.into()) }
}
