//! Folding records into steps.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use hames_kernel::{
    CallId, ChildId, ModeChange, RunStop,
    journal::{Answer, Entry, Record, Source},
};
use hames_protocol::{Message, Part, StopReason, Usage, run::from_unix_ms};
use serde_json::Value;

use super::{Step, StepKind};

pub(super) fn steps(journal: &[Record]) -> Vec<Step> {
    let mut tree = Tree::default();
    let (mut running, mut last) = (false, 0);
    for record in journal {
        let is_root = record.child.is_none();
        let begins = is_root && record.entry == Entry::RunStarted;
        if running && !begins {
            tree.now += Duration::from_millis(record.at_ms.saturating_sub(last));
        }
        let ends = is_root && matches!(record.entry, Entry::RunEnded { .. });
        (running, last) = (begins || (running && !ends), record.at_ms);
        tree.take(record);
    }

    let mut steps = Vec::new();
    let mut todo: Vec<_> = tree.top.iter().rev().map(|node| (*node, 0)).collect();
    while let Some((node, depth)) = todo.pop() {
        let (step, below) = &tree.nodes[node];
        steps.push(Step { depth, ..step.clone() });
        todo.extend(below.iter().rev().map(|node| (*node, depth + 1)));
    }
    steps
}

#[derive(Default)]
struct Tree {
    nodes: Vec<(Step, Vec<usize>)>,
    top: Vec<usize>,
    children: HashMap<ChildId, usize>,
    /// Each call's node, and whether its tool has started.
    calls: HashMap<CallId, (usize, bool)>,
    /// Each agent's latest turn: its node and its number.
    turns: HashMap<Option<ChildId>, (usize, u32)>,
    /// When each call was asked about, in milliseconds since 1970.
    asked: HashMap<CallId, u64>,
    now: Duration,
}

