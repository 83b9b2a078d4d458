//! The grammar of every reply that a request allows. A token outside it cannot be sampled.

use std::sync::Arc;

use hames_protocol::{Error, Request, ToolChoice, ToolSpec};
use llguidance::{
    JsonCompileOptions, Matcher, ParserFactory,
    api::{GrammarWithLexer, TopLevelGrammar},
    toktrie::TokEnv,
};
use serde_json::{Map, Value, json};

use crate::{
    error::{BoxError, invalid},
    vocabulary::Vocabulary,
};

pub(crate) struct Grammars {
    factory: ParserFactory,
    /// The rule for a call, in Granite's format. It refers to a rule `tool`.
    call_rule: String,
}

impl Grammars {
    pub(crate) fn new(vocabulary: Arc<Vocabulary>) -> Result<Self, BoxError> {
        let (start, end) = (vocabulary.call_start, vocabulary.call_end);
        let call_rule = format!(r#"call: <[{start}]> "\n{{\"name\": " tool "}}\n" <[{end}]>"#);
        let mut factory = ParserFactory::new_simple(&(vocabulary as TokEnv))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self { factory, call_rule })
    }

    /// With `parallel`, a reply may have several calls.
    pub(crate) fn matcher(&self, request: &Request, parallel: bool) -> Result<Matcher, Error> {
        let choice = &request.settings.tool_choice;
        let callable = |tool: &&ToolSpec| match choice {
            ToolChoice::None => false,
            ToolChoice::Tool(name) => tool.name() == name,
            _ => true,
        };
        let tools: Vec<_> = request.tools.iter().filter(callable).collect();
        let answer = request.settings.output_schema.as_ref();

        let start = match (choice, tools.is_empty(), answer) {
            (_, true, None) => "TEXT",
            (_, true, Some(_)) => "@answer",
            (ToolChoice::Required, ..) => "calls",
            (ToolChoice::Tool(_), ..) => "call",
            (_, false, None) => "TEXT | TEXT? calls",
            (_, false, Some(_)) => "@answer | calls",
        };
        let mut lark = format!("start: {start}\nTEXT: /(?s:.+)/\n");
        // Each schema is a grammar of its own, so that its references resolve within it.
        let mut schemas = Vec::new();
        if let Some(answer) = answer {
            let grammar = json_grammar("answer".into(), &answer.schema, false);
            schemas.push((format!("the output schema `{}`", answer.name), grammar));
        }
        let mut alternatives = Vec::new();
        for (index, tool) in tools.iter().enumerate() {
            let head = json!(format!("{}, \"arguments\": ", json!(tool.name())));
            alternatives.push(format!("{head} @tool{index}"));
            // Lenient, because the kernel validates a call again, with the keywords that no grammar can express.
            let grammar = json_grammar(format!("tool{index}"), &arguments(tool), true);
            schemas.push((format!("the schema of the tool `{}`", tool.name()), grammar));
        }
        if !tools.is_empty() {
            let more = if parallel { r#"("\n" call)*"# } else { "" };
            let tool = alternatives.join(" | ");
            lark += &format!("calls: call {more}\n{}\ntool: {tool}\n", self.call_rule);
        }

        let mut grammar = TopLevelGrammar::from_lark(lark);
        grammar.grammars.extend(schemas.iter().map(|(_, grammar)| grammar.clone()));
        let parser = self.factory.create_parser(grammar).map_err(|error| {
            let culprit = schemas.into_iter().find(|(_, grammar)| {
                self.factory.create_parser(TopLevelGrammar::from_grammar(grammar.clone())).is_err()
            });
            let what = culprit.map_or("the request's schemas".into(), |(what, _)| what);
            invalid(format!("the embedded model cannot enforce {what}: {error}"))
        })?;
        Ok(Matcher::new(Ok(parser)))
    }
}

/// A tool's schema, narrowed to objects.
fn arguments(tool: &ToolSpec) -> Value {
    let mut schema = tool.schema().as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), "object".into());
    schema.into()
}

/// JSON that fits `schema`, spaced as the model was trained to. Fixed spacing cannot run on, and needs no sampling.
fn json_grammar(name: String, schema: &Value, lenient: bool) -> GrammarWithLexer {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({"allOf": [schema]}) };
    if !merges_objects(&schema) {
        close_objects(&mut schema);
    }
    let options = JsonCompileOptions {
        item_separator: ", ".into(),
        key_separator: ": ".into(),
        whitespace_flexible: false,
        // Otherwise a model that begins to write `ö` as `\u00f6` is steered to a control character.
        json_allow_general_unicode_escapes: true,
        lenient,
        ..JsonCompileOptions::default()
    };
    options.apply_to(&mut schema);
    GrammarWithLexer { name: Some(name), ..GrammarWithLexer::from_json_schema(schema) }
}

/// Whether some object gets its properties from several schemas, so that closing one would forbid the others'.
fn merges_objects(value: &Value) -> bool {
    match value {
        Value::Object(node) => {
            let has = |keyword| node.contains_key(keyword);
            let extends = has("$ref") || has("anyOf") || has("oneOf");
            has("allOf") || (extends && has("properties")) || node.values().any(merges_objects)
        }
        Value::Array(items) => items.iter().any(merges_objects),
        _ => false,
    }
}

/// Allows no more than the listed properties where the schema is silent, since a small model invents others.
fn close_objects(schema: &mut Value) {
    let Value::Object(node) = schema else { return };
    if lists_every_property(node) {
        node.entry("additionalProperties").or_insert(false.into());
    }
    for (keyword, child) in node {
        match (keyword.as_str(), child) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(close_objects);
            }
            ("anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(close_objects);
            }
            ("items" | "additionalProperties", child) => close_objects(child),
            _ => {}
        }
    }
}

fn lists_every_property(node: &Map<String, Value>) -> bool {
    let Some(Value::Object(properties)) = node.get("properties") else { return false };
    let mut required = node.get("required").and_then(Value::as_array).into_iter().flatten();
    !properties.is_empty()
        && !node.contains_key("minProperties")
        && required.all(|name| name.as_str().is_some_and(|name| properties.contains_key(name)))
}
