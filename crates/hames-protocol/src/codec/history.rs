//! Makes any history acceptable to the target. Each turn depends only on what precedes it and on its own
//! results, so a history that grows encodes to a request that grows.

use std::{borrow::Cow, collections::HashSet};

use serde_json::{Map, Value};

use super::{
    Target,
    ids::{CallIds, legal_name},
    json::Json,
    media::MediaCheck,
};
use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind},
    media::Media,
    message::{Content, Message, Part, Role, ToolResult},
};

const NO_RESULT: &str = "The call was interrupted and has no result.";
const NO_OUTPUT: &str = "(no output)";
const NO_VISION: &str = "(An image was left out, because this model cannot see images.)";
const SEE_MEDIA: &str = "(see the attached media)";

/// Starts with `User`, never has two `Assistant`s in a row, and does not end on one, unless that one is paused.
/// An `Assistant` with calls is followed by `Results`, with one answer for each call, in order.
/// No turn is empty.
pub(super) enum Turn<'a> {
    User(Vec<Input<'a>>),
    Assistant(Vec<Output<'a>>),
    Results(Vec<Answer<'a>>),
}

pub(super) enum Input<'a> {
    Text(Cow<'a, str>),
    Media(&'a Media),
}

/// A part of a reply. Every `seal` is the target's own.
pub(super) enum Output<'a> {
    Text { text: &'a str, seal: Option<&'a str> },
    Thinking { text: &'a str, seal: &'a str },
    Call(Call<'a>),
    Sealed(&'a str),
}

pub(super) struct Call<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    /// A JSON object.
    pub(super) arguments: Cow<'a, str>,
    pub(super) seal: Option<&'a str>,
}

pub(super) struct Answer<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    /// All its text; never blank.
    pub(super) text: Cow<'a, str>,
    /// Its text and media in order, or nothing if it has no media.
    pub(super) mixed: Vec<Input<'a>>,
    pub(super) is_error: bool,
    /// The id that the history knows the call by, until a result is found.
    awaits: Option<&'a str>,
}

impl<'a> Answer<'a> {
    pub(super) fn media(&self) -> impl Iterator<Item = &'a Media> {
        self.mixed.iter().filter_map(|input| match input {
            Input::Media(media) => Some(*media),
            Input::Text(_) => None,
        })
    }

    /// Its media under a label, for a target that takes none inside a result. Empty if it has no media.
    pub(super) fn attachment(&self) -> impl Iterator<Item = Input<'a>> {
        let label = |_| format!("Attached to the result of `{}` ({}):", self.name, self.id);
        let label = self.media().next().map(label).map(|label| Input::Text(label.into()));
        label.into_iter().chain(self.media().map(Input::Media))
    }
}

impl<'a> Output<'a> {
    pub(super) fn call(&self) -> Option<&Call<'a>> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}

/// What later turns depend on of those before them.
#[derive(Clone, Default)]
pub(super) struct Past {
    has_turns: bool,
    ids: HashSet<String>,
    images: u64,
}

pub(super) struct Mended<'a> {
    pub(super) turns: Vec<Turn<'a>>,
    /// No later message can change these turns, so [`mend`] can go on after them.
    pub(super) is_settled: bool,
}

/// The turns to send for `messages`, which follow settled turns that left `past`.
pub(super) fn mend<'a>(
    target: &'a Target,
    messages: &'a [Message],
    past: &mut Past,
) -> Result<Mended<'a>, Error> {
    let mut mender = Mender {
        target,
        turns: Vec::with_capacity(messages.len() + 1),
        is_first: !std::mem::replace(&mut past.has_turns, true),
        ids: CallIds::new(target, &mut past.ids),
        media: MediaCheck::new(target, &mut past.images),
        results: None,
    };
    for message in messages {
        match message.role() {
            Role::Assistant => mender.assistant(message),
            Role::User => mender.user(message)?,
        }
        message.tool_results().try_for_each(|result| mender.result(result))?;
    }
    let is_settled = mender.is_settled();
    mender.prompt();
    Ok(Mended { turns: mender.turns, is_settled })
}

struct Mender<'a, 'p> {
    target: &'a Target,
    turns: Vec<Turn<'a>>,
    /// No turn came before `turns`.
    is_first: bool,
    ids: CallIds<'p>,
    media: MediaCheck<'p>,
    /// Where the answers to the latest reply are in `turns`, and which of them to try first.
    results: Option<(usize, usize)>,
}

