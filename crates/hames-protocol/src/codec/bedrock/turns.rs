//! A request's messages. Roles must alternate, so neighbouring turns on the user's side share one message.

use super::{family::Family, head::offers_tools};
use crate::{
    codec::{
        draft::Draft,
        history::BRIDGE,
        json::Json,
        turn::{Answer, Input, Output, Turn},
    },
    media::Media,
};

const SEE_FILE: &str = "(see the attached file)";
const MAX_NAME_CHARS: usize = 150;

/// Writes turns, and remembers what the next turn depends on.
#[derive(Clone)]
pub(in crate::codec) struct Turns {
    family: Family,
    /// Bedrock refuses calls and results in a request that offers no tools, so there they are written as text.
    has_tools: bool,
    last: Last,
    /// Each document needs a name of its own.
    documents: usize,
}

/// The last message so far.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Last {
    NoneOrAssistant,
    User,
    UserWithResults,
}

impl Turns {
    pub(in crate::codec) fn new(draft: &Draft<'_>) -> Self {
        let family = Family::of(&draft.target.info.model);
        Self { family, has_tools: offers_tools(draft), last: Last::NoneOrAssistant, documents: 0 }
    }

    /// Whether the turns so far would be written the same for `draft`.
    pub(in crate::codec) fn fits(&self, draft: &Draft<'_>) -> bool {
        self.has_tools == offers_tools(draft)
    }

    /// Returns whether a cache point may follow the turn's last block.
    pub(in crate::codec) fn write(&mut self, json: &mut Json, turn: &Turn<'_>) -> bool {
        match turn {
            Turn::Assistant(outputs) => {
                self.assistant(json, |this, json| {
                    outputs.iter().for_each(|it| this.output(json, it))
                });
                false
            }
            Turn::User(inputs) => self.user(json, inputs),
            Turn::Results(answers) if self.has_tools => self.results(json, answers),
            Turn::Results(answers) => {
                self.user(json, &Vec::from_iter(answers.iter().flat_map(as_text)))
            }
        }
    }

    fn assistant(&mut self, json: &mut Json, blocks: impl FnOnce(&Self, &mut Json)) {
        message(json, "assistant", |json| blocks(self, json));
        self.last = Last::NoneOrAssistant;
    }

    fn output(&self, json: &mut Json, output: &Output<'_>) {
        match output {
            Output::Text { text: words, .. } => text(json, words),
            Output::Sealed(_) if !self.has_tools => text(json, "(I used a built-in tool.)"),
            Output::Thinking { seal, .. } | Output::Sealed(seal) => json.raw(seal),
            Output::Call(call) if !self.has_tools => {
                text(json, &format!("(I called `{}` with {}.)", call.name, call.arguments));
            }
            Output::Call(call) => json.object(|json| {
                json.key("toolUse").object(|json| {
                    json.key("toolUseId").plain([&*call.id]);
                    json.key("name").plain([&*call.name]);
                    json.key("input").raw(&call.arguments);
                });
            }),
        }
    }

