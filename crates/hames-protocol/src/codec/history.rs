//! Makes any history acceptable to the target. Each turn depends only on what precedes it and on its own
//! results, so a history that grows encodes to a request that grows.

use std::{borrow::Cow, collections::HashSet};

use super::{
    Target, checked,
    ids::{CallIds, legal_name},
    json::Json,
    media::{self, ImageTally, MediaCheck},
    provider_block::{Half, half},
    turn::{Answer, Call, Input, Output, Turn},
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
/// What the assistant says between tool results and a user message, where a server needs something there.
pub(super) const BRIDGE: &str = "Noted.";
const MADE_MEDIA: &str = "(I made an image or a file here.)";
const SEE_MEDIA: &str = "(see the attached media)";

/// What later turns depend on of those before them.
#[derive(Clone, Default)]
pub(super) struct Past {
    last: Option<Side>,
    ids: HashSet<String>,
    pub(super) images: ImageTally,
}

/// Which kind of turn a settled history ends with.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    User,
    Results,
}

pub(super) struct Normalised<'a> {
    pub(super) turns: Vec<Turn<'a>>,
    /// No later message can change these turns, so [`normalise`] can go on after them.
    pub(super) is_settled: bool,
    /// The first turn belongs to the last one of the past, so the whole history must be normalised again.
    pub(super) changes_past: bool,
}

/// The turns to send for `messages`, which follow settled turns that left `past`.
pub(super) fn normalise<'a>(
    target: &'a Target,
    messages: &'a [Message],
    past: &mut Past,
) -> Result<Normalised<'a>, Error> {
    let mut normaliser = Normaliser {
        target,
        turns: Vec::with_capacity(messages.len() + 1),
        before: past.last,
        ids: CallIds::new(target, &mut past.ids),
        media: MediaCheck::new(target, &mut past.images),
        results: None,
        provider_calls: Vec::new(),
    };
    let answered = messages.iter().rposition(|message| message.role() == Role::Assistant);
    for (at, message) in messages.iter().enumerate() {
        match message.role() {
            Role::Assistant => normaliser.assistant(message),
            Role::User => normaliser.user(message, Some(at) > answered)?,
        }
        message.tool_results().try_for_each(|result| normaliser.result(result))?;
    }
    let is_settled = normaliser.is_settled();
    normaliser.prompt();
    let turns = normaliser.turns;
    let changes_past = target.quirks.merge_user_messages
        && matches!((past.last, turns.first()), (Some(Side::User), Some(Turn::User(_))));
    past.last = turns.last().map(side).or(past.last);
    Ok(Normalised { turns, is_settled, changes_past })
}

fn side(turn: &Turn<'_>) -> Side {
    if matches!(turn, Turn::Results(_)) { Side::Results } else { Side::User }
}

struct Normaliser<'a, 'p> {
    target: &'a Target,
    turns: Vec<Turn<'a>>,
    /// The turn that came before `turns`.
    before: Option<Side>,
    ids: CallIds<'p>,
    media: MediaCheck<'p>,
    /// Where the answers to the latest reply are in `turns`, and which of them to try first.
    results: Option<(usize, usize)>,
    /// The calls that the provider began to run and has given no result for: each id and its block.
    provider_calls: Vec<(String, &'a str)>,
}

impl<'a> Normaliser<'a, '_> {
    /// Whether the turns end on the user's side, with no result still to come.
    fn is_settled(&self) -> bool {
        let awaits = matches!(self.results.and_then(|(at, _)| self.turns.get(at)),
            Some(Turn::Results(answers)) if answers.iter().any(|answer| answer.awaits.is_some()));
        let is_prompted = |turn: &Turn<'_>| !matches!(turn, Turn::Assistant(_));
        !awaits
            && self.provider_calls.is_empty()
            && self.turns.last().map_or(self.before.is_some(), is_prompted)
    }

