//! A journal is refused, or loads as a session that can be shown, exported, forked and run.
#![no_main]

use fuzz::journal::{AGENT, answers, assert_reloads, import};
use hames::protocol::Request;
use hames_eval::transcript;

fuzz::target!(|bytes| _ = check(bytes));

fn check(bytes: &[u8]) -> Option<()> {
    let session = import(bytes)?;
    fuzz::block_on(async {
        transcript(&session.records().await.unwrap());
        fuzz::encode_everywhere(&Request::new(session.messages()));
        assert_reloads(&session).await;

        let fork = session.fork(bytes.len() as u64 % (session.record_count() + 1)).await.unwrap();
        _ = AGENT.run(&fork, "Go on").await;
        assert_reloads(&fork).await;

        _ = AGENT.run(&session, answers(&session)).await;
        assert_reloads(&session).await;
    });
    Some(())
}
