use std::collections::{BTreeMap, HashSet, VecDeque};

use serde::de::IgnoredAny;

use crate::{
    error::{Error, ErrorKind},
    event::Event,
    info::ModelInfo,
    limits,
    media::Media,
    message::{ToolCall, ToolResult},
    provider_parts::{Citation, ProviderCall, ProviderResult},
    sealed::{RefusedSeals, Sealed},
    stop::{Attempt, Details, Stop, StopReason},
    usage::Usage,
};

/// What a part counts for against [`limits::REPLY_BYTES`] before it has any content.
const PART_BYTES: usize = 256;

/// The only way to put an [`Event`] in a stream. Whatever is called, in whatever order, the result is well formed.
///
/// What cannot be made well formed, such as a delta for a part that has ended, fails the reply with a protocol error.
/// Everything after the stop is ignored.
#[derive(Debug, Default)]
pub struct Emitter {
    queue: VecDeque<Event>,
    attempt: Progress,
    /// The model that is making the attempt, if it has been named.
    model: Option<ModelInfo>,
    earlier: Vec<Attempt>,
    /// How many of the last in `earlier` came from forwarded restarts. The forwarded stop knows more about them.
    forwarded: usize,
    refused_seals: RefusedSeals,
    /// The latest event, if it was a `Usage`. The queue may have been emptied since.
    tail: Option<Usage>,
    stopped: bool,
}

/// The attempt under way.
#[derive(Debug, Default)]
struct Progress {
    parts: usize,
    bytes: usize,
    output_bytes: u64,
    text_bytes: usize,
    has_media: bool,
    details: Details,
    /// It follows a failure, and has not been sent yet.
    unsent: bool,
    open: BTreeMap<usize, Open>,
    /// The part that [`Emitter::text`] or [`Emitter::thinking`] is writing to.
    running: Option<usize>,
    /// Calls that ended on broken JSON. Only the stop reason tells a malformed call from a cut one.
    doubtful: Vec<(usize, ToolCall)>,
    ids: HashSet<String>,
    unanswered: HashSet<String>,
    usage: Option<Usage>,
}

#[derive(Debug)]
enum Open {
    Text,
    Thinking,
    Call { id: String, name: String, arguments: String },
}

impl Emitter {
    /// Appends text, starting a part unless the last thing written was text too.
    pub fn text(&mut self, text: impl Into<String>) {
        self.run(Open::Text, text.into());
    }

    /// Appends reasoning, starting a part unless the last thing written was reasoning too.
    pub fn thinking(&mut self, text: impl Into<String>) {
        self.run(Open::Thinking, text.into());
    }

    /// Emits a whole call.
    pub fn call(&mut self, call: ToolCall) {
        let index = self.start_call(call.id, call.name);
        self.delta(index, &*call.arguments);
        self.end(index, call.sealed);
    }

    /// Starts a text part and returns its index.
    pub fn start_text(&mut self) -> usize {
        self.start(Open::Text)
    }

    /// Starts a reasoning part and returns its index.
    pub fn start_thinking(&mut self) -> usize {
        self.start(Open::Thinking)
    }

    /// Starts a call and returns its index. An id that is empty or already used in this reply is replaced.
    pub fn start_call(&mut self, id: impl Into<String>, name: impl Into<String>) -> usize {
        let mut id = id.into();
        let mut number = self.attempt.parts;
        while id.is_empty() || !self.attempt.ids.insert(id.clone()) {
            id = format!("call_{number}");
            number += 1;
        }
        let name = name.into();
        self.charge(id.len() + name.len());
        self.start(Open::Call { id, name, arguments: String::new() })
    }

    /// Appends text, reasoning or arguments to an open part.
    pub fn delta(&mut self, index: usize, text: impl Into<String>) {
        let text = text.into();
        if text.is_empty() || !self.charge(text.len()) {
            return;
        }
        let length = text.len() as u64;
        let event = match self.attempt.open.get_mut(&index) {
            Some(Open::Text) => {
                self.attempt.text_bytes += text.len();
                Event::TextDelta { index, text }
            }
            Some(Open::Thinking) => Event::ThinkingDelta { index, text },
            Some(Open::Call { arguments, .. }) => {
                arguments.push_str(&text);
                Event::ToolCallDelta { index, arguments: text }
            }
            None => {
                return self
                    .fail(Error::new(ErrorKind::Protocol, format!("part {index} is not open")));
            }
        };
        self.attempt.output_bytes += length;
        self.push(event);
    }

