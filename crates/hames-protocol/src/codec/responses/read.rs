use std::{collections::HashSet, hash::BuildHasher};

use serde_json::value::RawValue;

use super::{
    seen::{Seen, Trace},
    server_tools,
    wire::{ContentPart, Frame, Item, Kind, Labels, Response},
};
use crate::{
    codec::{
        Decoder, Fault, Flow, classify,
        decoder::{failed, identify, loosely, report},
        text::{Slot, Text, some},
        tolerant,
    },
    emitter::Emitter,
    error::{Error, ErrorKind},
    sealed::{Origin, Sealed},
    stop::StopReason,
    usage::Usage,
};

pub(in crate::codec) struct Reader {
    origin: Origin,
    limit: Option<u64>,
    items: Vec<Seen>,
    /// A hash of each item that was reported done, since a proxy may report it twice.
    done: HashSet<u64>,
    reasoned: bool,
    refused: bool,
    ending: Option<StopReason>,
}

impl Reader {
    pub(in crate::codec) fn new(origin: Origin, limit: Option<u64>) -> Self {
        Self {
            origin,
            limit,
            items: Vec::new(),
            done: HashSet::new(),
            reasoned: false,
            refused: false,
            ending: None,
        }
    }

    fn add(&mut self, kind: Kind, position: Option<u64>, item: &Item, out: &mut Emitter) -> usize {
        let (id, call_id) = (item.id.clone(), item.call_id.clone());
        out.charge(size_of::<Seen>() + id.as_ref().map_or(0, String::len));
        let index = match kind {
            Kind::Message => Some(out.start_text()),
            Kind::Reasoning => Some(out.start_thinking()),
            Kind::FunctionCall => item.name.as_ref().filter(|name| !name.is_empty()).map(|name| {
                out.start_call(call_id.clone().or(id.clone()).unwrap_or_default(), name)
            }),
            Kind::Other => None,
        };
        let (slot, after_reasoning) = (index.map(Slot::new), self.reasoned);
        self.reasoned |= kind == Kind::Reasoning;
        let seen = Seen {
            kind,
            position,
            id,
            call_id,
            slot,
            written: None,
            trace: Trace::default(),
            arguments: None,
            start: out.text_len(),
            annotations: Vec::new(),
            after_reasoning,
            implied: false,
            closed: false,
        };
        self.items.push(seen);
        self.items.len() - 1
    }

    /// The open item of this kind that an event is about.
    fn find(&self, kind: Kind, position: Option<u64>, id: Option<&str>) -> Option<usize> {
        let open = || self.items.iter().enumerate().rev().filter(|(_, seen)| seen.is_open(kind));
        let placed = |seen: &Seen| position.is_some() && seen.position == position;
        let found = open().find(|(_, seen)| placed(seen) && seen.is_called(id));
        let found = found.or_else(|| open().find(|(_, seen)| placed(seen) || seen.is_called(id)));
        let found = found
            .or_else(|| open().find(|(_, seen)| position.is_none() || seen.position.is_none()));
        found.map(|(at, _)| at)
    }

    /// The latest item, if it is open prose of this kind. Its deltas and its own events may agree on no label.
    fn latest(&self, kind: Kind, implied: bool) -> Option<usize> {
        let seen = self.items.last()?;
        let fits = kind != Kind::FunctionCall && seen.is_open(kind) && seen.implied == implied;
        fits.then(|| self.items.len() - 1)
    }

    /// The item that an event about some of its content belongs to.
    fn owner(&mut self, kind: Kind, frame: &Frame<'_>, out: &mut Emitter) -> &mut Seen {
        let (position, id) = (frame.output_index, frame.item_id());
        let at = match self.items.last().filter(|seen| seen.is_open(kind)) {
            Some(seen) if seen.position == position && seen.is_called(id) => {
                Some(self.items.len() - 1)
            }
            _ => self.find(kind, position, id).or_else(|| self.latest(kind, false)),
        };
        let at = at.unwrap_or_else(|| {
            let item = Item { id: id.map(str::to_owned), ..Item::default() };
            let at = self.add(kind, position, &item, out);
            self.items[at].implied = true;
            at
        });
        &mut self.items[at]
    }

