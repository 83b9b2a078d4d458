//! Sends a turn down a connection, with its waits and faults.

use std::io;

use hames_protocol::{Dialect, Error, ErrorKind};

use super::{
    Fault,
    refusal::Refusal,
    write::{Draft, Step, to_binary},
};
use crate::{event_stream, faux::ScriptEvent, http::Connection};

const JSON: &str = "application/json";

fn headers(dialect: Dialect, content_type: Option<&str>, id: &str) -> Vec<(String, String)> {
    let name = match dialect {
        Dialect::Anthropic => "request-id",
        Dialect::Bedrock => "x-amzn-requestid",
        _ => "x-request-id",
    };
    let content_type = content_type.map(|value| ("content-type".into(), value.into()));
    content_type.into_iter().chain([(name.into(), id.into())]).collect()
}

pub(super) async fn refuse(
    connection: &mut Connection,
    dialect: Dialect,
    refusal: &Refusal,
) -> io::Result<()> {
    let Error { request_id, retry_after, kind, retryable, .. } = &refusal.error;
    let mut headers = headers(dialect, Some(JSON), request_id.as_deref().unwrap_or("req_faux"));
    // Gemini gives the wait in the body.
    if let Some(wait) = retry_after.filter(|_| dialect != Dialect::Gemini) {
        headers.push(("retry-after".into(), wait.as_secs_f64().to_string()));
    }
    if *retryable != Error::new(*kind, "").retryable {
        headers.push(("x-should-retry".into(), retryable.to_string()));
    }
    let body = refusal.body(dialect).to_string();
    connection.respond(refusal.status(dialect), &headers, body.as_bytes()).await
}

pub(super) struct Stage<'a> {
    connection: &'a mut Connection,
    draft: Draft,
    faults: Vec<Fault>,
    streams: bool,
    /// Bytes of the body so far, once the head has been sent.
    sent: Option<usize>,
    request_id: String,
}

impl<'a> Stage<'a> {
    pub(super) fn new(connection: &'a mut Connection, draft: Draft, faults: Vec<Fault>) -> Self {
        let streams = draft.stream && !faults.contains(&Fault::Unstreamed);
        Self { connection, draft, faults, streams, sent: None, request_id: String::new() }
    }

    pub(super) async fn play(mut self, number: usize, events: Vec<ScriptEvent>) -> io::Result<()> {
        self.draft.number = number;
        self.request_id = format!("req_faux_{number}");
        // Some dialects report usage from the first frame on.
        for event in &events {
            match event {
                ScriptEvent::Extra(extra) => self.draft.extras.push(extra.clone()),
                ScriptEvent::Usage(usage) => self.draft.usage = Some(*usage),
                ScriptEvent::Fail(Error { request_id: Some(id), .. }) => {
                    self.request_id.clone_from(id)
                }
                _ => {}
            }
        }
        if self.faults.contains(&Fault::ErrorIn200) {
            self.begin().await?;
        }
        let fails_first = matches!(
            events.iter().find(|event| !matches!(event, ScriptEvent::Wait(_))),
            Some(ScriptEvent::Fail(_))
        );
        for event in events {
            if !fails_first {
                self.begin().await?;
            }
            match event {
                ScriptEvent::Open(kind) => {
                    self.draft.open(kind);
                    self.step(Step::Open).await?;
                }
                ScriptEvent::Delta(text) => {
                    self.draft.append(&text);
                    self.step(Step::Delta(&text)).await?;
                }
                ScriptEvent::Close => {
                    self.draft.close();
                    self.step(Step::Close).await?;
                }
                ScriptEvent::Wait(wait) => self.connection.wait(wait.over()).await?,
                ScriptEvent::Usage(_) | ScriptEvent::Extra(_) => {}
                ScriptEvent::Stop(_) if self.streams && self.faults.contains(&Fault::NoEnding) => {}
                ScriptEvent::Stop(reason) => {
                    self.draft.stop(reason);
                    if self.streams {
                        self.step(Step::Stop).await?;
                    } else {
                        self.send(self.draft.whole().to_string()).await?;
                    }
                }
                ScriptEvent::Fail(error) => return self.fail(error).await,
            }
        }
        self.connection.end().await
    }

    async fn begin(&mut self) -> io::Result<()> {
        if self.sent.is_some() { Ok(()) } else { self.step(Step::Begin).await }
    }

    async fn fail(mut self, error: Error) -> io::Result<()> {
        match error.kind {
            ErrorKind::Transport => return self.connection.hang_up().await,
            ErrorKind::Protocol => self.send("data: {\"cannot be\": parsed\n\n".into()).await?,
            _ if self.sent.is_some() => self.step(Step::Fail(&error.into())).await?,
            _ => return refuse(self.connection, self.draft.dialect, &error.into()).await,
        }
        self.connection.end().await
    }

    async fn step(&mut self, step: Step<'_>) -> io::Result<()> {
        if !self.streams {
            return Ok(());
        }
        let frames = self.draft.frames(step);
        self.send(frames).await
    }

    async fn send(&mut self, mut text: String) -> io::Result<()> {
        let is_binary = self.streams && self.draft.dialect == Dialect::Bedrock;
        let stream_type = if is_binary { event_stream::CONTENT_TYPE } else { "text/event-stream" };
        let mut content_type = Some(if self.streams { stream_type } else { JSON });
        let (mut piece, mut limit) = (usize::MAX, usize::MAX);
        for fault in &self.faults {
            match fault {
                Fault::ContentType(other) => content_type = other.as_deref(),
                Fault::Prepend(first) if self.sent.is_none() => text.insert_str(0, first),
                Fault::Replace(from, to) => text = text.replace(from, to),
                Fault::Split(bytes) => piece = (*bytes).max(1),
                Fault::CutAfter(bytes) => limit = *bytes,
                _ => {}
            }
        }
        if self.sent.is_none() {
            self.connection.head(200, &headers(self.draft.dialect, content_type, &self.request_id));
        }
        let sent = self.sent.get_or_insert(0);
        let bytes = if is_binary { to_binary(&text) } else { text.into_bytes() };
        let bytes = &bytes[..bytes.len().min(limit - *sent)];
        *sent += bytes.len();
        bytes.chunks(piece).for_each(|piece| self.connection.chunk(piece));
        if *sent == limit { self.connection.hang_up().await } else { Ok(()) }
    }
}
