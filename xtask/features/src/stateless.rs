//! A stateless server opens the session for every message. That must cost the window, not the history.

use cpu_time::ProcessTime;
use hames::prelude::*;
use hames_store::SqlStore;

use crate::cases;

/// How many turns each figure is the mean of.
const SAMPLE: u32 = 100;

/// One conversation in a window of 32,000 tokens. A turn is a prompt, a call with a result of 1.6 kB, and a reply.
pub(crate) async fn turns(name: &str, store: SqlStore) -> Result<(), BoxError> {
    let turn = async |session: &Session| {
        let agent = cases::blobs(32_000, 1, 1, 1_600)?.build()?;
        // Building the agent is no part of a turn.
        let started = ProcessTime::now();
        agent.run(session, "And the next order, please?").await.answer()?;
        Ok::<_, BoxError>(started.elapsed())
    };
    let open = async || Session::open(store.clone(), "stateless").await;
    let (kept_open, mut done) = (open().await?, 0);
    for at in [300, 10_000] {
        for _ in done..at - SAMPLE {
            turn(&kept_open).await?;
        }
        let (mut stateless, mut stateful) = (std::time::Duration::ZERO, std::time::Duration::ZERO);
        for _ in 0..SAMPLE {
            stateful += turn(&kept_open).await?;
        }
        for _ in 0..SAMPLE {
            let started = ProcessTime::now();
            let session = open().await?;
            stateless += started.elapsed() + turn(&session).await?;
            let closing = ProcessTime::now();
            drop(session);
            stateless += closing.elapsed();
        }
        done = at + SAMPLE;
        println!(
            "| {name} | {at} | {} | {} |",
            (stateless / SAMPLE).as_micros(),
            (stateful / SAMPLE).as_micros()
        );
    }
    Ok(())
}
