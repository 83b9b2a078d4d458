//! The client library of an imaginary service, with a stand-in for the service that a scripted model drives.

use futures_util::{Stream, StreamExt, future::ready};
use hames_eval::FauxAdapter;
use hames_protocol::{
    Adapter, ErrorKind, Event, Media, Message, Part, Request, Role, StopReason, ToolCall,
    ToolResult, ToolSpec,
};

pub(crate) const MAX_PICTURES: u64 = 12;
pub(crate) const MAX_PICTURE_BYTES: u64 = 5_000_000;

pub(crate) struct Prompt {
    pub(crate) preamble: String,
    pub(crate) lines: Vec<Line>,
    pub(crate) tools: Vec<ToolSpec>,
    pub(crate) limit: Option<u64>,
}

pub(crate) enum Line {
    Human(String),
    Bot(String),
    Picture(Media),
    Action { tool: String, input: String, outcome: String },
}

pub(crate) enum Chunk {
    Words(String),
    Action {
        tool: String,
        input: String,
    },
    /// The five counts do not overlap.
    Bill {
        fresh: u64,
        reused: u64,
        stored: u64,
        said: u64,
        pondered: u64,
    },
    Done(&'static str),
    Failed {
        code: u16,
        detail: String,
    },
}

pub(crate) struct Client(FauxAdapter);

impl Client {
    pub(crate) fn stand_in(model: FauxAdapter) -> Self {
        Self(model)
    }

    pub(crate) fn complete(&self, prompt: Prompt) -> impl Stream<Item = Chunk> + use<> {
        let mut request = Request::new(prompt.lines.into_iter().enumerate().flat_map(messages));
        (request.system, request.tools) = (prompt.preamble.into(), prompt.tools.into());
        request.settings.max_output_tokens = prompt.limit;
        self.0.stream(request).filter_map(|event| ready(chunk(event)))
    }
}

fn messages((number, line): (usize, Line)) -> Vec<Message> {
    match line {
        Line::Human(text) => vec![Message::user(text)],
        Line::Bot(text) => vec![Message::assistant(text)],
        Line::Picture(media) => vec![Message::new(Role::User, [Part::Media(media)])],
        Line::Action { tool, input, outcome } => {
            let call = Part::ToolCall(ToolCall::new(number.to_string(), tool, input));
            let result = ToolResult::new(number.to_string(), outcome);
            vec![Message::new(Role::Assistant, [call]), result.into()]
        }
    }
}

fn chunk(event: Event) -> Option<Chunk> {
    Some(match event {
        Event::TextDelta { text, .. } => Chunk::Words(text),
        Event::ToolCallEnd { call, .. } => {
            Chunk::Action { tool: call.name, input: call.arguments.to_string() }
        }
        Event::Usage(usage) if !usage.unknown => Chunk::Bill {
            fresh: usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            reused: usage.cache_read_tokens,
            stored: usage.cache_write_tokens,
            said: usage.output_tokens - usage.reasoning_tokens,
            pondered: usage.reasoning_tokens,
        },
        Event::Stop(stop) => match (stop.error, stop.reason) {
            (Some(error), _) => Chunk::Failed { code: code(error.kind), detail: error.message },
            (None, StopReason::MaxTokens) => Chunk::Done("limit"),
            (None, StopReason::Refusal) => Chunk::Done("declined"),
            (None, _) => Chunk::Done("finished"),
        },
        _ => return None,
    })
}

fn code(kind: ErrorKind) -> u16 {
    match kind {
        ErrorKind::InvalidRequest => 400,
        ErrorKind::Auth => 401,
        ErrorKind::Quota => 402,
        ErrorKind::NotFound => 404,
        ErrorKind::ContextOverflow => 413,
        ErrorKind::RateLimit => 429,
        ErrorKind::Overloaded => 503,
        _ => 500,
    }
}
