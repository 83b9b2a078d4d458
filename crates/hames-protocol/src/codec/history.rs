//! Makes any history acceptable to the target. Each turn depends only on what precedes it and on its own
//! results, so a history that grows encodes to a request that grows.

use std::borrow::Cow;

use super::{
    Literal, Target,
    ids::{CallIds, legal_name},
    json::escape,
    media::MediaCheck,
};
use crate::{Content, Dialect, Error, ErrorKind, Media, Message, Part, Role, ToolResult};

const NO_RESULT: &str = "The call was interrupted and has no result.";
const NO_VISION: &str = "(An image was left out, because this model cannot see images.)";
const SEE_MEDIA: &str = "(see the attached media)";
/// About what a dialect writes around one part.
const PART_OVERHEAD: usize = 160;

/// Starts with `User`, never has two `Assistant`s in a row, and does not end on one, unless that one is paused.
/// An `Assistant` with calls is followed by `Results`, with one answer for each call, in order.
/// No turn is empty, and all text is escaped for JSON.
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
    pub(super) arguments: &'a str,
    pub(super) escaped_arguments: &'a str,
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

/// The turns to send, and about how many bytes they take.
pub(super) fn mend<'a>(
    target: &'a Target,
    messages: &'a [Message],
) -> Result<(Vec<Turn<'a>>, usize), Error> {
    let mut mender = Mender {
        target,
        turns: Vec::with_capacity(messages.len() + 1),
        ids: CallIds::new(target, messages.len() / 2),
        media: MediaCheck::new(target),
        results: None,
        bytes: 0,
    };
    for message in messages {
        match message.role() {
            Role::Assistant => mender.assistant(message),
            Role::User => mender.user(message)?,
        }
        for (part, literal) in message.encoded() {
            mender.bytes += literal.escaped.len() + PART_OVERHEAD;
            mender.bytes += part.sealed().map_or(0, |sealed| sealed.size());
            if let Part::ToolResult(result) = part {
                mender.result(result, literal)?;
            }
        }
    }
    mender.prompt();
    Ok((mender.turns, mender.bytes))
}

/// The turns that should end in a cache marker: the last one, to write the cache, and the one that was last in
/// the previous request, to read it however many blocks have been added since.
pub(super) fn cache_points(turns: &[Turn<'_>]) -> [Option<usize>; 2] {
    let reply = turns.iter().rposition(|turn| matches!(turn, Turn::Assistant(_)));
    [turns.len().checked_sub(1), reply.and_then(|at| at.checked_sub(1))]
}

struct Mender<'a> {
    target: &'a Target,
    turns: Vec<Turn<'a>>,
    ids: CallIds<'a>,
    media: MediaCheck<'a>,
    /// Where the answers to the latest reply are in `turns`, and which of them to try first.
    results: Option<(usize, usize)>,
    bytes: usize,
}

impl<'a> Mender<'a> {
    fn assistant(&mut self, message: &'a Message) {
        let mut outputs = Vec::with_capacity(message.parts().len());
        let mut answers = Vec::new();
        for (part, literal) in message.encoded() {
            let seal = part.sealed().and_then(|sealed| sealed.replay(&self.target.origin));
            let text = literal.escaped.as_str();
            match (part, seal) {
                (Part::Text { text: plain, .. }, _) => {
                    // Gemini may sign a part that has no text.
                    let signed = seal.is_some() && self.target.dialect == Dialect::Gemini;
                    if signed || !plain.trim().is_empty() {
                        outputs.push(Output::Text { text, seal });
                    }
                }
                (Part::Thinking { .. }, Some(seal)) => {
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
                    let arguments = literal.stand_in.as_deref().unwrap_or(&call.arguments);
                    let call = Call { id, name, arguments, escaped_arguments: text, seal };
                    outputs.push(Output::Call(call));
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
            None => "(empty message)",
            // Anthropic pauses among its server-side blocks, and resumes from the reply itself.
            Some(Turn::Assistant(outputs))
                if self.target.dialect == Dialect::Anthropic
                    && outputs.iter().any(|output| matches!(output, Output::Sealed(_))) =>
            {
                return;
            }
            Some(Turn::Assistant(_)) => "Continue.",
            Some(Turn::User(_) | Turn::Results(_)) => return,
        };
        self.turns.push(Turn::User(vec![Input::Text(text.into())]));
    }

    fn user(&mut self, message: &'a Message) -> Result<(), Error> {
        let mut inputs = Vec::new();
        for (part, literal) in message.encoded() {
            match part {
                Part::Text { text, .. } if !text.trim().is_empty() => {
                    inputs.push(Input::Text(literal.escaped.as_str().into()));
                }
                Part::Media(media) => inputs.push(self.attach(media, literal)?),
                _ => {}
            }
        }
        if !inputs.is_empty() {
            self.turns.push(Turn::User(inputs));
        }
        Ok(())
    }

    fn attach(&mut self, media: &'a Media, literal: &Literal) -> Result<Input<'a>, Error> {
        if !self.media.admit(media, literal.corrupt)? {
            return Ok(Input::Text(NO_VISION.into()));
        }
        self.bytes += media.base64().len();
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
    fn result(&mut self, result: &'a ToolResult, literal: &'a Literal) -> Result<(), Error> {
        if self.awaiting(&result.call_id).is_none() {
            return Ok(());
        }
        let (mut text, mut mixed) = (Cow::from(&literal.escaped), Vec::new());
        if result.content.iter().any(|piece| matches!(piece, Content::Media(_))) {
            for piece in &result.content {
                match piece {
                    Content::Text { text } if text.trim().is_empty() => {}
                    Content::Text { text } => mixed.push(Input::Text(escape(text).into())),
                    Content::Media(media) => mixed.push(match self.attach(media, literal) {
                        // The caller did not choose what a tool returned, and could never take it back.
                        Err(misfit) if misfit.kind == ErrorKind::InvalidRequest => Input::Text(
                            escape(&format!("(Media was left out: {}.)", misfit.message)).into(),
                        ),
                        attached => attached?,
                    }),
                }
            }
            let texts = mixed.iter().filter_map(|input| match input {
                Input::Text(text) => Some(&**text),
                Input::Media(_) => None,
            });
            let joined = texts.collect::<Vec<_>>().join("\\n");
            text = if joined.is_empty() { SEE_MEDIA.into() } else { joined.into() };
        }
        if let Some(answer) = self.awaiting(&result.call_id) {
            (answer.text, answer.mixed) = (text, mixed);
            (answer.is_error, answer.awaits) = (result.is_error, None);
        }
        Ok(())
    }
}