impl Tree {
    fn take(&mut self, record: &Record) {
        use StepKind::{Child, Compaction, Decision, End, Frame, Result};
        match &record.entry {
            Entry::Added { source, message } => {
                let (kind, label) = origin(source);
                self.add(record, None, kind, label, describe(message.parts()));
            }
            Entry::Retracted { .. } => {
                self.add(record, None, Decision, "handed back", "an unanswered message").failed =
                    true;
            }
            Entry::Framed { tools, .. } => {
                let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
                self.add(record, None, Frame, "tools", format!("[{}]", names.join(", ")));
            }
            Entry::Requested { tokens, .. } => {
                let number = self.turns.get(&record.child).map_or(1, |(_, number)| number + 1);
                let kind = StepKind::Turn { number, context: *tokens, usage: Usage::UNKNOWN };
                self.turns.insert(record.child, (self.nodes.len(), number));
                self.add(record, None, kind, "no reply", "").failed = true;
            }
            Entry::Replied { message, reason, usage, prompt_tokens, .. } => {
                self.reply(record, message, *reason, *usage, *prompt_tokens);
            }
            Entry::Failed { usage, error, partial, .. } => {
                if let Some(step) = self.end_turn(record, *usage, None) {
                    (step.label, step.text) = match error {
                        Some(it) => (format!("failed ({})", it.kind.as_str()), it.message.clone()),
                        None => ("aborted".into(), partial.clone()),
                    };
                }
            }
            Entry::Nested { parent, tool, arguments } => {
                self.call(record, Some(parent), 0, tool, arguments);
            }
            Entry::Asked { call, reason, .. } => {
                self.asked.insert(*call, record.at_ms);
                self.add(record, Some(call), Decision, "asked", reason);
            }
            Entry::Answered { call, answer, by } => {
                let (label, text) = match answer {
                    Answer::Deny { reason } => ("denied", reason.clone()),
                    Answer::Amend { input } => ("amended", input.to_string()),
                    Answer::Allow => ("approved", String::new()),
                    _ => return,
                };
                let by = by.iter().filter(|by| *by != "caller").map(|by| format!(" by {by}"));
                let waited = self.asked.remove(call).map(|at| record.at_ms.saturating_sub(at));
                let step = self.add(
                    record,
                    Some(call),
                    Decision,
                    by.fold(label.to_string(), |all, by| all + &by),
                    text,
                );
                (step.failed, step.waited) = (label == "denied", waited.map(Duration::from_millis));
            }
            Entry::Detached { call } => _ = self.add(record, Some(call), Decision, "detached", ""),
            Entry::Condensed { text, .. } => {
                _ = self.add(record, None, Compaction, "condensed", text)
            }
            Entry::ContextWithdrawn { key } => {
                _ = self.add(record, None, Compaction, "withdrawn", key)
            }
            Entry::Rewound { to } => {
                _ = self.add(record, None, Decision, "rewound", format!("to before record {to}"))
            }
            Entry::Erased { id } => {
                _ = self.add(record, None, Decision, "erased", format!("record {id}"))
            }
            Entry::HandedOff { agent } => _ = self.add(record, None, Decision, "handed off", agent),
            Entry::Started { call, prepared } => {
                let Some((node, started @ false)) = self.calls.get_mut(call) else { return };
                let step = &mut self.nodes[*node].0;
                (*started, step.start) = (true, self.now);
                if serde_json::from_str::<Value>(&step.text).ok().as_ref() != Some(&prepared.input)
                {
                    self.add(record, Some(call), Decision, "repaired", prepared.input.to_string());
                }
            }
            Entry::Deferred { call, ticket } => {
                self.add(record, Some(call), Decision, "pending", ticket.to_string());
            }
            Entry::Finished { call, output, .. } => {
                if let Some(&(node, started)) = self.calls.get(call) {
                    self.nodes[node].0.failed = output.is_error;
                    started.then(|| self.end(node));
                }
                let parts: Vec<_> = output.content.iter().cloned().map(Part::from).collect();
                let label = if output.is_error { "error" } else { "result" };
                self.add(record, Some(call), Result, label, describe(&parts)).failed =
                    output.is_error;
            }
            Entry::Compacted { clearings } => {
                let mut counts = BTreeMap::<_, usize>::new();
                clearings.iter().for_each(|it| *counts.entry(it.kind).or_default() += 1);
                let counts = counts.iter().map(|(kind, count)| format!("{kind:?} x{count}"));
                let text = counts.collect::<Vec<_>>().join(", ").to_lowercase();
                self.add(record, None, Compaction, "compacted", text);
            }
            Entry::Restored => {
                self.add(record, None, Compaction, "restored", "what was cleared to no avail");
            }
            Entry::CeilingSet { mode } => {
                self.add(record, None, Decision, "ceiling", mode.as_deref().unwrap_or("none"));
            }
            Entry::ModeChanged { change } => {
                let text = match change {
                    ModeChange::Push(name) => format!("enter {name}"),
                    ModeChange::Set(name) => name.clone(),
                    ModeChange::Pop => "leave".into(),
                };
                self.add(record, None, Decision, "mode", text);
            }
            Entry::Spawned(spawn) => {
                let (id, manner) =
                    (ChildId(record.seq), if spawn.background { "background " } else { "" });
                self.children.insert(id, self.nodes.len());
                let label = format!("{manner}child {}", spawn.name);
                let task = describe(spawn.prompt.parts());
                self.add(record, Some(&spawn.call), Child, label, task).child = Some(id);
            }
            Entry::RunEnded { stop } => {
                if let Some(&node) = record.child.and_then(|child| self.children.get(&child)) {
                    self.end(node);
                }
                let text = match stop {
                    // The error's message has the provider's request id, which differs from run to run.
                    RunStop::ModelError { error } => {
                        format!("model error ({})", error.kind.as_str())
                    }
                    RunStop::Overflow { .. } => "the context does not fit the model".into(),
                    stop => stop.to_string(),
                };
                self.add(record, None, End, "end", text).failed = stop.is_failure();
            }
            _ => {}
        }
    }