    /// Ends a part, if it is open. A call whose arguments are not whole JSON ends only if the reply finishes.
    pub fn end(&mut self, index: usize, sealed: Option<Sealed>) {
        if let Some(sealed) = &sealed {
            self.charge(sealed.size());
        }
        match self.attempt.open.remove(&index) {
            Some(Open::Text) => self.push(Event::TextEnd { index, sealed }),
            Some(Open::Thinking) => self.push(Event::ThinkingEnd { index, sealed }),
            Some(Open::Call { id, name, arguments }) => {
                let call = ToolCall { id, name, arguments: arguments.into(), sealed };
                if serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok() {
                    self.end_call(index, call);
                } else {
                    self.attempt.doubtful.push((index, call));
                }
            }
            None => {}
        }
    }

    /// Emits a part that only the provider understands.
    pub fn sealed(&mut self, sealed: Sealed) {
        let bytes = sealed.size();
        self.whole_part(bytes, |index| Event::Sealed { index, sealed });
    }

    /// Emits a source for the text.
    pub fn citation(&mut self, citation: Citation) {
        let texts = [&citation.url, &citation.title, &citation.quote];
        let bytes = texts.into_iter().flatten().map(String::len).sum();
        self.whole_part(bytes, |index| Event::Citation { index, citation: citation.into() });
    }

    /// Emits a call that the provider runs itself.
    pub fn provider_call(&mut self, call: ProviderCall) {
        let bytes = call.id.len() + call.name.len() + call.arguments.len();
        self.whole_part(bytes, |index| Event::ProviderCall { index, call: call.into() });
    }

    /// Emits what such a call gave.
    pub fn provider_result(&mut self, result: ProviderResult) {
        let bytes = result.call_id.len() + result.text.len();
        self.whole_part(bytes, |index| Event::ProviderResult { index, result: result.into() });
    }

    /// Emits an image or a file that the model made. A price has no rate for one, so the attempt's cost is then unknown.
    pub fn media(&mut self, media: Media) {
        self.attempt.has_media = true;
        let bytes = media.base64().len();
        self.whole_part(bytes, |index| Event::Media { index, media: media.into() });
    }

    /// What the stop is to say about this attempt.
    pub fn details(&mut self) -> &mut Details {
        &mut self.attempt.details
    }

    /// The length of the attempt's text so far, from which a [`Citation::range`] is counted.
    pub fn text_len(&self) -> usize {
        self.attempt.text_bytes
    }

    /// Answers a complete call of this reply, which the client then does not run.
    pub fn tool_result(&mut self, result: ToolResult) {
        if self.attempt.unanswered.remove(&result.call_id) {
            self.push(Event::ToolResult(Box::new(result)));
        } else {
            self.fail(Error::new(
                ErrorKind::Protocol,
                format!("no call `{}` awaits a result", result.call_id),
            ));
        }
    }

    /// Reports the attempt's running totals, which replace any reported before.
    pub fn usage(&mut self, usage: Usage) {
        if self.attempt.usage.replace(usage) != Some(usage) {
            self.push(Event::Usage(usage));
        }
    }

    /// Abandons the attempt and begins another. Its usage is still billed.
    pub fn restart(&mut self, error: Error) {
        let usage = Usage { unknown: true, ..self.attempt.usage.unwrap_or_default() };
        self.earlier.push(self.summary(usage, true));
        self.forwarded = 0;
        self.attempt = Progress::default();
        self.push(Event::Restart { error: Box::new(error) });
    }

    /// Ends the reply. `EndTurn` and `ToolUse` are interchangeable here: the calls decide which it is.
    pub fn stop(&mut self, reason: StopReason) {
        let error = (reason == StopReason::Error)
            .then(|| Error::new(ErrorKind::Server, "the reply failed"));
        self.finish(reason, error);
    }

    /// Ends the reply with an error.
    pub fn fail(&mut self, error: Error) {
        self.finish(StopReason::Error, Some(error));
    }

