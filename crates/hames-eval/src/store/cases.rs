//! The contract of a store, a clause at a time. `one` and `two` are handles on the same data.

use std::fmt::Debug;

use futures_util::future::{LocalBoxFuture, join, join_all};
use hames_kernel::{
    BoxError,
    seams::ops::{SessionRef, SessionStore, StoreError},
};
use tokio::time::{Instant, sleep};

use crate::guard::require;

type Checked = Result<(), BoxError>;
type Case<S> = for<'a> fn(&'a S, &'a S, &'a SessionRef) -> LocalBoxFuture<'a, Checked>;

pub(super) fn all<S: SessionStore>() -> Vec<(&'static str, Case<S>)> {
    macro_rules! named {
        ($($case:ident,)*) => {
            vec![$((stringify!($case), |one, two, at| Box::pin($case(one, two, at))),)*]
        };
    }
    named![
        records_load_in_order_by_page,
        records_are_kept_exactly,
        keys_are_kept_apart,
        affinity_does_not_name_a_session,
        an_append_must_follow_the_last_record,
        an_append_needs_the_lease,
        an_append_is_seen_whole_or_not_at_all,
        one_of_racing_appends_wins,
        a_lease_has_one_holder,
        one_of_racing_leases_wins,
        an_expired_lease_is_taken_over,
        a_renewal_extends_the_lease,
        a_checkpoint_is_the_holders_last_or_none,
        a_rewrite_is_whole_or_nothing_and_drops_the_checkpoint,
    ]
}

fn lines(numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|number| format!(r#"{{"n":{number}}}"#)).collect()
}

async fn begin(store: &impl SessionStore, at: &SessionRef, records: &[String]) -> Checked {
    store.lease(at, "a").await?;
    Ok(store.append(at, "a", 0, records).await?)
}

async fn holds(store: &impl SessionStore, at: &SessionRef, records: &[String]) -> Checked {
    let found = store.load(at, 0, records.len() + 1).await?;
    let same = found.iter().zip(records).take_while(|(found, wanted)| found == wanted).count();
    let (wanted, loaded) = (records.len(), found.len());
    require!(found == records, "{wanted} records were appended; {loaded} loaded, {same} the same");
    Ok(())
}

fn refused<T: Debug>(what: &str, got: Result<T, StoreError>, wanted: &StoreError) -> Checked {
    let kind = std::mem::discriminant;
    let as_wanted = got.as_ref().is_err_and(|error| kind(error) == kind(wanted));
    require!(as_wanted, "{what} must fail with `{wanted:?}`, but gave {got:?}");
    Ok(())
}

async fn records_load_in_order_by_page<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    holds(two, at, &[]).await?;
    begin(one, at, &lines(0..3)).await?;
    one.append(at, "a", 3, &lines(3..1200)).await?;
    for (from, limit, wanted) in [
        (0, 2, 0..2),
        (2, 10, 2..12),
        (5, 0, 5..5),
        (1190, 256, 1190..1200),
        (1200, 1, 0..0),
        (u64::MAX, 1, 0..0),
        (1, usize::MAX, 1..1200),
    ] {
        let found = two.load(at, from, limit).await?;
        require!(found == lines(wanted.clone()), "{limit} records from {from} must be {wanted:?}");
    }
    Ok(())
}

async fn records_are_kept_exactly<S: SessionStore>(one: &S, two: &S, at: &SessionRef) -> Checked {
    let records = [
        r#"{"b": 1.10,  "a":18446744073709551615,"a":1e2}"#.into(),
        r#"{"text":"\u0000\n\\ '; DROP TABLE x; -- $1 ? é 日本 🦀"}"#.into(),
        format!(r#"{{"large":"{}"}}"#, "0123456789abcdef".repeat(1 << 18)),
    ];
    begin(one, at, &records).await?;
    holds(two, at, &records).await
}

async fn keys_are_kept_apart<S: SessionStore>(one: &S, two: &S, at: &SessionRef) -> Checked {
    let endings = ["", "a", "A", "a ", "a/", "a/../a", "%", "_", "'\"", "\u{e9}", "e\u{301}"];
    let keys = endings.map(|ending| SessionRef::new(format!("{}{ending}", at.key)));
    for (n, key) in keys.iter().enumerate() {
        begin(one, key, &lines(n..n + 1)).await.map_err(|fault| format!("{key:?}: {fault}"))?;
    }
    for (n, key) in keys.iter().enumerate() {
        holds(two, key, &lines(n..n + 1)).await?;
    }
    Ok(())
}

async fn affinity_does_not_name_a_session<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    let (at, other) = (at.clone().with_affinity("near"), format!("{}/other", at.key));
    begin(one, &at, &lines(0..2)).await?;
    holds(two, &at, &lines(0..2)).await?;
    holds(two, &SessionRef::new(other).with_affinity("near"), &[]).await
}

async fn an_append_must_follow_the_last_record<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    begin(one, at, &lines(0..2)).await?;
    for wrong in [0, 1, 3] {
        let appended = two.append(at, "a", wrong, &lines(7..10)).await;
        refused(&format!("an append at {wrong} of 2"), appended, &StoreError::Conflict)?;
    }
    two.append(at, "a", 2, &lines(2..3)).await?;
    holds(one, at, &lines(0..3)).await
}

