use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// A file's text, for tools that read and change it. A change keeps the file's encoding, byte order mark and line
/// endings, whichever endings the new text has. The default is a new file, in UTF-8.
///
/// ```
/// let text = hames_sandbox::Text::decode(b"caf\xe9\r\nopen\r\n")?;
/// assert_eq!(text.content(), "café\r\nopen\r\n");
/// assert_eq!(text.edited("é\nopen", "é\nshut")?.encode()?, b"caf\xe9\r\nshut\r\n");
/// # Ok::<(), hames_sandbox::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Text {
    content: String,
    encoding: &'static Encoding,
    /// The byte order mark, if the file has one.
    mark: &'static str,
    /// Whether it is UTF-8 but for some stray bytes.
    is_mixed: bool,
}

/// Why a [`Text`] cannot be read or changed. It reads well after the name of the file, and tells a model what to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// The file holds a NUL.
    #[error("it is not a text file")]
    Binary,
    /// The file's encoding cannot hold the new text.
    #[error("it is not UTF-8, and its encoding lacks some of the new characters")]
    Unencodable,
    /// The file has no one encoding for the new text to take.
    #[error("it mixes UTF-8 with other bytes; add only ASCII")]
    Mixed,
    /// There is no text to replace.
    #[error("the old text is empty; to make a file, write it whole")]
    Empty,
    /// The edit would change nothing.
    #[error("the old and the new text are the same")]
    Same,
    /// The text to replace is in no place.
    #[error("the old text is not in it; copy it exactly, without line numbers")]
    NotFound,
    /// The text to replace is in this many places.
    #[error("the old text is in {0} places; add neighbouring lines to make it unique")]
    NotUnique(usize),
}

impl Text {
    /// Reads UTF-8, or UTF-16 with a byte order mark. Any other bytes read as Windows-1252, which writes them back
    /// unchanged.
    pub fn decode(bytes: &[u8]) -> Result<Self, TextError> {
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let text =
            [(encoding, mark), (WINDOWS_1252, 0)].into_iter().find_map(|(encoding, mark)| {
                let content =
                    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
                let is_mixed = encoding == WINDOWS_1252
                    && bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
                let mark = if mark > 0 { "\u{feff}" } else { "" };
                Some(Self { content: content.into(), encoding, mark, is_mixed })
            });
        text.filter(|text| !text.content.contains('\0')).ok_or(TextError::Binary)
    }

    /// The bytes to save.
    pub fn encode(&self) -> Result<Vec<u8>, TextError> {
        let text = [self.mark, &self.content].concat();
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        } else if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        let (bytes, _, is_lossy) = self.encoding.encode(&text);
        if is_lossy { Err(TextError::Unencodable) } else { Ok(bytes.into()) }
    }

    /// The text, with the file's own line endings and no byte order mark.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// Other content, saved as this is. A file with no line yet takes the content's own endings.
    pub fn rewritten(&self, content: &str) -> Result<Self, TextError> {
        self.check_addition(content)?;
        let content = content.strip_prefix(self.mark).unwrap_or(content);
        let has_line = self.content.contains('\n');
        let content = if has_line { self.with_endings(content, 0) } else { content.into() };
        Ok(Self { content, ..*self })
    }

    /// Replaces the one place that reads `old`, whatever the line endings of either.
    pub fn edited(&self, old: &str, new: &str) -> Result<Self, TextError> {
        self.check_addition(new)?;
        let (text, old) = (with_line_feeds(&self.content), with_line_feeds(old));
        if old.is_empty() {
            return Err(TextError::Empty);
        } else if old == with_line_feeds(new) {
            return Err(TextError::Same);
        }
        let start = text.find(&old).ok_or(TextError::NotFound)?;
        if text.rfind(&old) != Some(start) {
            return Err(TextError::NotUnique(text.matches(&old).count().max(2)));
        }
        let (start, end) = (self.offset(start), self.offset(start + old.len()));
        let content =
            [&self.content[..start], &self.with_endings(new, start), &self.content[end..]];
        Ok(Self { content: content.concat(), ..*self })
    }

    fn check_addition(&self, new: &str) -> Result<(), TextError> {
        if self.is_mixed && !new.is_ascii() { Err(TextError::Mixed) } else { Ok(()) }
    }

    /// Where an offset into the text with `\n` alone is in the content.
    fn offset(&self, plain: usize) -> usize {
        let returns = self.content.match_indices("\r\n").enumerate();
        plain + returns.take_while(|(before, (at, _))| at - before < plain).count()
    }

    /// `text` with the ending of the line at `offset`, or else of the last line that has one.
    fn with_endings(&self, text: &str, offset: usize) -> String {
        let end =
            self.content[offset..].find('\n').map(|at| offset + at).or(self.content.rfind('\n'));
        match end.is_some_and(|end| self.content[..end].ends_with('\r')) {
            true => with_line_feeds(text).replace('\n', "\r\n"),
            false => with_line_feeds(text),
        }
    }
}

impl Default for Text {
    fn default() -> Self {
        Self { content: String::new(), encoding: UTF_8, mark: "", is_mixed: false }
    }
}

fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n")
}
