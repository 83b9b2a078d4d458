use std::{sync::Arc, time::Duration};

use hames_kernel::{
    Agent, Call, ChildRef, Hook, HookResult, Input, PreLlm, RunEvent, RunResult, Session,
    SessionError, TurnPlan,
    journal::{Entry, Record},
};
use hames_protocol::{Adapter, EventStream, ModelInfo, Request};

use crate::{log::Log, timeline::transcript};

/// All that can be seen of one finished run, for [`Checker`](crate::Checker)s to read. Any agent on any model can be recorded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordedRun {
    /// Its events, children's included.
    pub events: Vec<RunEvent>,
    /// What the root agent's model was asked, in order.
    pub requests: Vec<Request>,
    /// The session's whole journal when the run ended, earlier runs included.
    pub journal: Vec<Record>,
    /// The number of this run's first record.
    pub first_record: u64,
    /// How it ended.
    pub result: RunResult,
}

impl RecordedRun {
    /// Runs `agent` to its end. Fails only if the journal cannot be read afterwards.
    pub async fn capture(
        agent: &Agent,
        session: &Session,
        input: impl Into<Input>,
    ) -> Result<Self, SessionError> {
        Self::capture_within(agent, session, input.into(), Duration::MAX).await
    }

    /// Aborts the run once `limit` has passed, and records that too.
    pub(crate) async fn capture_within(
        agent: &Agent,
        session: &Session,
        input: Input,
        limit: Duration,
    ) -> Result<Self, SessionError> {
        let (known, log) = (session.record_count(), Arc::new(Log::new(usize::MAX)));
        let mut run = agent.run(session, input.hook(LogRequests(log.clone())));
        let (handle, mut events) = (run.handle(), Vec::new());
        let result = {
            let mut watch = std::pin::pin!(async {
                while let Some(event) = run.next().await {
                    events.push(event);
                }
                run.await
            });
            tokio::select! {
                biased;
                result = &mut watch => result,
                // On a paused clock even the longest sleep ends.
                () = async { tokio::time::sleep(limit).await }, if limit != Duration::MAX => {
                    handle.abort();
                    watch.await
                }
            }
        };
        let journal = session.records().await?;
        let is_start = |record: &&Record| {
            record.seq >= known && record.child.is_none() && record.entry == Entry::RunStarted
        };
        let first_record = journal.iter().rfind(is_start).map_or(journal.len() as u64, |it| it.seq);
        Ok(Self { events, requests: log.entries(), journal, first_record, result })
    }

    /// The records that this run wrote.
    pub fn records(&self) -> &[Record] {
        &self.journal[self.journal.partition_point(|record| record.seq < self.first_record)..]
    }

    /// Each event with its place in [`events`](Self::events) and the child that it belongs to, if any.
    pub fn flat_events(&self) -> impl Iterator<Item = (usize, Option<&ChildRef>, &RunEvent)> {
        self.events.iter().enumerate().map(|(index, event)| match event {
            RunEvent::Child { path, event } => (index, path.last(), &**event),
            event => (index, None, event),
        })
    }

    /// The calls whose tools started, in that order, children's and nested ones included.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.flat_events().filter_map(|(.., event)| match event {
            RunEvent::ToolDispatched { call, .. } => Some(&**call),
            _ => None,
        })
    }

    /// The session so far, as a [`transcript`].
    pub fn transcript(&self) -> String {
        transcript(&self.journal)
    }

    /// Each request with the number of the record that says it was sent.
    pub(crate) fn sent(&self) -> impl Iterator<Item = (u64, &Request)> {
        let is_request = |record: &&Record| {
            record.child.is_none() && matches!(record.entry, Entry::Requested { .. })
        };
        self.records().iter().filter(is_request).map(|record| record.seq).zip(&self.requests)
    }
}

/// Logs the requests. This hook runs last, so it wraps whichever model the other hooks chose.
struct LogRequests(Arc<Log<Request>>);

impl Hook for LogRequests {
    async fn on_pre_llm(&self, turn: PreLlm<'_>) -> HookResult<TurnPlan> {
        Ok(TurnPlan::default()
            .model(LoggedModel { model: turn.model.clone(), log: self.0.clone() }))
    }
}

struct LoggedModel {
    model: Arc<dyn Adapter>,
    log: Arc<Log<Request>>,
}

impl Adapter for LoggedModel {
    fn stream(&self, request: Request) -> EventStream {
        self.log.push(request.clone());
        self.model.stream(request)
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }
}
