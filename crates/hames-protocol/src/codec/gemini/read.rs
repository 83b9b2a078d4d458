use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    partial::PartialArg,
    server_tools::{self, Grounding},
};
use crate::{
    codec::{
        Decoder, Fault, Flow, classify,
        decoder::{First, Indexed, failed, identify, loosely, report},
        json::Json,
        text::{Prose, Text, Voice},
        tolerant,
    },
    emitter::Emitter,
    error::{Error, ErrorKind},
    sealed::{Origin, Sealed},
    stop::StopReason,
    usage::Usage,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame<'a> {
    #[serde(borrow)]
    candidates: Option<First<Candidate<'a>>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<Feedback>,
    error: Option<&'a RawValue>,
    response_id: Option<&'a RawValue>,
    model_version: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
    block_reason_message: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(default, deserialize_with = "tolerant::number")]
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<String>,
    finish_message: Option<Text>,
    continuation_token: Option<String>,
    grounding_metadata: Option<&'a RawValue>,
    citation_metadata: Option<&'a RawValue>,
}

impl Indexed for Candidate<'_> {
    fn index(&self) -> Option<u64> {
        self.index
    }
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    text: Option<Text>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    function_call: Option<Box<FunctionCall>>,
    #[serde(borrow)]
    executable_code: Option<&'a RawValue>,
    code_execution_result: Option<&'a RawValue>,
    tool_call: Option<&'a RawValue>,
    tool_response: Option<&'a RawValue>,
    inline_data: Option<&'a RawValue>,
    file_data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FunctionCall {
    #[serde(default, deserialize_with = "tolerant::id")]
    id: Option<String>,
    name: Option<String>,
    #[serde(default, deserialize_with = "tolerant::arguments")]
    args: Option<Text>,
    partial_args: Option<Vec<PartialArg>>,
    will_continue: Option<bool>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    #[serde(default, deserialize_with = "tolerant::number")]
    prompt_token_count: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    tool_use_prompt_token_count: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    cached_content_token_count: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    candidates_token_count: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    thoughts_token_count: Option<u64>,
    #[serde(default, deserialize_with = "tolerant::number")]
    total_token_count: Option<u64>,
}

impl Counts {
    fn usage(&self) -> Usage {
        let sum = |a: Option<u64>, b: Option<u64>| a.unwrap_or(0).saturating_add(b.unwrap_or(0));
        Usage {
            input_tokens: sum(self.prompt_token_count, self.tool_use_prompt_token_count),
            output_tokens: sum(self.candidates_token_count, self.thoughts_token_count),
            cache_read_tokens: self.cached_content_token_count.unwrap_or(0),
            cache_write_tokens: 0,
            reasoning_tokens: self.thoughts_token_count.unwrap_or(0),
            unknown: self.prompt_token_count.is_none(),
        }
    }
}

/// A call whose arguments are still arriving.
struct OpenCall {
    index: usize,
    arguments: Value,
    seal: Option<Sealed>,
}

pub(in crate::codec) struct Reader {
    origin: Origin,
    prose: Prose,
    call: Option<OpenCall>,
    counts: Counts,
    grounding: Grounding,
    /// The token for the rest of the reply, and whether this response has added to it.
    continuation: Option<String>,
    advanced: bool,
    /// The usage of the responses that this one continues.
    earlier: Usage,
    /// A built-in tool has run, or the reply has gone on after a finish, so a finish may not be the last.
    may_resume: bool,
    ending: Option<Result<StopReason, Error>>,
}

impl Reader {
    pub(in crate::codec) fn new(origin: Origin) -> Self {
        Self {
            origin,
            prose: Prose::default(),
            call: None,
            counts: Counts::default(),
            grounding: Grounding::default(),
            continuation: None,
            advanced: false,
            earlier: Usage::default(),
            may_resume: false,
            ending: None,
        }
    }

