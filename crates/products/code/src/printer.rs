//! Prints a turn. The model's words go to standard output, and all else to standard error.

use std::{
    collections::HashMap,
    io::{self, IsTerminal, Write},
};

use hames::{Call, Event, RunEvent, ToolOutput, tools::CallId};
use rustix::termios::{QueueSelector, tcflush};
use rustyline::DefaultEditor;

use crate::{
    describe::{diff_of, in_full, title},
    surface::{Answer, Status, Surface},
    text::clipped,
    tools::change::Change,
};

/// How much of one call's output is shown.
const MAX_SHOWN_BYTES: usize = 16_000;

const QUESTION: &str = "Allow? [y]es, [n]o, or say what to do instead: ";

const PLAIN: &str = "";
const BOLD: &str = "\x1b[1m";
const DIM: &str = "\x1b[2m";
const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";

#[derive(Default)]
pub(crate) struct Printer {
    /// For approvals. A script has none, and so nobody to ask.
    pub(crate) editor: Option<DefaultEditor>,
    json: bool,
    /// A script gets each reply whole, so that it gets nothing of one that is tried again.
    held: String,
    /// Whether the last text on standard output, and on standard error, lacks its line break.
    in_answer: bool,
    in_output: bool,
    calls: HashMap<CallId, Shown>,
}

/// What has been shown of a call.
#[derive(Default)]
struct Shown {
    was_asked: bool,
    output_bytes: usize,
}

impl Printer {
    pub(crate) fn new(editor: Option<DefaultEditor>, json: bool) -> Self {
        Self { editor, json, ..Self::default() }
    }

    /// Shows all that a call would do.
    fn preview(&mut self, call: &Call, change: Option<&Change>) {
        self.calls.entry(call.id).or_default().was_asked = true;
        match change {
            // The name that links and `..` resolve to.
            Some(change) => {
                self.line(BOLD, &format!("? {}: {}", call.name, change.path.display()));
                self.diff(&change.diff());
            }
            None => self.line(BOLD, &format!("? {}", in_full(call))),
        }
    }

    pub(crate) fn error(&mut self, text: &str) {
        self.line(RED, text);
    }

    fn line(&mut self, style: &str, text: &str) {
        self.end_lines();
        styled(style, &format!("{text}\n"));
    }

    fn end_lines(&mut self) {
        let line_break = if std::mem::take(&mut self.in_answer) { "\n" } else { "" };
        _ = write!(io::stdout(), "{}{line_break}", std::mem::take(&mut self.held));
        if std::mem::take(&mut self.in_output) {
            styled(PLAIN, "\n");
        }
    }

    fn answer(&mut self, text: &str) {
        if self.in_output {
            self.end_lines();
        }
        let mut stdout = io::stdout();
        match stdout.is_terminal() {
            true => _ = stdout.write_all(harmless(text).as_bytes()).and_then(|()| stdout.flush()),
            false => self.held += text,
        }
        self.in_answer = !text.ends_with('\n');
    }

    fn output(&mut self, call: CallId, text: &str) {
        let shown = &mut self.calls.entry(call).or_default().output_bytes;
        let room = MAX_SHOWN_BYTES.checked_sub(*shown);
        *shown += text.len();
        if let Some(text) = room.map(|room| clipped(text, room)).filter(|text| !text.is_empty()) {
            if self.in_answer {
                self.end_lines();
            }
            // A progress bar redraws its line with `\r`.
            let text = text.replace("\r\n", "\n").replace('\r', "\n");
            styled(DIM, &text);
            self.in_output = !text.ends_with('\n');
        }
    }

    fn diff(&mut self, diff: &str) {
        for line in diff.lines() {
            let style = match line.chars().next() {
                Some('+') => GREEN,
                Some('-') => RED,
                _ => DIM,
            };
            self.line(style, line);
        }
    }

    fn result(&mut self, call: &Call, output: &ToolOutput) {
        let (text, shown) = (output.text(), self.calls.remove(&call.id));
        if shown.is_none() {
            self.line(BOLD, &format!("• {}", title(call)));
        }
        let Shown { was_asked, output_bytes } = shown.unwrap_or_default();
        match diff_of(output) {
            Some(diff) if !was_asked => self.diff(&diff),
            _ if output_bytes > MAX_SHOWN_BYTES => {
                self.line(DIM, &text[text.ceil_char_boundary(text.len().saturating_sub(2000))..])
            }
            // The output has been streamed, and the last line says how the command ended.
            _ if output.is_error && output_bytes > 0 => {
                self.error(text.lines().last().unwrap_or_default())
            }
            _ if output.is_error => self.error(&clipped(text.trim_end(), 2000)),
            _ if matches!(&*call.name, "execute" | "wait") => {
                self.line(DIM, &clipped(text.trim_end(), 2000))
            }
            _ => {}
        }
    }
}

impl Surface for Printer {
    fn event(&mut self, event: &RunEvent) {
        if self.json {
            _ = writeln!(io::stdout(), "{}", serde_json::to_string(event).unwrap_or_default());
            return;
        }
        match event {
            RunEvent::ToolDispatched { call, .. } => {
                if !self.calls.entry(call.id).or_default().was_asked {
                    self.line(BOLD, &format!("• {}", title(call)));
                }
            }
            RunEvent::ToolOutputDelta { call, text } => self.output(*call, text),
            RunEvent::ToolResult { call, output, .. } => self.result(call, output),
            RunEvent::Child { event, .. } => {
                if let RunEvent::ToolDispatched { call, .. } = &**event {
                    self.line(DIM, &format!("  • {}", title(call)));
                }
            }
            RunEvent::Compacted { .. } => self.note("Older content has left the model's view."),
            RunEvent::Model { event: Event::Retrying { .. } } if !self.held.is_empty() => {
                (self.held, self.in_answer) = (String::new(), false)
            }
            RunEvent::TurnEnd { .. } => self.end_lines(),
            event => event.text().into_iter().for_each(|text| self.answer(text)),
        }
    }

    fn note(&mut self, text: &str) {
        self.line(PLAIN, text);
    }

    fn progress(&mut self, text: &str) {
        self.line(DIM, text);
    }

    fn status(&mut self, status: &Status) {
        self.line(DIM, &status.to_string());
    }

    async fn ask(&mut self, call: &Call, change: Option<&Change>) -> Answer {
        // What was typed before the call was shown is no answer to it.
        if self.editor.is_some() {
            _ = tcflush(io::stdin(), QueueSelector::IFlush);
        }
        self.preview(call, change);
        while let Some(editor) = &mut self.editor {
            let Ok(line) = editor.readline(QUESTION) else { return Answer::Stop };
            return match &*line.trim().to_lowercase() {
                "" => continue,
                "y" | "yes" => Answer::Yes,
                "n" | "no" => Answer::declined(),
                _ => Answer::No(format!("the user declined, and said: {}", line.trim())),
            };
        }
        self.note("With -p nobody can approve. `--mode auto` allows only edits and the sandbox.");
        Answer::No("it needs approval, and there is no user to ask".into())
    }
}

/// A closed pipe is no reason to abandon a turn, so errors are ignored.
fn styled(style: &str, text: &str) {
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let (style, reset) = if has_colour && style != PLAIN { (style, "\x1b[0m") } else { ("", "") };
    _ = io::stderr().write_all(format!("{style}{}{reset}", harmless(text)).as_bytes());
}

/// Spells out the characters by which a file or the model could redraw the screen, or disguise a command.
fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\n' | '\t' => shown.push(character),
            _ if reorders || character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
