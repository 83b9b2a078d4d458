//! Long conversations in SQLite: opening, listing, searching, rewinding, erasing and importing them.

use std::{
    cell::RefCell,
    collections::HashMap,
    fmt::Debug,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use hames::{
    AgentBuilder, Speaker,
    compaction::READ_BACK,
    prelude::*,
    protocol::{Part, Role, ToolCall, ToolResult},
    session::Said,
};
use hames_store::SqlStore;
use serde_json::json;

use crate::{
    cases::time,
    player::Player,
    prose::prose,
    table::{Table, Timed, check, timed},
};

const SMALL_WINDOW: u64 = 32_000;
/// A prompt, a reply with a call, its result, and the answer.
const SAID_IN_A_TURN: usize = 4;
const PAGE: usize = 50;
/// Only the second prompt has this word.
const NEEDLE: &str = "Ouagadougou";

/// Looks an order up.
#[tool(read_only)]
async fn look_up() -> String {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    prose(CALLS.fetch_add(1, Relaxed), 1_600)
}

/// An agent that answers each prompt after one call.
pub(crate) fn clerk() -> Result<AgentBuilder, BoxError> {
    let model = Player::new(SMALL_WINDOW)?.always_calling("look_up", &json!({}));
    Ok(Agent::builder(model.writing(vec![prose(0, 200)])).tool(look_up))
}

pub(crate) async fn rows(table: &Table) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let store = SqlStore::open(folder.path().join("history.db")).await?;
    let stored = Stored { store, said: RefCell::default() };
    let row =
        async |name, case: Case| table.row(name, 1_000, async |n| stored.time(case, n).await).await;
    row("turns behind a checkpoint, opened 10 times", Case::Open).await?;
    row("turns, of which the last page is listed 10 times", Case::LastPage).await?;
    row("turns listed in pages of 50", Case::List).await?;
    row("turns searched by a read_back query", Case::Search).await?;
    row("turns, of which one result is erased", Case::Erase).await?;
    row("turns, of which the last is rewound", Case::Rewind).await?;
    let in_view = async |n| stored.open_whole_window(n).await;
    table.row("turns in a checkpoint's window, opened", 500, in_view).await?;
    table.row("turns imported", 1_000, import).await?;
    table.row("results of one run, searched by a read_back query", 300, search_in_run).await?;
    stored.store.close().await;
    Ok(())
}

#[derive(Clone, Copy)]
enum Case {
    Open,
    LastPage,
    List,
    Search,
    Erase,
    Rewind,
}

/// One conversation of each length, which the cases share because it takes long to make.
struct Stored {
    store: SqlStore,
    /// By length, what each said when it was made.
    said: RefCell<HashMap<usize, Vec<Said>>>,
}

impl Stored {
    async fn open(&self, turns: usize) -> Result<Session, BoxError> {
        if !self.said.borrow().contains_key(&turns) {
            let (agent, session) = (clerk()?.build()?, Session::new());
            for turn in 0..turns {
                let prompt = prose(turn, 80) + if turn == 1 { NEEDLE } else { "" };
                agent.run(&session, prompt).await.answer()?;
            }
            let said = session.conversation(None, usize::MAX).await?;
            self.said.borrow_mut().insert(turns, said);
            session.save_to(self.store.clone(), turns.to_string()).await?;
        }
        Ok(Session::open(self.store.clone(), turns.to_string()).await?)
    }

