use serde_json::{Value, value::RawValue};

use super::{
    ELSEWHERE, REASONING, REASONING_CONTENT, THINK_TAGS, THINKING_PART,
    calls::Calls,
    details::Details,
    extras::Extras,
    think::ThinkTags,
    wire::{CallDelta, Chunk, Content, Delta, Function, Identity},
};
use crate::{
    codec::{
        Decoder, Fault, Flow, classify,
        decoder::{failed, identify, loosely, report},
        text::{Prose, Text, Voice, some},
        tolerant,
    },
    emitter::Emitter,
    error::{Error, ErrorKind},
    sealed::{Origin, Sealed},
    stop::StopReason,
};

pub(in crate::codec) struct Reader {
    origin: Origin,
    prose: Prose,
    calls: Calls,
    details: Details,
    extras: Extras,
    tags: ThinkTags,
    refusal: Text,
    streamed: bool,
    /// `[DONE]` or a whole message came, so the reply is complete even without a finish reason.
    closed: bool,
    /// Usage came after the last piece of a call, which is all that Snowflake says of a call's end.
    counted: bool,
    /// The reply went on after a finish reason, so the next one may not be the last either.
    resumed: bool,
    ending: Option<Result<StopReason, Error>>,
}

impl Reader {
    pub(in crate::codec) fn new(origin: Origin) -> Self {
        Self {
            origin,
            prose: Prose::default(),
            calls: Calls::default(),
            details: Details::default(),
            extras: Extras::default(),
            tags: ThinkTags::default(),
            refusal: Text::default(),
            streamed: false,
            closed: false,
            counted: false,
            resumed: false,
            ending: None,
        }
    }

    fn delta(&mut self, delta: Delta<'_>, whole: bool, out: &mut Emitter) -> Result<(), Fault> {
        // Servers that send the same reasoning in several fields are heard once.
        let mut reasoning = some(delta.reasoning_content)
            .map(|text| (REASONING_CONTENT, text))
            .or_else(|| Some((REASONING, thought(delta.reasoning?)?)));
        let others =
            [delta.reasoning_text, delta.thinking, delta.thinking_content, delta.thinking_blocks];
        reasoning = reasoning
            .or_else(|| Some((ELSEWHERE, others.into_iter().flatten().find_map(thought)?)));
        let only_in_details = reasoning.is_none();
        for piece in delta.reasoning_details.into_iter().flatten() {
            let text = self.details.push(piece, out)?;
            if only_in_details {
                reasoning.get_or_insert((REASONING, Text::default())).1.append(&text);
            }
        }
        if let Some((field, text)) = reasoning {
            self.say(Some(field), text, out);
        }
        if let Some(content) = delta.content {
            self.content(None, content, out);
        }
        if let Some(refusal) = some(delta.refusal) {
            self.refusal.append(&refusal);
            self.say(None, refusal, out);
        }
        delta.annotations.inspect(|annotations| self.extras.annotate(annotations, out));
        delta.executed_tools.inspect(|tools| self.extras.executed(tools, out));
        delta.images.inspect(|images| Extras::images(images, out));
        let legacy = delta
            .function_call
            .map(|function| CallDelta { function: Some(*function), ..CallDelta::default() });
        let calls = delta.tool_calls.filter(|calls| !calls.is_empty());
        for call in calls.or_else(|| legacy.map(|call| vec![call])).into_iter().flatten() {
            if call.function.as_ref().is_some_and(Function::is_named) {
                self.end_prose(out);
            }
            if self.calls.push(call, whole, out) {
                self.counted = false;
                self.resume();
            }
        }
        Ok(())
    }

    /// A plain stop does not vouch for what comes after it.
    fn resume(&mut self) {
        if matches!(self.ending, Some(Ok(StopReason::EndTurn))) {
            (self.ending, self.resumed) = (None, true);
        }
    }

    fn content(&mut self, field: Option<&'static str>, content: Content, out: &mut Emitter) {
        match content {
            Content::Text(text) => self.say(field, text, out),
            Content::Parts(parts) => {
                for part in parts {
                    let is_reasoning = part.r#type.as_deref() == Some("reasoning");
                    if let Some(thinking) = part.thinking {
                        self.content(
                            Some(if is_reasoning { ELSEWHERE } else { THINKING_PART }),
                            thinking,
                            out,
                        );
                    }
                    self.say(
                        field.or(is_reasoning.then_some(ELSEWHERE)),
                        part.text.unwrap_or_default(),
                        out,
                    );
                }
            }
        }
    }

    /// Writes reasoning that came in `field`, or else content.
    fn say(&mut self, field: Option<&'static str>, text: Text, out: &mut Emitter) {
        if text.is_empty() {
            return;
        }
        self.resume();
        let Self { tags, prose, origin, .. } = self;
        match field {
            Some(field) => {
                prose.push(Voice::Thinking, text, || Some(Sealed::new(origin, field)), out)
            }
            None => tags.push(text, |voice, text| write_content(prose, origin, voice, text, out)),
        }
    }

    fn end_prose(&mut self, out: &mut Emitter) {
        let (voice, held) = self.tags.flush();
        write_content(&mut self.prose, &self.origin, voice, held, out);
        self.prose.end(out);
    }
}