    fn part(&mut self, part: Part<'_>, out: &mut Emitter) -> Result<(), Error> {
        let signature = part.thought_signature.filter(|signature| !signature.is_empty());
        let server_side = [
            ("executableCode", part.executable_code),
            ("codeExecutionResult", part.code_execution_result),
            ("toolCall", part.tool_call),
            ("toolResponse", part.tool_response),
            ("inlineData", part.inline_data),
            ("fileData", part.file_data),
        ];
        let is_server_side = server_side.iter().any(|(_, value)| value.is_some());
        self.may_resume |= is_server_side;
        let seal = (is_server_side || signature.is_some()).then(|| {
            let members = Json::text(|json| {
                server_side.into_iter().for_each(|(key, value)| json.optional(key, value));
                json.optional("thoughtSignature", signature);
            });
            Sealed::new(&self.origin, members)
        });
        let voice = if part.thought == Some(true) { Voice::Thinking } else { Voice::Text };
        let text = part.text.unwrap_or_default();
        if seal.is_none() && part.function_call.is_none() {
            if !text.is_empty() {
                self.prose.push(voice, text, || None, out);
            }
            return Ok(());
        }
        // A signed part must go back alone, so it is never joined to its neighbours.
        self.prose.end(out);
        match (part.function_call, seal) {
            (Some(call), seal) => return self.call(*call, seal, out),
            (None, Some(seal)) if is_server_side => {
                // An image among thoughts is a draft.
                let is_shown =
                    |key| voice == Voice::Text || !matches!(key, "inlineData" | "fileData");
                for (key, member) in
                    server_side.into_iter().filter(|&(key, it)| it.is_some() && is_shown(key))
                {
                    server_tools::describe(key, &loosely(member), out);
                }
                out.sealed(seal);
            }
            (None, seal) => {
                self.prose.push(voice, text, || seal, out);
                self.prose.end(out);
            }
        }
        Ok(())
    }

    fn call(
        &mut self,
        call: FunctionCall,
        seal: Option<Sealed>,
        out: &mut Emitter,
    ) -> Result<(), Error> {
        if let Some(name) = call.name.filter(|name| !name.is_empty()) {
            self.end_call(out);
            let index = out.start_call(call.id.unwrap_or_default(), name);
            self.call = Some(OpenCall { index, arguments: Value::Null, seal: None });
        }
        let Some(open) = &mut self.call else { return Ok(()) };
        open.seal = open.seal.take().or(seal);
        let continues = call.will_continue == Some(true);
        for piece in call.partial_args.into_iter().flatten() {
            piece.apply(&mut open.arguments, out)?;
        }
        if !continues {
            if let Some(whole) = call.args.filter(|_| open.arguments.is_null()) {
                out.delta(open.index, whole.into_string());
            }
            self.end_call(out);
        }
        Ok(())
    }

    fn end_call(&mut self, out: &mut Emitter) {
        let Some(OpenCall { index, arguments, seal }) = self.call.take() else { return };
        if out.arguments(index).is_some_and(|written| written.is_empty()) {
            out.delta(
                index,
                if arguments.is_null() { "{}".to_owned() } else { arguments.to_string() },
            );
        }
        out.end(index, seal);
    }

    /// Counts are running totals. One that a frame leaves out is zero if the frame's own total accounts for
    /// everything so far, and otherwise unchanged.
    fn count(&mut self, new: Counts, out: &mut Emitter) {
        let total = new.usage().total_tokens();
        let complete =
            new.total_token_count == Some(total) && total >= self.counts.usage().total_tokens();
        let old = self.counts;
        let latest =
            |count: fn(Counts) -> Option<u64>| count(new).or(count(old).filter(|_| !complete));
        self.counts = Counts {
            prompt_token_count: latest(|counts| counts.prompt_token_count),
            tool_use_prompt_token_count: latest(|counts| counts.tool_use_prompt_token_count),
            candidates_token_count: latest(|counts| counts.candidates_token_count),
            thoughts_token_count: latest(|counts| counts.thoughts_token_count),
            // No total shows this one.
            cached_content_token_count: new
                .cached_content_token_count
                .or(old.cached_content_token_count),
            total_token_count: None,
        };
        let usage = self.counts.usage();
        if usage.total_tokens() > 0 {
            if self.earlier == Usage::default() {
                // What built-in tools read is billed, but is not kept in the context.
                out.details().prompt_tokens = self.counts.prompt_token_count;
            }
            report(self.earlier + usage, out);
        }
    }
}