    fn assistant(&mut self, message: &'a Message) {
        let mut outputs = Vec::with_capacity(message.parts().len());
        let mut answers = Vec::new();
        let origin = &self.target.origin;
        let is_foreign = message
            .parts()
            .iter()
            .all(|part| part.sealed().and_then(|it| it.open(origin)).is_none());
        if is_foreign {
            // Whoever wrote this reply did not go on with the provider's calls.
            self.abandon_provider_calls();
        }
        for part in message.parts() {
            let seal = part.sealed().and_then(|sealed| sealed.open(origin));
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
                (Part::Sealed(_), Some(block)) if self.pair(block) => {
                    outputs.push(Output::Sealed(block))
                }
                // Its maker gets it back within a sealed block. No dialect takes media from another model.
                (Part::Media(_), _) if is_foreign => {
                    outputs.push(Output::Text { text: MADE_MEDIA, seal: None })
                }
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
        // Only Anthropic gives a call's result in a later reply.
        if self.target.dialect != Dialect::Anthropic {
            remove_calls(&mut outputs, &std::mem::take(&mut self.provider_calls));
        }
        if !trim(&mut outputs, self.target.dialect) {
            return;
        }
        self.prompt();
        self.turns.push(Turn::Assistant(outputs));
        self.results = (!answers.is_empty()).then(|| {
            self.turns.push(Turn::Results(answers));
            (self.turns.len() - 1, 0)
        });
    }

    /// Matches a provider's block with its other half. False for a result whose call is not being sent.
    fn pair(&mut self, block: &'a str) -> bool {
        match half(self.target.dialect, block) {
            Some(Half::Call(id)) => self.provider_calls.push((id, block)),
            Some(Half::Result(id)) => {
                let call = self.provider_calls.iter().rposition(|(open, _)| *open == id);
                return call.map(|at| self.provider_calls.remove(at)).is_some();
            }
            None => {}
        }
        true
    }

    /// Leaves out the provider's calls that have no result, since the conversation has moved on without one.
    fn abandon_provider_calls(&mut self) {
        let calls = std::mem::take(&mut self.provider_calls);
        let mut left = calls.len();
        for at in (0..self.turns.len()).rev() {
            if left == 0 {
                break;
            }
            let Turn::Assistant(outputs) = &mut self.turns[at] else { continue };
            left = left.saturating_sub(outputs.iter().filter(|it| is_among(it, &calls)).count());
            remove_calls(outputs, &calls);
            for output in outputs.iter_mut() {
                // A call's seal names the provider's call that made it.
                if let Output::Call(call) = output {
                    call.seal = None;
                }
            }
            if !trim(outputs, self.target.dialect) {
                self.turns.remove(at);
                self.results.iter_mut().for_each(|(turn, _)| *turn -= usize::from(*turn > at));
            }
        }
    }

    /// Adds a user turn where a reply would otherwise answer nothing.
    fn prompt(&mut self) {
        let text = match self.turns.last() {
            None if self.before.is_none() => "(empty message)",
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

    fn user(&mut self, message: &'a Message, is_new: bool) -> Result<(), Error> {
        let mut inputs = Vec::new();
        for part in message.parts() {
            match part {
                Part::Text { text, .. } if !text.trim().is_empty() => {
                    inputs.push(Input::Text(text.into()));
                }
                // What another model has answered can no longer be taken back, so it must not fail the request.
                Part::Media(media) => inputs.push(
                    self.attach(media, true)
                        .or_else(|misfit| if is_new { Err(misfit) } else { as_note(misfit) })?,
                ),
                _ => {}
            }
        }
        if inputs.is_empty() {
            return Ok(());
        }
        self.abandon_provider_calls();
        let quirks = &self.target.quirks;
        let before = self.turns.last().map(side).or(self.before);
        match self.turns.last_mut() {
            Some(Turn::User(earlier)) if quirks.merge_user_messages => earlier.append(&mut inputs),
            _ => {
                if before == Some(Side::Results) && quirks.bridge_after_results {
                    self.turns
                        .push(Turn::Assistant(vec![Output::Text { text: BRIDGE, seal: None }]));
                }
                self.turns.push(Turn::User(inputs));
            }
        }
        Ok(())
    }

    fn attach(&mut self, media: &'a Media, in_prompt: bool) -> Result<Input<'a>, Error> {
        if let Some(text) = media::as_text(media) {
            return Ok(Input::Text(text.into()));
        }
        if !self.media.admit(media, in_prompt)? {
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
                // The caller did not choose what a tool returned, and could never take it back.
                Content::Media(media) => mixed.push(self.attach(media, false).or_else(as_note)?),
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

/// A note in place of media that the target does not take. Too much media stays an error.
fn as_note<'a>(misfit: Error) -> Result<Input<'a>, Error> {
    if misfit.kind != ErrorKind::InvalidRequest {
        return Err(misfit);
    }
    Ok(Input::Text(format!("(Media was left out: {}.)", misfit.message).into()))
}

/// Removes reasoning that led to nothing, which is refused. False if nothing that can be sent is left.
fn trim(outputs: &mut Vec<Output<'_>>, dialect: Dialect) -> bool {
    while let Some(Output::Thinking { .. }) = outputs.last() {
        outputs.pop();
    }
    outputs.iter().any(|output| match output {
        Output::Text { text, .. } => !text.is_empty(),
        Output::Call(_) => true,
        Output::Sealed(_) => dialect != Dialect::OpenAiChat,
        Output::Thinking { .. } => false,
    })
}

fn is_among(output: &Output<'_>, calls: &[(String, &str)]) -> bool {
    matches!(output, Output::Sealed(block) if calls.iter().any(|(_, call)| std::ptr::eq(*call, *block)))
}

/// Removes each of the provider's `calls`, with the reasoning that led to it.
fn remove_calls(outputs: &mut Vec<Output<'_>>, calls: &[(String, &str)]) {
    for output in std::mem::take(outputs) {
        if is_among(&output, calls) {
            while outputs.pop_if(|last| matches!(last, Output::Thinking { .. })).is_some() {}
        } else {
            outputs.push(output);
        }
    }
}

/// Providers refuse to take back arguments that are not a JSON object.
fn as_object(arguments: &str) -> Cow<'_, str> {
    match arguments.trim() {
        _ if checked::is_object(arguments) => arguments.into(),
        "" | "null" => "{}".into(),
        _ => Json::text(|json| json.field("invalid_arguments", arguments)).into(),
    }
}