    /// Re-emits an event of another stream, for an adapter that wraps an adapter. Indexes must not have gaps.
    pub fn forward(&mut self, event: Event) {
        match event {
            Event::TextStart { .. } => _ = self.start_text(),
            Event::ThinkingStart { .. } => _ = self.start_thinking(),
            Event::ToolCallStart { id, name, .. } => _ = self.start_call(id, name),
            Event::TextDelta { index, text }
            | Event::ThinkingDelta { index, text }
            | Event::ToolCallDelta { index, arguments: text } => self.delta(index, text),
            Event::TextEnd { index, sealed } | Event::ThinkingEnd { index, sealed } => {
                self.end(index, sealed)
            }
            Event::ToolCallEnd { index, call } => {
                if let Some(Open::Call { id, .. }) = self.attempt.open.get_mut(&index) {
                    let id = std::mem::take(id);
                    self.attempt.open.remove(&index);
                    self.end_call(index, ToolCall { id, ..*call });
                }
            }
            Event::Sealed { sealed, .. } => self.sealed(sealed),
            Event::Citation { citation, .. } => self.citation(*citation),
            Event::ProviderCall { call, .. } => self.provider_call(*call),
            Event::ProviderResult { result, .. } => self.provider_result(*result),
            Event::Media { media, .. } => self.media(*media),
            Event::ToolResult(result) => self.tool_result(*result),
            Event::Usage(usage) => self.usage(usage),
            event @ Event::Retrying { .. } => self.push(event),
            Event::Restart { error } => {
                let forwarded = self.forwarded + 1;
                self.restart(*error);
                self.forwarded = forwarded;
            }
            Event::Stop(mut stop) => {
                if let Some(last) = stop.attempts.pop() {
                    self.earlier.truncate(self.earlier.len() - std::mem::take(&mut self.forwarded));
                    self.earlier.extend(stop.attempts.drain(..).map(|attempt| Attempt {
                        model: attempt.model.or_else(|| self.model.clone()),
                        ..attempt
                    }));
                    self.model = last.model.or(self.model.take());
                    self.attempt.unsent = last.failed;
                    self.attempt.details = Details {
                        response_id: stop.response_id,
                        model: stop.model,
                        refusal: stop.refusal,
                        prompt_tokens: Some(stop.prompt_tokens.unwrap_or(0)),
                        searches: last.searches,
                        stated_cost: last.stated_cost,
                    };
                }
                self.refuse_seals(stop.refused_seals);
                self.finish(stop.reason, stop.error);
            }
        }
    }

    /// Reports that the provider refused sealed data, which the request is now sent without.
    pub fn refuse_seals(&mut self, refused: RefusedSeals) {
        self.refused_seals.merge(refused);
    }

    pub(crate) fn refused_seals(&self) -> &RefusedSeals {
        &self.refused_seals
    }

    /// Says which model makes the attempts, unless that is known already.
    pub(crate) fn name_model(&mut self, model: impl FnOnce() -> ModelInfo) {
        self.model.get_or_insert_with(model);
    }