fn ending(reason: &str, message: Option<&str>) -> Result<StopReason, Error> {
    match reason {
        "STOP" => Ok(StopReason::EndTurn),
        "MAX_TOKENS" | "CONTINUATION" => Ok(StopReason::MaxTokens),
        "SAFETY"
        | "RECITATION"
        | "LANGUAGE"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "MODEL_ARMOR"
        | "ESCALATION"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION" => Ok(StopReason::Refusal),
        _ => {
            let mut error = failed(reason);
            if let Some(message) = message {
                error.message = format!("{}: {message}", error.message);
            }
            error.retryable =
                !matches!(reason, "MISSING_THOUGHT_SIGNATURE" | "PUP_LIMITED_DISABLED");
            Err(error)
        }
    }
}

impl Decoder for Reader {
    fn frame(&mut self, data: &str, out: &mut Emitter) -> Result<Flow, Fault> {
        let frame: Frame<'_> = serde_json::from_str(data)?;
        if tolerant::error(frame.error).is_some() {
            return Err(classify(None, data, ErrorKind::Server).into());
        }
        let is_aside = frame.candidates.is_none() && frame.usage_metadata.is_none();
        identify(frame.response_id, frame.model_version, out);
        if let Some(Feedback { block_reason: Some(reason), block_reason_message }) =
            frame.prompt_feedback
        {
            out.details().refusal = block_reason_message.or(Some(reason));
            self.ending = Some(Ok(StopReason::Refusal));
        }
        if let Some(candidate) = frame.candidates.and_then(|candidates| candidates.0) {
            for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
                // Built-in tools report a finish and then go on, and the reply then needs another.
                let adds = part.function_call.is_some()
                    || part.text.as_ref().is_some_and(|text| !text.is_empty());
                self.advanced |= adds;
                if adds && matches!(self.ending, Some(Ok(StopReason::EndTurn))) {
                    (self.ending, self.may_resume) = (None, true);
                }
                self.part(part, out)?;
            }
            let metadata = [candidate.grounding_metadata, candidate.citation_metadata];
            if metadata.iter().any(Option::is_some)
                && out.charge(metadata.iter().flatten().map(|raw| raw.get().len()).sum())
            {
                self.grounding.push(&loosely(metadata[0]), &loosely(metadata[1]), out);
            }
            self.continuation = candidate.continuation_token.or(self.continuation.take());
            if let Some(reason) = candidate.finish_reason.filter(|reason| !reason.is_empty()) {
                let message = candidate.finish_message.map(Text::into_string);
                self.continuation.take_if(|_| reason != "CONTINUATION");
                self.ending = Some(ending(&reason, message.as_deref()));
                out.details().refusal = message.or(Some(reason));
            }
        }
        if let Some(counts) = frame.usage_metadata {
            self.count(counts, out);
        }
        Ok(if is_aside { Flow::Aside } else { Flow::More })
    }

    fn is_whole(&self) -> bool {
        self.ending.is_some()
    }

    fn is_over(&self) -> bool {
        self.is_whole() && !self.may_resume
    }

    fn continuation(&mut self) -> Option<String> {
        // A response that generated nothing would be followed by another such, for ever.
        let usage = self.counts.usage();
        let advanced = std::mem::take(&mut self.advanced) || usage.output_tokens > 0;
        let token = self.continuation.take().filter(|_| advanced && self.ending.is_some())?;
        self.earlier += usage;
        (self.counts, self.ending) = (Counts::default(), None);
        Some(token)
    }

    fn finish(&mut self, out: &mut Emitter) -> Result<StopReason, Error> {
        let reason = self.ending.take().ok_or_else(Error::cut)??;
        self.prose.end(out);
        std::mem::take(&mut self.grounding).end(out);
        match self.call.take() {
            Some(_) if reason == StopReason::EndTurn => return Err(Error::cut()),
            Some(unfinished) => out.cut(unfinished.index),
            None => {}
        }
        Ok(reason)
    }
}