    fn delta(&mut self, kind: Kind, frame: Frame<'_>, out: &mut Emitter) {
        let part = frame.summary_index.unwrap_or(0);
        self.owner(kind, &frame, out).write(part, frame.delta.unwrap_or_default(), out);
    }

    /// Takes text or arguments that are given again in full.
    fn recap(&mut self, kind: Kind, frame: Frame<'_>, out: &mut Emitter) {
        let known = self.find(kind, frame.output_index, frame.item_id());
        let text = frame.text.and_then(|text| serde_json::from_str::<Text>(text.get()).ok());
        match (known, &text) {
            (Some(at), None) => {
                let seen = &mut self.items[at];
                out.charge(frame.arguments.as_ref().map_or(0, |text| text.as_bytes().len()));
                seen.arguments = some(frame.arguments).or(seen.arguments.take());
            }
            (Some(at), Some(text)) => self.items[at].complete(text, out),
            // After any other message, it could be a late word on that one.
            (None, Some(text)) if self.items.iter().rev().all(|seen| seen.kind != kind) => {
                self.owner(kind, &frame, out).complete(text, out);
            }
            (None, _) => {}
        }
    }

    fn added(
        &mut self,
        position: Option<u64>,
        raw: &RawValue,
        out: &mut Emitter,
    ) -> Result<(), Fault> {
        let (kind, item) = Item::parse(raw)?;
        let at = self.latest(kind, true).unwrap_or_else(|| self.add(kind, position, &item, out));
        let seen = &mut self.items[at];
        out.charge(item.arguments.as_ref().map_or(0, |arguments| arguments.as_bytes().len()));
        (seen.position, seen.id, seen.implied) = (position, item.id, false);
        seen.arguments = item.arguments;
        Ok(())
    }

    fn done(
        &mut self,
        position: Option<u64>,
        raw: &RawValue,
        out: &mut Emitter,
    ) -> Result<(), Fault> {
        let (kind, item) = Item::parse(raw)?;
        let id = item.call_id.as_deref().or(item.id.as_deref());
        let content = item.arguments.as_ref().map_or(raw.get().as_bytes(), Text::as_bytes);
        let hash = self.done.hasher().hash_one((position, id, &item.name, content));
        let is_labelled = position.is_some() || id.is_some();
        if !is_labelled || self.done.insert(hash) {
            let at = self.find(kind, position, id).or_else(|| self.latest(kind, true));
            let at = at.unwrap_or_else(|| self.add(kind, position, &item, out));
            self.close(at, item, raw, false, out);
        }
        Ok(())
    }