    fn reply(
        &mut self,
        record: &Record,
        message: &Message,
        reason: StopReason,
        usage: Usage,
        prompt_tokens: Option<u64>,
    ) {
        if let Some(step) = self.end_turn(record, usage, prompt_tokens) {
            (step.text, step.failed) = (describe(message.parts()), false);
            step.label = match reason {
                StopReason::MaxTokens => "assistant (cut off)".into(),
                StopReason::Refusal => "assistant (refusal)".into(),
                _ => "assistant".into(),
            };
        }
        for part in message.parts() {
            if let Part::Thinking { text, .. } = part
                && !text.is_empty()
            {
                self.add(record, None, StepKind::Thinking, "thought", text);
            }
        }
        for (index, call) in message.tool_calls().enumerate() {
            self.call(record, None, index, &call.name, &call.arguments);
        }
    }

    fn call(
        &mut self,
        record: &Record,
        by: Option<&CallId>,
        index: usize,
        tool: &str,
        input: &str,
    ) {
        self.calls.insert(CallId { entry: record.seq, index }, (self.nodes.len(), false));
        self.add(record, by, StepKind::Call, format!("call {tool}"), input);
    }

    fn end_turn(&mut self, record: &Record, used: Usage, size: Option<u64>) -> Option<&mut Step> {
        let step = self.end(self.turns.get(&record.child)?.0);
        if let StepKind::Turn { context, usage, .. } = &mut step.kind {
            (*context, *usage) = (size.unwrap_or(*context), used);
        }
        if let Entry::Replied { cost, .. } | Entry::Failed { cost, .. } = record.entry {
            step.cost = cost;
        }
        Some(step)
    }

    fn end(&mut self, node: usize) -> &mut Step {
        let step = &mut self.nodes[node].0;
        step.duration = Some(self.now.saturating_sub(step.start));
        step
    }

    /// Adds a step under `call`, or else under the record's agent.
    fn add(
        &mut self,
        record: &Record,
        call: Option<&CallId>,
        kind: StepKind,
        label: impl Into<String>,
        text: impl Into<String>,
    ) -> &mut Step {
        let node = self.nodes.len();
        let under_call = call.and_then(|call| Some(self.calls.get(call)?.0));
        let parent = under_call.or_else(|| self.children.get(&record.child?).copied());
        match parent.and_then(|parent| self.nodes.get_mut(parent)) {
            Some((_, below)) => below.push(node),
            None => self.top.push(node),
        }
        let step = Step {
            kind,
            label: label.into(),
            text: text.into(),
            failed: false,
            depth: 0,
            child: record.child,
            record: record.seq,
            at: from_unix_ms(record.at_ms),
            start: self.now,
            duration: None,
            waited: None,
            cost: None,
        };
        self.nodes.push((step, Vec::new()));
        &mut self.nodes[node].0
    }
}

fn origin(source: &Source) -> (StepKind, String) {
    match source {
        Source::Decision => (StepKind::Decision, "decision".into()),
        Source::Artifact { name } => (StepKind::Decision, format!("accepted {name}")),
        Source::Prompt => (StepKind::Message, "user".into()),
        Source::Steering => (StepKind::Message, "steering".into()),
        Source::Context { key, .. } => (StepKind::Message, format!("context {key}")),
        Source::Signal { child } => (StepKind::Message, format!("signal from {}", child.name)),
        Source::Event { name } => (StepKind::Message, format!("signal {name}")),
        Source::Interrupted => (StepKind::Message, "interrupted".into()),
        _ => (StepKind::Message, "instruction".into()),
    }
}

fn describe(parts: &[Part]) -> String {
    let pieces = parts.iter().filter_map(|part| match part {
        Part::Text { text, .. } => Some(text.clone()),
        Part::Media(media) => Some(format!("[{}]", media.media_type())),
        _ => None,
    });
    pieces.collect::<Vec<_>>().join("\n")
}