    fn user(&mut self, json: &mut Json, inputs: &[Input<'_>]) -> bool {
        let is_file = |input: &Input<'_>| matches!(input, Input::Media(media) if !media.is_image());
        let may_join_results = match self.family {
            Family::Claude => !inputs.iter().any(is_file),
            Family::Nova => true,
            Family::Other => false,
        };
        if self.last == Last::UserWithResults && !may_join_results {
            self.assistant(json, |_, json| text(json, BRIDGE));
        }
        let joins = self.last != Last::NoneOrAssistant;
        let blocks = |json: &mut Json| {
            inputs.iter().for_each(|input| self.input(json, input));
            // A message with a document must have text.
            if inputs.iter().any(is_file) && !inputs.iter().any(|it| matches!(it, Input::Text(_))) {
                text(json, SEE_FILE);
            }
        };
        if joins {
            json.reopen_last_list(blocks);
        } else {
            message(json, "user", blocks);
            self.last = Last::User;
        }
        !inputs.last().is_some_and(is_file) && self.takes_cache_point()
    }

    /// Only Claude takes a cache point in a message with results.
    fn takes_cache_point(&self) -> bool {
        self.last == Last::User || self.family == Family::Claude
    }

    fn results(&mut self, json: &mut Json, answers: &[Answer<'_>]) -> bool {
        let family = self.family;
        let holds_media = |answer: &Answer<'_>| match family {
            Family::Claude => !answer.is_error,
            Family::Nova => answer.media().all(Media::is_image),
            Family::Other => false,
        };
        message(json, "user", |json| {
            for answer in answers {
                json.object(|json| {
                    json.key("toolResult")
                        .object(|json| self.result(json, answer, holds_media(answer)));
                });
            }
        });
        self.last = Last::UserWithResults;
        let attached = answers.iter().filter(|it| !holds_media(it)).flat_map(Answer::attachment);
        match &Vec::from_iter(attached)[..] {
            [] => self.takes_cache_point(),
            attached => self.user(json, attached),
        }
    }

    fn result(&mut self, json: &mut Json, answer: &Answer<'_>, with_media: bool) {
        json.key("toolUseId").plain([&*answer.id]);
        let has_status = self.family != Family::Other;
        if answer.is_error && has_status {
            json.word("status", "error");
        }
        json.key("content").array(|json| {
            if with_media && !answer.mixed.is_empty() {
                answer.mixed.iter().for_each(|input| self.input(json, input));
            } else if answer.is_error && !has_status {
                text(json, &format!("Error: {}", answer.text));
            } else {
                text(json, &answer.text);
            }
        });
    }

    fn input(&mut self, json: &mut Json, input: &Input<'_>) {
        match input {
            Input::Text(words) => text(json, words),
            Input::Media(media) => json.object(|json| self.media(json, media)),
        }
    }

    fn media(&mut self, json: &mut Json, media: &Media) {
        let (kind, subtype) = media.media_type().split_once('/').unwrap_or_default();
        let block = ["image", "video", "audio"].into_iter().find(|it| *it == kind);
        json.key(block.unwrap_or("document")).object(|json| {
            json.field("format", format(subtype));
            if block.is_none() {
                self.documents += 1;
                json.field("name", document_name(media, self.documents));
            }
            json.key("source").object(|json| match media.url() {
                Some(uri) => json.key("s3Location").object(|json| json.field("uri", uri)),
                None => json.key("bytes").plain([media.base64()]),
            });
        });
    }
}

/// Bedrock's name for a format, which as a rule is the MIME subtype.
fn format(subtype: &str) -> &str {
    match subtype.trim_start_matches("x-") {
        "quicktime" => "mov",
        "matroska" => "mkv",
        "ms-wmv" => "wmv",
        "3gpp" => "three_gp",
        other => other,
    }
}

fn message(json: &mut Json, role: &'static str, blocks: impl FnOnce(&mut Json)) {
    json.object(|json| {
        json.word("role", role);
        json.key("content").array(blocks);
    });
}

fn text(json: &mut Json, text: &str) {
    json.object(|json| json.string("text", text));
}

fn as_text<'a>(answer: &Answer<'a>) -> impl Iterator<Item = Input<'a>> {
    let ending = if answer.is_error { "failed with" } else { "returned" };
    let said = format!("The call to `{}` {ending}: {}", answer.name, answer.text);
    std::iter::once(Input::Text(said.into())).chain(answer.media().map(Input::Media))
}

/// A name may have only letters, digits, single spaces, hyphens and brackets.
fn document_name(media: &Media, number: usize) -> String {
    let name: String = media.name().unwrap_or("Document").chars().take(MAX_NAME_CHARS).collect();
    let words =
        name.split(|it: char| !it.is_ascii_alphanumeric() && it != '-').filter(|it| !it.is_empty());
    words.flat_map(|word| [word, " "]).collect::<String>() + &format!("[{number}]")
}