    /// Takes an item's final form, which outranks its deltas. `last` says that no other form will come.
    fn close(&mut self, at: usize, item: Item, raw: &RawValue, last: bool, out: &mut Emitter) {
        // The rest of its text may have streamed under other labels.
        let continued =
            self.items.get(at + 1).is_some_and(|next| next.implied && next.kind == Kind::Message);
        let seen = &mut self.items[at];
        let Item { id, status, phase, namespace, .. } = item;
        let cut = status.as_deref() == Some("incomplete");
        let labels = Labels { id, status, phase, namespace, after_reasoning: seen.after_reasoning };
        let labels =
            serde_json::to_string(&labels).ok().map(|labels| Sealed::new(&self.origin, labels));
        let (content, summary) =
            (item.content.unwrap_or_default(), item.summary.unwrap_or_default());
        let unwritten = seen.written.is_none();
        let mut citations = Vec::new();
        let seal = match seen.kind {
            Kind::Message => {
                let mut whole = Text::default();
                let mut streamed = Some(std::mem::take(&mut seen.annotations));
                for ContentPart { text, refusal, annotations } in content {
                    if let Some(words) = refusal.as_ref().filter(|words| !words.is_empty()) {
                        self.refused = true;
                        out.details().refusal =
                            Some(String::from_utf8_lossy(words.as_bytes()).into());
                    }
                    let notes: Vec<_> =
                        serde_json::from_value(loosely(annotations.as_deref())).unwrap_or_default();
                    let notes =
                        if notes.is_empty() { streamed.take().unwrap_or_default() } else { notes };
                    streamed = None;
                    if let Some(text) = text.as_ref().filter(|_| !notes.is_empty()) {
                        let (text, start) = (
                            String::from_utf8_lossy(text.as_bytes()),
                            seen.start + whole.as_bytes().len(),
                        );
                        citations.extend(server_tools::citations(&notes, &text, start));
                    }
                    whole.append(&some(text).or(refusal).unwrap_or_default());
                }
                if unwritten || !continued {
                    seen.complete(&whole, out);
                }
                labels
            }
            Kind::Reasoning => {
                let readable = !content.is_empty();
                let parts = if readable { content } else { summary };
                for (number, part) in (0..).zip(parts).filter(|_| unwritten) {
                    seen.write(number, part.text.unwrap_or_default(), out);
                }
                match some(item.encrypted_content) {
                    Some(_) => Some(Sealed::bound(&self.origin, raw.get())),
                    None if readable => Some(Sealed::new(&self.origin, raw.get())),
                    // Azure gives the encrypted form only at the very end.
                    None if !last => return,
                    None => None,
                }
            }
            Kind::FunctionCall => {
                let slot = seen.slot.get_or_insert_with(|| {
                    Slot::new(out.start_call(
                        item.call_id.unwrap_or_default(),
                        item.name.unwrap_or_default(),
                    ))
                });
                let earlier = seen.arguments.take().filter(|_| unwritten);
                if let Some(arguments) = some(item.arguments).or(earlier) {
                    *slot = Slot::new(slot.index);
                    settle(slot.index, arguments.into_string(), out);
                }
                if cut {
                    out.cut(slot.index);
                    seen.slot = None;
                }
                labels
            }
            Kind::Other => {
                if server_tools::describe(raw.get(), out) {
                    // The billed input then holds what the tools read, which is not kept in the context.
                    out.details().prompt_tokens = Some(0);
                }
                out.sealed(Sealed::new(&self.origin, raw.get()));
                None
            }
        };
        seen.closed = true;
        if let Some(slot) = seen.slot.take() {
            slot.end(seal, out);
        }
        citations.into_iter().for_each(|citation| out.citation(citation));
    }

    /// Takes from the final list whatever the stream left open or never showed.
    fn reconcile(&mut self, output: Vec<&RawValue>, out: &mut Emitter) -> Result<(), Fault> {
        let streamed = self.items.len();
        // The next streamed item of each kind. The list keeps their order, if not their ids.
        let mut cursors = [0; 4];
        for raw in output {
            let (kind, item) = Item::parse(raw)?;
            let cursor = &mut cursors[kind as usize];
            let of_kind = |at: &usize| self.items[*at].kind == kind;
            let mut all = (*cursor..streamed).chain(0..*cursor).filter(of_kind);
            let named = all.find(|&at| {
                self.items[at].is_called(item.call_id.as_deref().or(item.id.as_deref()))
            });
            let known = named.or_else(|| (*cursor..streamed).find(of_kind));
            *cursor = known.map_or(streamed, |at| at + 1);
            let at = known.unwrap_or_else(|| self.add(kind, None, &item, out));
            if !self.items[at].closed {
                self.close(at, item, raw, true, out);
            }
        }
        Ok(())
    }

    fn end(
        &mut self,
        json: &str,
        event_status: Option<&str>,
        out: &mut Emitter,
    ) -> Result<(), Fault> {
        let response: Response<'_> = serde_json::from_str(json)?;
        identify(response.id, response.model, out);
        out.details().stated_cost = response.usage.as_ref().and_then(|counts| counts.cost);
        let usage = response.usage.map(Usage::from);
        if let Some(usage) = usage {
            report(usage, out);
        }
        if let Some(error) = tolerant::error(response.error) {
            return Err(classify(None, error, ErrorKind::Server).into());
        }
        // llama.cpp calls a reply complete when the limit has cut it off.
        let at_limit =
            usage.zip(self.limit).is_some_and(|(usage, limit)| usage.output_tokens >= limit);
        let reason = response.incomplete_details.and_then(|details| details.reason);
        let status = response.status.as_deref().filter(|&status| status != "completed");
        let ending = match status.or(event_status).or(response.output.as_ref().map(|_| "completed"))
        {
            None => return Ok(()),
            Some("incomplete") if reason.as_deref() == Some("content_filter") => {
                out.details().refusal = reason;
                StopReason::Refusal
            }
            Some("incomplete") => StopReason::MaxTokens,
            Some("completed") if at_limit => StopReason::MaxTokens,
            Some("completed") => StopReason::EndTurn,
            Some(status) => return Err(failed(status).into()),
        };
        self.reconcile(response.output.unwrap_or_default(), out)?;
        self.ending = Some(ending);
        Ok(())
    }
}

