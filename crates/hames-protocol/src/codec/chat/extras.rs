//! What vendors add to a chat reply: sources, images, and the tools that they ran.

use std::collections::HashSet;

use serde_json::{Value, value::RawValue};

use crate::{
    codec::{
        decoder::loosely,
        readable::{self, string},
    },
    emitter::Emitter,
    provider_parts::{Citation, ProviderCall, ProviderResult},
};

#[derive(Default)]
pub(super) struct Extras {
    /// Perplexity's list of URLs, which each chunk repeats.
    listed: Option<Box<RawValue>>,
    annotations: Vec<Citation>,
    /// The calls and results that have been emitted, since Groq repeats a call with its result.
    emitted: HashSet<(String, bool)>,
}

fn items(list: Option<&RawValue>) -> Vec<Value> {
    serde_json::from_value(loosely(list)).unwrap_or_default()
}

impl Extras {
    pub(super) fn list_sources(&mut self, urls: &RawValue) {
        if self.listed.as_ref().is_none_or(|old| old.get() != urls.get()) {
            self.listed = Some(urls.to_owned());
        }
    }

    pub(super) fn annotate(&mut self, annotations: &RawValue, out: &mut Emitter) {
        out.charge(annotations.get().len());
        for note in items(Some(annotations)) {
            let cited = note.get("url_citation").unwrap_or(&note);
            if let Some(url) = string(&cited["url"]) {
                let quote = string(&cited["content"]);
                self.annotations
                    .push(Citation { quote, ..Citation::new(Some(url), string(&cited["title"])) });
            }
        }
    }

    pub(super) fn images(images: &RawValue, out: &mut Emitter) {
        for image in items(Some(images)) {
            readable::emit_image(image["image_url"]["url"].as_str().unwrap_or_default(), out);
        }
    }

    pub(super) fn executed(&mut self, tools: &RawValue, out: &mut Emitter) {
        for tool in items(Some(tools)) {
            let id = format!("executed_{}", tool["index"]);
            if self.emitted.insert((id.clone(), false)) {
                let name = tool["name"].as_str().or(tool["type"].as_str()).unwrap_or_default();
                let name = readable::tool_name(name);
                out.details().searches += u64::from(name == "web_search");
                // The billed input then sums several passes.
                out.details().prompt_tokens = Some(0);
                out.provider_call(ProviderCall::new(
                    &id,
                    name,
                    readable::arguments(&tool["arguments"]),
                ));
            }
            if let Some(output) =
                string(&tool["output"]).filter(|_| self.emitted.insert((id.clone(), true)))
            {
                out.provider_result(ProviderResult::new(id, output, false));
            }
        }
    }

    pub(super) fn end(self, out: &mut Emitter) {
        let listed = items(self.listed.as_deref()).into_iter().filter_map(|url| string(&url));
        let listed = listed.map(|url| Citation::new(Some(url), None));
        let mut seen = HashSet::new();
        for source in self.annotations.into_iter().chain(listed) {
            if seen.insert((source.url.clone(), source.quote.clone())) {
                out.citation(source);
            }
        }
    }
}