impl<'a> Mender<'a, '_> {
    /// Whether the turns end on the user's side, with no result still to come.
    fn is_settled(&self) -> bool {
        let awaits = matches!(self.results.and_then(|(at, _)| self.turns.get(at)),
            Some(Turn::Results(answers)) if answers.iter().any(|answer| answer.awaits.is_some()));
        let is_prompted = |turn: &Turn<'_>| !matches!(turn, Turn::Assistant(_));
        !awaits && self.turns.last().map_or(!self.is_first, is_prompted)
    }

    fn assistant(&mut self, message: &'a Message) {
        let mut outputs = Vec::with_capacity(message.parts().len());
        let mut answers = Vec::new();
        for part in message.parts() {
            let seal = part.sealed().and_then(|sealed| sealed.open(&self.target.origin));
            match (part, seal) {
                (Part::Text { text, .. }, _) => {
                    // Gemini may sign a part that has no text.
                    let signed = seal.is_some() && self.target.dialect == Dialect::Gemini;
                    if signed || !text.trim().is_empty() {
                        outputs.push(Output::Text { text, seal });
                    }
                }
                (Part::Thinking { text, .. }, Some(seal)) => {
                    outputs.push(Output::Thinking { text, seal })
                }
                (Part::Sealed(_), Some(seal)) => outputs.push(Output::Sealed(seal)),
                (Part::ToolCall(call), _) => {
                    let (id, name) = (self.ids.assign(&call.id), legal_name(&call.name));
                    answers.push(Answer {
                        id: id.clone(),
                        name: name.clone(),
                        text: NO_RESULT.into(),
                        mixed: Vec::new(),
                        is_error: true,
                        awaits: Some(&call.id),
                    });
                    let arguments = as_object(&call.arguments);
                    outputs.push(Output::Call(Call { id, name, arguments, seal }));
                }
                _ => {}
            }
        }
        // Reasoning that led to nothing is refused.
        while let Some(Output::Thinking { .. }) = outputs.last() {
            outputs.pop();
        }
        let stands_alone = |output: &Output<'_>| match output {
            Output::Text { text, .. } => !text.is_empty(),
            Output::Call(_) => true,
            Output::Sealed(_) => self.target.dialect != Dialect::OpenAiChat,
            Output::Thinking { .. } => false,
        };
        if !outputs.iter().any(stands_alone) {
            return;
        }
        self.prompt();
        self.turns.push(Turn::Assistant(outputs));
        self.results = (!answers.is_empty()).then(|| {
            self.turns.push(Turn::Results(answers));
            (self.turns.len() - 1, 0)
        });
    }

    /// Adds a user turn where a reply would otherwise answer nothing.
    fn prompt(&mut self) {
        let text = match self.turns.last() {
            None if self.is_first => "(empty message)",
            // Anthropic pauses among its server-side blocks, and resumes from the reply itself.
            Some(Turn::Assistant(outputs))
                if self.target.dialect == Dialect::Anthropic
                    && outputs.iter().any(|output| matches!(output, Output::Sealed(_))) =>
            {
                return;
            }
            Some(Turn::Assistant(_)) => "Continue.",
            Some(Turn::User(_) | Turn::Results(_)) | None => return,
        };
        self.turns.push(Turn::User(vec![Input::Text(text.into())]));
    }

    fn user(&mut self, message: &'a Message) -> Result<(), Error> {
        let mut inputs = Vec::new();
        for part in message.parts() {
            match part {
                Part::Text { text, .. } if !text.trim().is_empty() => {
                    inputs.push(Input::Text(text.into()));
                }
                Part::Media(media) => inputs.push(self.attach(media)?),
                _ => {}
            }
        }
        if !inputs.is_empty() {
            self.turns.push(Turn::User(inputs));
        }
        Ok(())
    }

    fn attach(&mut self, media: &'a Media) -> Result<Input<'a>, Error> {
        if !self.media.admit(media)? {
            return Ok(Input::Text(NO_VISION.into()));
        }
        Ok(Input::Media(media))
    }

    /// The answer that awaits `id`. Results usually come in call order, so the search starts after the last.
    fn awaiting(&mut self, id: &str) -> Option<&mut Answer<'a>> {
        let (turn, next) = self.results.as_mut()?;
        let Turn::Results(answers) = self.turns.get_mut(*turn)? else { return None };
        *next =
            (*next..answers.len()).chain(0..*next).find(|&at| answers[at].awaits == Some(id))?;
        answers.get_mut(*next)
    }

    /// A result that answers no call of the latest reply is left out.
    fn result(&mut self, result: &'a ToolResult) -> Result<(), Error> {
        if self.awaiting(&result.call_id).is_none() {
            return Ok(());
        }
        let (text, mixed) = match &result.content[..] {
            [Content::Text { text }] => (text.into(), Vec::new()),
            content if content.iter().any(|piece| matches!(piece, Content::Media(_))) => {
                self.mixed(content)?
            }
            _ => (result.text().into(), Vec::new()),
        };
        if let Some(answer) = self.awaiting(&result.call_id) {
            answer.text = if text.trim().is_empty() { NO_OUTPUT.into() } else { text };
            (answer.mixed, answer.is_error, answer.awaits) = (mixed, result.is_error, None);
        }
        Ok(())
    }

    /// The text of a result that has media, and all its pieces.
    fn mixed(&mut self, content: &'a [Content]) -> Result<(Cow<'a, str>, Vec<Input<'a>>), Error> {
        let mut mixed = Vec::new();
        for piece in content {
            match piece {
                Content::Text { text } if text.trim().is_empty() => {}
                Content::Text { text } => mixed.push(Input::Text(text.into())),
                Content::Media(media) => mixed.push(match self.attach(media) {
                    // The caller did not choose what a tool returned, and could never take it back.
                    Err(misfit) if misfit.kind == ErrorKind::InvalidRequest => {
                        Input::Text(format!("(Media was left out: {}.)", misfit.message).into())
                    }
                    attached => attached?,
                }),
            }
        }
        let texts = mixed.iter().filter_map(|input| match input {
            Input::Text(text) => Some(&**text),
            Input::Media(_) => None,
        });
        let joined = texts.collect::<Vec<_>>().join("\n");
        Ok((if joined.is_empty() { SEE_MEDIA.into() } else { joined.into() }, mixed))
    }
}

/// Providers refuse to take back arguments that are not a JSON object.
fn as_object(arguments: &str) -> Cow<'_, str> {
    // A full parse, because skipping over a string would let a lone surrogate through.
    match serde_json::from_str::<Map<String, Value>>(arguments) {
        Ok(_) => arguments.into(),
        Err(_) if matches!(arguments.trim(), "" | "null") => "{}".into(),
        Err(_) => Json::text(|json| json.field("invalid_arguments", arguments)).into(),
    }
}