    async fn time(&self, case: Case, turns: usize) -> Timed {
        let session = self.open(turns).await?;
        let id_from_end =
            |back: usize| self.said.borrow()[&turns][turns * SAID_IN_A_TURN - back].id;
        match case {
            Case::Open => {
                let open = async || Ok(self.open(turns).await?.record_count());
                ten_times(session.record_count(), open).await
            }
            Case::LastPage => {
                let after = Some(id_from_end(PAGE + 1));
                ten_times(PAGE, async || Ok(session.conversation(after, PAGE).await?.len())).await
            }
            Case::List => timed(turns * SAID_IN_A_TURN, list(&session)).await,
            Case::Search => search(&session, SMALL_WINDOW, "Where was it?".into(), NEEDLE).await,
            Case::Erase => {
                let id = id_from_end(turns / 2 * SAID_IN_A_TURN + 2);
                let took = timed((), async { Ok(session.erase(id).await?) }).await?;
                let said = session.conversation(Some(id - 1), 1).await?;
                check(said.first().map(|it| it.message.text()), Some("[erased]".into()))?;
                Ok(took)
            }
            Case::Rewind => {
                let after = Some(id_from_end(1));
                let before = session.conversation(after, usize::MAX).await?;
                clerk()?.build()?.run(&session, "Never mind.").await.answer()?;
                let since = session.conversation(after, usize::MAX).await?;
                let prompt =
                    since.iter().rfind(|it| it.speaker == Speaker::User).ok_or("no prompt")?;
                let took = timed((), async { Ok(session.rewind(prompt.id).await?) }).await?;
                check(session.conversation(after, usize::MAX).await?.len(), before.len())?;
                Ok(took)
            }
        }
    }

    /// Nothing has been compacted, so the checkpoint holds every message.
    async fn open_whole_window(&self, turns: usize) -> Timed {
        let key = format!("whole/{turns}");
        if self.store.info(&key).await?.is_none() {
            Session::from_messages(messages(turns))?
                .save_to(self.store.clone(), key.clone())
                .await?;
        }
        let open = async { Ok(Session::open(self.store.clone(), key).await?.messages().len()) };
        timed(turns * SAID_IN_A_TURN, open).await
    }
}

async fn ten_times<T: PartialEq + Debug + Copy>(
    expected: T,
    work: impl AsyncFn() -> Result<T, BoxError>,
) -> Timed {
    let mut took = Duration::ZERO;
    for _ in 0..10 {
        took += timed(expected, work()).await?;
    }
    Ok(took)
}

async fn list(session: &Session) -> Result<usize, BoxError> {
    let (mut after, mut count) = (None, 0);
    loop {
        let page = session.conversation(after, PAGE).await?;
        let Some(last) = page.last() else { return Ok(count) };
        (after, count) = (Some(last.id), count + page.len());
    }
}

/// One turn, in which the model searches for `word` among common ones.
async fn search(session: &Session, window: u64, input: Input, word: &str) -> Timed {
    let query = json!({"query": format!("the refund in {word}")});
    let agent = Agent::builder(Player::new(window)?.calling(1, 1, READ_BACK, &query)).tool(look_up);
    let took = time(agent, session, input, 1).await?;
    let messages = session.messages();
    let found = messages.iter().flat_map(Message::tool_results).last().map(ToolResult::text);
    check(found.is_some_and(|text| text.contains(word)), true).map(|()| took)
}

/// The search is part of a long run with a large window, so many messages since the prompt are in view.
async fn search_in_run(results: usize) -> Timed {
    let (session, window) = (Session::new(), 100 * results as u64);
    let agent = Agent::builder(Player::new(window)?.calling(results, 1, "look_up", &json!({})));
    let agent = agent.tool(look_up).max_turns(results as u32).build()?;
    check(agent.run(&session, "Go").await.stop, RunStop::MaxTurns)?;
    search(&session, window, Input::resume(), "Lisbon").await
}

fn messages(turns: usize) -> Vec<Message> {
    let turn = |turn| {
        let id = format!("call_{turn}");
        [
            Message::user(prose(turn, 80)),
            Message::new(Role::Assistant, [Part::ToolCall(ToolCall::new(&id, "look_up", "{}"))]),
            ToolResult::new(&id, prose(turn, 1_600)).into(),
            Message::assistant(prose(turn, 200)),
        ]
    };
    (0..turns).flat_map(turn).collect()
}

async fn import(turns: usize) -> Timed {
    let messages = messages(turns);
    timed(messages.len(), async { Ok(Session::from_messages(messages)?.messages().len()) }).await
}