async fn an_append_needs_the_lease<S: SessionStore>(one: &S, two: &S, at: &SessionRef) -> Checked {
    let (record, leased) = (lines(0..1), &StoreError::Leased);
    refused("an append before any lease", one.append(at, "a", 0, &record).await, leased)?;
    one.lease(at, "a").await?;
    refused("another's append", two.append(at, "b", 0, &record).await, leased)?;
    one.release(at, "a").await?;
    refused("an append after release", one.append(at, "a", 0, &record).await, leased)?;
    holds(two, at, &[]).await
}

async fn an_append_is_seen_whole_or_not_at_all<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    let records = lines(0..500);
    let watch = async {
        for _ in 0..50 {
            let seen = two.load(at, 0, 500).await?.len();
            require!(seen % 500 == 0, "{seen} of an append's 500 records could be loaded");
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    let (appended, watched) = join(begin(one, at, &records), watch).await;
    appended.and(watched)
}

/// Of the results of eight rivals, the place of the one that succeeded.
fn winner<T: Debug>(
    results: Vec<Result<T, StoreError>>,
    lost: &StoreError,
) -> Result<usize, BoxError> {
    let first = results.iter().position(Result::is_ok).ok_or("no rival won")?;
    let mut others = results.into_iter().enumerate().filter(|(place, _)| *place != first);
    others.try_for_each(|(_, result)| refused("each rival but one", result, lost))?;
    Ok(first)
}

async fn one_of_racing_appends_wins<S: SessionStore>(one: &S, two: &S, at: &SessionRef) -> Checked {
    one.lease(at, "a").await?;
    let rivals = (0..8).map(async |n| [one, two][n % 2].append(at, "a", 0, &lines(n..n + 3)).await);
    let won = winner(join_all(rivals).await, &StoreError::Conflict)?;
    holds(two, at, &lines(won..won + 3)).await
}

async fn a_lease_has_one_holder<S: SessionStore>(one: &S, two: &S, at: &SessionRef) -> Checked {
    one.release(at, "a").await?;
    let (start, term) = (Instant::now(), one.lease(at, "a").await?);
    require!(!term.is_zero(), "a lease must last");
    two.release(at, "b").await?;
    let second = two.lease(at, "b").await;
    // On a stalled machine the lease may really have run out.
    if start.elapsed() < term {
        refused("a second lease", second, &StoreError::Leased)?;
    }
    one.release(at, "a").await?;
    two.lease(at, "b").await?;
    Ok(())
}

async fn one_of_racing_leases_wins<S: SessionStore>(one: &S, two: &S, at: &SessionRef) -> Checked {
    let start = Instant::now();
    let rivals = (0..8).map(async |n| [one, two][n % 2].lease(at, &n.to_string()).await);
    let results = join_all(rivals).await;
    if results.iter().flatten().all(|term| start.elapsed() < *term) {
        winner(results, &StoreError::Leased)?;
    }
    Ok(())
}

async fn an_expired_lease_is_taken_over<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    sleep(one.lease(at, "a").await?.mul_f32(1.1)).await;
    // Until someone takes over, a slow worker loses nothing.
    one.append(at, "a", 0, &lines(0..1)).await?;
    two.lease(at, "b").await.map_err(|fault| format!("the lease did not expire: {fault}"))?;
    let late = one.append(at, "a", 1, &lines(9..10)).await;
    refused("the old holder's append", late, &StoreError::Leased)?;
    one.release(at, "a").await?;
    two.append(at, "b", 1, &lines(1..2)).await?;
    holds(one, at, &lines(0..2)).await
}

async fn a_renewal_extends_the_lease<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    let term = one.lease(at, "a").await?;
    sleep(term.mul_f32(0.7)).await;
    let (renewed, next) = (Instant::now(), one.lease(at, "a").await?);
    sleep(term.mul_f32(0.4)).await;
    let taken = two.lease(at, "b").await;
    if renewed.elapsed() < next {
        refused("taking a renewed lease", taken, &StoreError::Leased)?;
    }
    Ok(())
}

async fn a_checkpoint_is_the_holders_last_or_none<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    require!(two.load_checkpoint(at).await?.is_none(), "a new session must have no checkpoint");
    begin(one, at, &lines(0..1)).await?;
    one.save_checkpoint(at, "a", "first").await?;
    one.save_checkpoint(at, "a", "last").await?;
    _ = two.save_checkpoint(at, "b", "another's").await;
    let found = two.load_checkpoint(at).await?;
    require!(found.as_deref().is_none_or(|it| it == "last"), "the checkpoint is {found:?}");
    Ok(())
}

/// A store that cannot erase passes, if it says so and changes nothing.
async fn a_rewrite_is_whole_or_nothing_and_drops_the_checkpoint<S: SessionStore>(
    one: &S,
    two: &S,
    at: &SessionRef,
) -> Checked {
    let (mut records, erased) = (lines(0..4), [(1, "{}".to_string())]);
    begin(one, at, &records[..3]).await?;
    one.save_checkpoint(at, "a", "before").await?;
    for (holder, seq) in [("b", 3), ("a", 2)] {
        let rewritten = two.rewrite(at, holder, seq, &records[3..], &erased).await;
        require!(rewritten.is_err(), "a rewrite must be refused whenever an append would be");
    }
    holds(two, at, &records[..3]).await?;
    if one.rewrite(at, "a", 3, &records[3..], &erased).await.is_err() {
        return holds(two, at, &records[..3]).await;
    }
    require!(two.load_checkpoint(at).await?.is_none(), "a rewrite must drop the checkpoint");
    records[1] = "{}".into();
    holds(two, at, &records).await
}