fn write_content(prose: &mut Prose, origin: &Origin, voice: Voice, text: Text, out: &mut Emitter) {
    if !text.is_empty() {
        prose.push(
            voice,
            text,
            || (voice == Voice::Thinking).then(|| Sealed::new(origin, THINK_TAGS)),
            out,
        );
    }
}

/// The reasoning in a field that is text, an object that holds text, or a list of those.
fn thought(field: &RawValue) -> Option<Text> {
    fn inner(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => items.iter().map(inner).collect(),
            Value::Object(_) => {
                ["text", "thinking", "content"].map(|key| inner(&value[key])).concat()
            }
            _ => String::new(),
        }
    }
    some(
        serde_json::from_str(field.get())
            .ok()
            .or_else(|| Some(inner(&loosely(Some(field))).as_str().into())),
    )
}

/// `None` for a plain stop.
fn unusual_ending(reason: &str) -> Option<Result<StopReason, Error>> {
    Some(Ok(match &*reason.to_ascii_lowercase() {
        "length"
        | "model_length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_context_window_exceeded" => StopReason::MaxTokens,
        "content_filter" | "sensitive" | "refusal" | "safety" => StopReason::Refusal,
        "stop_sequence" => StopReason::StopSequence,
        "error"
        | "network_error"
        | "failed"
        | "abort"
        | "aborted"
        | "cancelled"
        | "canceled"
        | "timeout"
        | "malformed_function_call" => {
            return Some(Err(failed(reason)));
        }
        "insufficient_system_resource" => {
            return Some(Err(Error { kind: ErrorKind::Overloaded, ..failed(reason) }));
        }
        _ => return None,
    }))
}

impl Decoder for Reader {
    fn frame(&mut self, data: &str, out: &mut Emitter) -> Result<Flow, Fault> {
        let mut spare = String::new();
        let chunk: Chunk<'_> =
            tolerant::with_parts(data, &["/choices/0/delta/content"], &mut spare)?;
        let mut choice = chunk.choices.and_then(|choices| choices.0);
        let counts = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage));
        let counts = counts.or_else(|| choice.as_mut()?.usage.take());
        // Reading these from every chunk would cost a twentieth of a delta.
        if (!self.streamed || counts.is_some())
            && (out.details().response_id.is_none() || out.details().model.is_none())
            && let Ok(Identity { id, model }) = serde_json::from_str(data)
        {
            identify(id, model, out);
        }
        chunk.citations.inspect(|urls| self.extras.list_sources(urls));
        if let Some(counts) = counts.as_ref().filter(|counts| counts.is_byok != Some(true)) {
            out.details().stated_cost = counts.cost;
        }
        let usage = counts.and_then(|counts| counts.usage());
        self.counted |= usage.is_some();

        let flow = if choice.is_none() && usage.is_none() { Flow::Aside } else { Flow::More };
        let mut error = tolerant::error(chunk.error).map(|_| data);
        if let Some(choice) = choice {
            error = error.or(tolerant::error(choice.error));
            let reason =
                choice.finish_reason.filter(|reason| !matches!(&**reason, "" | "null" | "None"));
            // A whole reply may have an empty `delta` too, and a stream may repeat itself in `message`.
            let whole =
                !self.streamed && !self.closed && (choice.delta.is_none() || reason.is_some());
            if let Some(message) = choice.message.filter(|_| whole) {
                self.closed = true;
                let mut spare = String::new();
                self.delta(
                    tolerant::with_parts(message.get(), &["/content"], &mut spare)?,
                    true,
                    out,
                )?;
            } else if let Some(delta) = choice.delta {
                self.streamed = true;
                self.delta(*delta, false, out)?;
            }
            if let Some(reason) = reason {
                // A router can report a plain stop where its upstream was cut off or failed.
                let native = choice.native_finish_reason.and_then(|native| unusual_ending(&native));
                out.details().refusal = Some(reason.to_string());
                let ending = unusual_ending(&reason).or(native).or(self.ending.take());
                self.ending = Some(ending.unwrap_or(Ok(StopReason::EndTurn)));
            }
        }
        if let Some(usage) = usage {
            report(usage, out);
        }
        error.map_or(Ok(flow), |error| Err(classify(None, error, ErrorKind::Server).into()))
    }

    fn done_marker(&mut self) -> Flow {
        self.closed |= self.streamed;
        Flow::Done
    }

    fn is_whole(&self) -> bool {
        self.closed || self.ending.is_some()
    }

    fn is_over(&self) -> bool {
        self.ending.is_some() && !self.resumed
    }

    fn finish(&mut self, out: &mut Emitter) -> Result<StopReason, Error> {
        let vouched = self.counted || !self.streamed;
        let reason = match self.ending.take() {
            Some(ending) => ending?,
            None if self.closed && !self.calls.any_unfinished(vouched, out) => StopReason::EndTurn,
            None => return Err(Error::cut()),
        };
        self.end_prose(out);
        std::mem::take(&mut self.extras).end(out);
        std::mem::take(&mut self.calls).end(&self.origin, out);
        if let Some(details) = std::mem::take(&mut self.details).seal(&self.origin) {
            out.sealed(details);
        }
        let refused = !self.refusal.is_empty();
        if refused {
            out.details().refusal = Some(std::mem::take(&mut self.refusal).into_string());
        }
        Ok(if refused && reason == StopReason::EndTurn { StopReason::Refusal } else { reason })
    }
}
