//! The YAML at the top of a `SKILL.md`. Each field is read alone, so that a slip in one spoils no other.

use serde_yaml_ng::Value;

/// The YAML parser's time is quadratic in nesting, and the specification allows a description 1,024 characters.
const MAX_FIELD_BYTES: usize = 16 << 10;

/// A `SKILL.md`, split at its `---` lines.
pub(crate) struct Document<'t> {
    /// Each top-level key, and the lines of its value.
    fields: Vec<(String, String)>,
    pub(crate) body: &'t str,
}

impl<'t> Document<'t> {
    pub(crate) fn split(text: &'t str) -> Result<Self, String> {
        const SHAPE: &str = "it must start with a `description:` between two `---` lines";
        let (first, mut rest) = text
            .trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
            .split_once('\n')
            .ok_or(SHAPE)?;
        if first.trim_end() != "---" {
            return Err(SHAPE.into());
        }
        let (mut fields, mut margin) = (Vec::<(String, String)>::new(), None);
        while !rest.is_empty() {
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            rest = after;
            if line.trim_end() == "---" {
                return Ok(Self { fields, body: rest.trim() });
            }
            let content = line.trim_start();
            let indent = line.len() - content.len();
            let is_top_level = !content.is_empty()
                && !content.starts_with('#')
                && indent <= *margin.get_or_insert(indent);
            match (
                content
                    .split_once(':')
                    .filter(|(key, _)| is_top_level && !key.trim().contains(' ')),
                fields.last_mut(),
            ) {
                (Some((key, value)), _) => {
                    let key = key.trim().trim_matches(['"', '\'']).to_lowercase().replace('_', "-");
                    fields.push((key, value.into()));
                }
                (None, _) if content.starts_with('#') && indent <= margin.unwrap_or(indent) => {}
                (None, Some((_, value))) => value.extend(["\n ", line]),
                (None, None) => {}
            }
        }
        Err(SHAPE.into())
    }

    /// A field's text, on one line. `None` if the field is absent or empty.
    pub(crate) fn text(&self, key: &str) -> Result<Option<String>, String> {
        let Some((_, written)) = self.fields.iter().rfind(|(name, _)| name == key) else {
            return Ok(None);
        };
        if written.len() > MAX_FIELD_BYTES {
            return Err(format!("its `{key}` has more than {MAX_FIELD_BYTES} bytes"));
        }
        let plain = written.trim();
        let is_closed =
            |(open, close)| plain.strip_prefix(open).is_none_or(|rest: &str| rest.contains(close));
        let text = match serde_yaml_ng::from_str::<Value>(&format!("field: {written}\n"))
            .map(|it| it["field"].clone())
        {
            Ok(Value::String(text)) => text,
            Ok(Value::Null) => String::new(),
            Err(_)
                if ![('"', '"'), ('\'', '\''), ('[', ']'), ('{', '}')]
                    .into_iter()
                    .all(is_closed) =>
            {
                return Err(format!(
                    "its `{key}` is not valid YAML: a quote or bracket is not closed"
                ));
            }
            Ok(Value::Bool(flag)) => flag.to_string(),
            // Such as `Use when: asked`, which other clients read as text.
            _ => plain
                .strip_prefix(['>', '|'])
                .map_or(plain, |block| block.trim_start_matches(['-', '+']))
                .into(),
        };
        Ok(Some(Vec::from_iter(text.split_whitespace()).join(" ")).filter(|text| !text.is_empty()))
    }

    /// Whether a field is set to anything but a plain no. A switch that withholds a skill must not fail open.
    pub(crate) fn is_set(&self, key: &str) -> bool {
        let is_no = |text: String| ["false", "no", "off", "0"].contains(&&*text.to_lowercase());
        self.text(key).map_or(true, |text| !text.is_none_or(is_no))
    }
}
