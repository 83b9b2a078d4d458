//! A file's text. The model sees UTF-8 with `\n`, and the file keeps its own encoding and line endings.

use anyhow::{Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

#[derive(Clone)]
pub(crate) struct Text {
    /// With the file's own line endings.
    pub(crate) content: String,
    encoding: &'static Encoding,
    has_byte_order_mark: bool,
}

impl Text {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        // Any bytes read as Windows-1252, and are written back unchanged.
        let text =
            [(encoding, mark), (WINDOWS_1252, 0)].into_iter().find_map(|(encoding, mark)| {
                let content =
                    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
                Some(Self { content: content.into(), encoding, has_byte_order_mark: mark > 0 })
            });
        match text {
            Some(text) if !text.content.contains('\0') => Ok(text),
            _ => bail!("it is not a text file"),
        }
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let text = [if self.has_byte_order_mark { "\u{feff}" } else { "" }, &self.content].concat();
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        } else if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        let (bytes, _, is_lossy) = self.encoding.encode(&text);
        ensure!(!is_lossy, "it is not UTF-8, and its encoding lacks some of the new characters");
        Ok(bytes.into())
    }

    /// Fails if `new` would be saved as Windows-1252 in a file that is UTF-8 but for some stray bytes.
    pub(crate) fn check_addition(&self, bytes: &[u8], new: &str) -> Result<()> {
        let has_utf8 = || bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
        let is_mixed = self.encoding == WINDOWS_1252 && has_utf8();
        ensure!(!is_mixed || new.is_ascii(), "it mixes UTF-8 with other bytes; add only ASCII");
        Ok(())
    }

    /// Other content, saved as this is. A file with no line yet takes the content's own endings.
    pub(crate) fn rewritten(&self, content: &str) -> Self {
        let content = if self.content.contains('\n') {
            self.with_endings(content, 0)
        } else {
            content.into()
        };
        Self { content, ..*self }
    }

    /// Replaces the one place that reads `old`, whatever the line endings of either.
    pub(crate) fn edited(&self, old: &str, new: &str) -> Result<Self> {
        let (text, old) = (with_line_feeds(&self.content), with_line_feeds(old));
        ensure!(!old.is_empty(), "`old_string` is empty; to make a file, use `write`");
        ensure!(old != with_line_feeds(new), "`old_string` and `new_string` are the same");
        let Some(start) = text.find(&old) else {
            bail!("`old_string` is not in it; copy the text exactly, without line numbers");
        };
        if text.rfind(&old) != Some(start) {
            let count = text.matches(&old).count().max(2);
            bail!("`old_string` is in {count} places; add neighbouring lines to make it unique");
        }
        let (start, end) = (self.offset(start), self.offset(start + old.len()));
        let content =
            [&self.content[..start], &self.with_endings(new, start), &self.content[end..]];
        Ok(Self { content: content.concat(), ..*self })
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
        Self { content: String::new(), encoding: UTF_8, has_byte_order_mark: false }
    }
}

pub(crate) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// At most `limit` bytes of `line`, with a mark if there was more.
pub(crate) fn clipped(line: &str, limit: usize) -> String {
    let mark = if line.len() > limit { "…" } else { "" };
    format!("{}{mark}", &line[..line.floor_char_boundary(limit)])
}
