//! The text of a configuration file, and the variables in an environment file.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|fault| fault.to_string())? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is over the limit of {MAX_FILE_BYTES} bytes"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err("it is not Unicode text; save it as UTF-8".into()),
    }
}

/// Reads `NAME=value` lines as editors do. The dotenv crates would expand the `$` in a password.
pub(super) fn read_env_file(path: &Path) -> Result<BTreeMap<String, String>, String> {
    let text = read_text(path)?.replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let line_end = rest.find('\n').unwrap_or(rest.len());
        if rest.starts_with('#') {
            rest = rest[line_end..].trim_start();
            continue;
        }
        let fault = |what| {
            format!("line {} {what}", text[..text.len() - rest.len()].matches('\n').count() + 1)
        };
        let equals = rest[..line_end].find('=').ok_or_else(|| fault("has no `=`"))?;
        let name = rest[..equals].trim_start_matches("export ").trim();
        let written = rest[equals + 1..].trim_start_matches([' ', '\t']);
        let (value, after) = match written.chars().next() {
            Some(quote @ ('"' | '\'' | '`')) => {
                quoted(&written[1..], quote).ok_or_else(|| fault("has an unclosed quote"))?
            }
            _ => {
                let value = &rest[equals + 1..line_end];
                (value.split(" #").next().unwrap_or(value).trim().into(), &rest[line_end..])
            }
        };
        variables.insert(name.into(), value);
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The value up to its closing quote, and what follows. Only double quotes have escapes.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            closing if closing == quote => return Some((value, chars.as_str())),
            '\\' if quote == '"' => match chars.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            plain => value.push(plain),
        }
    }
}
