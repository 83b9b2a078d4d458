//! What the mock sends. A workload travels in the path of the URL, so the mock keeps no state.

#![allow(dead_code, reason = "the mock, the runner and the latency probe each use a part")]

use std::fmt;

const ASCII: [&str; 8] = [" The", " quick", " agent", " reads", " each", " token", ",", " then"];
const MIXED: [&str; 8] =
    [" naïve", " 日本語", " \"quoted\"", "\n\t", " 🦀", " C:\\dir", " Ωmega", " данные"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Workload {
    /// Turns that end in a call, before the one that answers.
    pub(crate) rounds: usize,
    /// Text deltas in each turn.
    pub(crate) deltas: usize,
    /// If not 0, each delta is this long; otherwise it is a word.
    pub(crate) delta_bytes: usize,
    /// If not 0, the call is to `blob`, for a result this long.
    pub(crate) result_bytes: usize,
    /// If not 0, the call is to `write_note`, with content this long, sent 16 bytes at a time.
    pub(crate) input_bytes: usize,
    /// The wait before each delta.
    pub(crate) gap_ms: usize,
    /// 1 for text that is full of escapes and is not ASCII.
    pub(crate) mixed: usize,
}

impl Workload {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let numbers: Option<Vec<usize>> =
            text.split('-').map(|number| number.parse().ok()).collect();
        let [rounds, deltas, delta_bytes, result_bytes, input_bytes, gap_ms, mixed] =
            numbers?.try_into().ok()?;
        Some(Self { rounds, deltas, delta_bytes, result_bytes, input_bytes, gap_ms, mixed })
    }

    fn words(self) -> impl Iterator<Item = &'static str> {
        (if self.mixed == 0 { ASCII } else { MIXED }).into_iter().cycle()
    }

    /// That many bytes of prose, in lines.
    fn prose(self, bytes: usize) -> String {
        let line = self.words().take(15).chain([".\n"]).collect::<String>();
        line.repeat(bytes / line.len()) + &".".repeat(bytes % line.len())
    }

    /// The length of one turn's text.
    pub(crate) fn text_bytes(self) -> usize {
        match self.delta_bytes {
            0 => self.words().take(self.deltas).map(str::len).sum(),
            bytes => bytes * self.deltas,
        }
    }

    /// The text deltas of one turn.
    pub(crate) fn texts(self) -> impl Iterator<Item = String> {
        self.words().take(self.deltas).map(move |word| match self.delta_bytes {
            0 => word.into(),
            bytes => self.prose(bytes),
        })
    }

    /// The tool and input of each round's call.
    pub(crate) fn call(self) -> (&'static str, serde_json::Value) {
        match (self.result_bytes, self.input_bytes) {
            (0, 0) => ("add", serde_json::json!({"a": 17, "b": 25})),
            (bytes, 0) => ("blob", serde_json::json!({"bytes": bytes})),
            (_, bytes) => (
                "write_note",
                serde_json::json!({"path": "notes.md", "content": self.prose(bytes)}),
            ),
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, deltas, delta_bytes, result_bytes, input_bytes, gap_ms, mixed } = self;
        write!(f, "{rounds}-{deltas}-{delta_bytes}-{result_bytes}-{input_bytes}-{gap_ms}-{mixed}")
    }
}
