//! A checkpoint is only a short cut. Whole, stale, damaged or arbitrary, it opens as its journal replays, and the next
//! run does the same on both.
//!
//! The input is a journal, so that the checkpoints are those that Hames writes, of any state that it can be in.
#![no_main]

use fastrand::Rng;
use fuzz::journal::{AGENT, answers, assert_same, import};
use hames::{
    Session,
    seams::ops::{SessionRef, SessionStore},
};
use hames_eval::store::MemoryStore;

const KEY: &str = "s";

fuzz::target!(|bytes| _ = import(bytes).map(|journal| fuzz::block_on(check(&journal, bytes))));

async fn check(journal: &Session, bytes: &[u8]) -> Option<()> {
    let mut rng = Rng::with_seed(crc32fast::hash(bytes).into());
    let mut records: Vec<_> = journal.export().await.unwrap().lines().map(String::from).collect();
    // A checkpoint is due after this many bytes of records.
    records[0] += &" ".repeat(16 << 10);
    let store = stored(&records, None).await;
    let session = Session::open(store.clone(), KEY).await.unwrap();
    assert_same(&session, journal);

    if rng.bool() {
        session.edit(|notes| notes.record_decision("Tea.")).await.unwrap();
    } else {
        _ = AGENT.run(&session, answers(&session)).await;
    }
    let whole = store.load_checkpoint(&KEY.into()).await.unwrap()?;
    let id = rng.u64(..session.record_count());
    match rng.u8(..4) {
        0 => _ = session.rewind(id).await,
        1 => _ = session.erase(id).await,
        _ => {}
    }
    let checkpoint = match rng.u8(..8) {
        0 => String::from_utf8_lossy(bytes).into_owned(),
        1 => whole[..whole.floor_char_boundary(rng.usize(..whole.len()))].into(),
        2 | 3 => fuzz::change_text(&whole, &mut rng)?,
        _ => whole,
    };

    let mut records = store.records(KEY);
    records[0] = records[0].trim_end().into();
    let open = async |checkpoint| Session::open(stored(&records, checkpoint).await, KEY).await;
    let (opened, replayed) = (open(Some(&checkpoint)).await.unwrap(), open(None).await.unwrap());
    assert_same(&opened, &replayed);
    assert_same(&opened, &session);

    let has_prompt = rng.bool();
    for session in [&opened, &replayed] {
        _ = AGENT.run(session, if has_prompt { "Go on".into() } else { answers(session) }).await;
    }
    assert_same(&opened, &replayed);
    Some(())
}

async fn stored(records: &[String], checkpoint: Option<&String>) -> MemoryStore {
    let (store, at) = (MemoryStore::new(), &SessionRef::new(KEY));
    store.lease(at, "fuzz").await.unwrap();
    store.append(at, "fuzz", 0, records).await.unwrap();
    if let Some(checkpoint) = checkpoint {
        store.save_checkpoint(at, "fuzz", checkpoint).await.unwrap();
    }
    store.release(at, "fuzz").await.unwrap();
    store
}