/// Makes `whole` the arguments of an open call, as a delta if it only adds to them.
fn settle(index: usize, whole: String, out: &mut Emitter) {
    let Some(streamed) = out.arguments(index) else { return };
    match whole.strip_prefix(streamed.as_str()) {
        Some(rest) => out.delta(index, rest),
        None => *streamed = whole,
    }
}

enum Step {
    Delta(Kind),
    Recap(Kind),
    Refusal,
    Annotation,
    Created,
    Added,
    Done,
    End(&'static str),
    Error,
}

fn step(event_type: &str) -> Option<Step> {
    Some(match event_type {
        "response.output_text.delta" => Step::Delta(Kind::Message),
        "response.function_call_arguments.delta" => Step::Delta(Kind::FunctionCall),
        "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
            Step::Delta(Kind::Reasoning)
        }
        "response.output_text.done" => Step::Recap(Kind::Message),
        "response.function_call_arguments.done" => Step::Recap(Kind::FunctionCall),
        "response.refusal.delta" => Step::Refusal,
        "response.output_text.annotation.added" => Step::Annotation,
        "response.created" => Step::Created,
        "response.output_item.added" => Step::Added,
        "response.output_item.done" => Step::Done,
        "response.completed" | "response.done" => Step::End("completed"),
        "response.incomplete" => Step::End("incomplete"),
        "response.failed" => Step::End("failed"),
        "error" | "response.error" => Step::Error,
        _ => return None,
    })
}

impl Decoder for Reader {
    fn frame(&mut self, data: &str, out: &mut Emitter) -> Result<Flow, Fault> {
        let frame: Frame<'_> = serde_json::from_str(data)?;
        match (step(&frame.r#type), frame.item) {
            (Some(Step::Delta(kind)), _) => self.delta(kind, frame, out),
            (Some(Step::Refusal), _) => {
                self.refused = true;
                self.delta(Kind::Message, frame, out);
            }
            (Some(Step::Annotation), _) => {
                let message = self.find(Kind::Message, frame.output_index, frame.item_id());
                if let Some((at, note)) = message.zip(frame.annotation) {
                    out.charge(note.get().len());
                    self.items[at].annotations.push(loosely(Some(note)));
                }
            }
            (Some(Step::Created), _) => {
                let response = frame.response.map(|raw| serde_json::from_str(raw.get()));
                if let Some(Ok(Response { id, model, .. })) = response {
                    identify(id, model, out);
                }
            }
            (Some(Step::Recap(kind)), _) => self.recap(kind, frame, out),
            (Some(Step::Added), Some(raw)) => self.added(frame.output_index, raw, out)?,
            (Some(Step::Done), Some(raw)) => self.done(frame.output_index, raw, out)?,
            (Some(Step::End(status)), _) => {
                self.end(frame.response.map_or("{}", RawValue::get), Some(status), out)?;
            }
            (Some(Step::Error), _) => return Err(classify(None, data, ErrorKind::Server).into()),
            // A reply that was not streamed has no type.
            (None, _) if frame.r#type.is_empty() => {
                self.end(data, None, out)?;
                return Ok(if self.ending.is_some() { Flow::Done } else { Flow::Aside });
            }
            _ => {}
        }
        Ok(if self.ending.is_some() { Flow::Done } else { Flow::More })
    }

    fn reads(&self, event_type: &str) -> bool {
        !matches!(step(event_type), None | Some(Step::Annotation | Step::Created))
    }

    fn finish(&mut self, out: &mut Emitter) -> Result<StopReason, Error> {
        let reason = self.ending.ok_or_else(Error::cut)?;
        for seen in self.items.drain(..) {
            match (seen.kind, seen.slot) {
                (Kind::FunctionCall, Some(slot)) => {
                    if reason == StopReason::EndTurn {
                        return Err(Error::cut());
                    }
                    out.cut(slot.index);
                }
                (_, Some(slot)) => slot.end(None, out),
                (_, None) => {}
            }
        }
        Ok(if self.refused && reason == StopReason::EndTurn { StopReason::Refusal } else { reason })
    }
}
