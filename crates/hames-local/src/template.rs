//! Writes the prompt with the model's own chat template, as Python's `transformers` would.

use std::io::{self, Write};

use minijinja::{Environment, ErrorKind, Value, context, syntax::SyntaxConfig, value::Serde};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::{body::Body, error::BoxError};

const NAME: &str = "chat_template";

pub(crate) struct Template(Environment<'static>);

impl Template {
    pub(crate) fn parse(source: String) -> Result<Self, BoxError> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.add_filter("tojson", |value: Value| {
            to_json(&value).map_err(|error| {
                minijinja::Error::new(ErrorKind::BadSerialization, error.to_string())
            })
        });
        jinja.add_template_owned(NAME, source)?;
        let template = Self(jinja);
        // A cut file can still be valid Jinja.
        let probe = Body::parse(r#"{"messages": [{"role": "user", "content": "probe"}]}"#)?;
        if !template.render(&probe)?.contains("probe") {
            return Err("the template leaves out the user's message".into());
        }
        Ok(template)
    }

    pub(crate) fn render(&self, body: &Body) -> Result<String, minijinja::Error> {
        self.0.get_template(NAME)?.render(context! {
            messages => Value::from(Serde(&body.messages)),
            tools => Value::from(Serde(&body.tools)),
            add_generation_prompt => true,
        })
    }
}

fn to_json(value: &Value) -> Result<String, BoxError> {
    let mut json = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut json, Spaced))?;
    Ok(String::from_utf8(json)?)
}

/// The spacing of Python's `json.dumps`, which is what the model was trained on.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}