    /// Whether the reply has ended.
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped
    }

    pub(crate) fn pop(&mut self) -> Option<Event> {
        self.queue.pop_front()
    }

    /// Counts bytes that the reply holds in memory. Past the limit it fails the reply and returns `false`.
    pub(crate) fn charge(&mut self, bytes: usize) -> bool {
        self.attempt.bytes = self.attempt.bytes.saturating_add(bytes);
        let fits = self.attempt.bytes <= limits::REPLY_BYTES;
        if !fits {
            self.fail(limits::exceeded("the reply", limits::REPLY_BYTES));
        }
        fits
    }

    /// The error that ended the reply, while its `Stop` has not been taken.
    pub(crate) fn failure(&self) -> Option<&Error> {
        match self.queue.back()? {
            Event::Stop(stop) => stop.error.as_ref(),
            _ => None,
        }
    }

    /// Whether the attempt has begun any part.
    pub(crate) fn has_output(&self) -> bool {
        self.attempt.parts > 0
    }

    /// Takes back a [failure](Self::failure), so that another attempt can follow in the same stream.
    pub(crate) fn reopen(&mut self) {
        let Some(error) = self.failure().cloned() else { return };
        self.queue.pop_back();
        self.stopped = false;
        let reported = self.attempt.usage.is_some();
        if !reported {
            self.queue.pop_back();
        }
        let seen = reported || self.has_output();
        self.restart(error);
        self.attempt.unsent = true;
        if !seen {
            self.queue.pop_back();
        }
    }

    /// Carries on where the emitter of another stream stands.
    pub(crate) fn adopt(&mut self, other: Self) {
        self.queue.extend(other.queue);
        self.attempt = other.attempt;
        self.model = other.model;
        self.earlier.extend(other.earlier);
        self.refused_seals.merge(other.refused_seals);
        (self.tail, self.stopped) = (other.tail, other.stopped);
    }

    /// How much the attempt holds so far.
    #[cfg(feature = "http")]
    pub(crate) fn size(&self) -> usize {
        self.attempt.bytes
    }

    /// The arguments that an open call has so far.
    #[cfg(feature = "http")]
    pub(crate) fn arguments(&mut self, index: usize) -> Option<&mut String> {
        match self.attempt.open.get_mut(&index)? {
            Open::Call { arguments, .. } => Some(arguments),
            Open::Text | Open::Thinking => None,
        }
    }

    /// Adds to the name of an open call. Only its end shows the whole name.
    #[cfg(feature = "http")]
    pub(crate) fn extend_name(&mut self, index: usize, more: &str) {
        self.charge(more.len());
        if let Some(Open::Call { name, .. }) = self.attempt.open.get_mut(&index) {
            name.push_str(more);
        }
    }

    /// Leaves a call unfinished for good, however whole its arguments look.
    #[cfg(feature = "http")]
    pub(crate) fn cut(&mut self, index: usize) {
        if self.arguments(index).is_some() {
            self.attempt.open.remove(&index);
        }
    }

    fn summary(&self, usage: Usage, failed: bool) -> Attempt {
        let Progress { output_bytes, unsent, .. } = self.attempt;
        let Details { prompt_tokens, searches, stated_cost, .. } = self.attempt.details;
        let prompt_tokens = prompt_tokens.or(Some(usage.input_tokens)).filter(|&tokens| tokens > 0);
        let (mut model, failed) = (self.model.clone(), failed || unsent);
        if let Some(model) = model.as_mut().filter(|_| self.attempt.has_media) {
            model.capabilities.price = None;
        }
        Attempt { model, usage, output_bytes, failed, prompt_tokens, searches, stated_cost }
    }

    fn whole_part(&mut self, bytes: usize, event: impl FnOnce(usize) -> Event) {
        self.charge(bytes);
        let index = self.next_index();
        self.push(event(index));
    }

    fn push(&mut self, event: Event) {
        if !self.stopped {
            self.tail = if let Event::Usage(usage) = &event { Some(*usage) } else { None };
            self.queue.push_back(event);
        }
    }

    fn run(&mut self, kind: Open, text: String) {
        if text.is_empty() {
            return;
        }
        let mut same_kind = |index| {
            let open = self.attempt.open.get_mut(&index);
            open.is_some_and(|open| std::mem::discriminant(open) == std::mem::discriminant(&kind))
        };
        let index = match self.attempt.running {
            Some(index) if same_kind(index) => index,
            _ => self.start(kind),
        };
        self.attempt.running = Some(index);
        self.delta(index, text);
    }

    fn next_index(&mut self) -> usize {
        if let Some(index) = self.attempt.running.take() {
            self.end(index, None);
        }
        self.charge(PART_BYTES);
        self.attempt.parts += 1;
        self.attempt.parts - 1
    }

    fn start(&mut self, open: Open) -> usize {
        let index = self.next_index();
        self.push(match &open {
            Open::Text => Event::TextStart { index },
            Open::Thinking => Event::ThinkingStart { index },
            Open::Call { id, name, .. } => {
                Event::ToolCallStart { index, id: id.clone(), name: name.clone() }
            }
        });
        self.attempt.open.insert(index, open);
        index
    }

    fn end_call(&mut self, index: usize, mut call: ToolCall) {
        if matches!(call.arguments.trim(), "" | "null") {
            call.arguments = "{}".into();
        }
        self.attempt.unanswered.insert(call.id.clone());
        self.push(Event::ToolCallEnd { index, call: Box::new(call) });
    }

    fn finish(&mut self, mut reason: StopReason, error: Option<Error>) {
        if self.stopped {
            return;
        }
        let whole = matches!(reason, StopReason::EndTurn | StopReason::ToolUse);
        let broken = matches!(reason, StopReason::Aborted | StopReason::Error);
        if broken {
            self.attempt.open.retain(|_, open| !matches!(open, Open::Call { .. }));
        }
        while let Some(&index) = self.attempt.open.keys().next() {
            self.end(index, None);
        }
        if whole {
            for (index, call) in std::mem::take(&mut self.attempt.doubtful) {
                self.end_call(index, call);
            }
            reason = if self.attempt.unanswered.is_empty() {
                StopReason::EndTurn
            } else {
                StopReason::ToolUse
            };
        }

        let mut last = self.attempt.usage.unwrap_or(Usage::UNKNOWN);
        last.unknown |= broken;
        if self.tail != Some(last) {
            self.push(Event::Usage(last));
        }
        let error = error.filter(|_| reason == StopReason::Error);
        let mut attempts = self.earlier.clone();
        let last = self.summary(last, error.is_some());
        let prompt_tokens = last.prompt_tokens;
        attempts.push(last);
        let Details { response_id, model, refusal, .. } = self.attempt.details.clone();
        self.push(Event::Stop(Box::new(Stop {
            reason,
            usage: attempts.iter().fold(Usage::default(), |sum, attempt| sum + attempt.usage),
            prompt_tokens,
            error,
            response_id,
            model,
            refusal: refusal.filter(|words| reason == StopReason::Refusal && !words.is_empty()),
            attempts,
            refused_seals: self.refused_seals.clone(),
        })));
        self.stopped = true;
    }
}
