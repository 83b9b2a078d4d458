//! The store seam: where journals are kept.

use std::{future::ready, time::Duration};

use hames_protocol::erase;
pub use hames_protocol::run::{SessionRef, StoreError, Write};

/// Keeps journals. A record is one line of JSON, numbered from 0, which the store need not understand.
///
/// A call that panics or takes more than 60 s has failed.
#[auto_impl::auto_impl(Arc)]
#[allow(unused_variables)]
pub trait SessionStore: Send + Sync + 'static {
    /// Up to `limit` records in order, starting at number `from`, exactly as appended. Fewer means that there are
    /// no more; an unknown session has none.
    fn load(
        &self,
        session: &SessionRef,
        from: u64,
        limit: usize,
    ) -> impl Future<Output = Result<Vec<String>, StoreError>> + Send;

    /// Adds all of `records` durably, or none, the first as number `at`.
    ///
    /// Fails with [`StoreError::Leased`] unless `holder` is the last to have taken the lease and has not released
    /// it, and with [`StoreError::Conflict`] unless the session has exactly `at` records.
    fn append(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Takes or renews the session's lease for `holder`, and says how long it lasts.
    ///
    /// Fails with [`StoreError::Leased`] while another holder's lease has not expired.
    fn lease(
        &self,
        session: &SessionRef,
        holder: &str,
    ) -> impl Future<Output = Result<Duration, StoreError>> + Send;

    /// Gives up the lease, if `holder` has it.
    fn release(
        &self,
        session: &SessionRef,
        holder: &str,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Appends like [`append`](Self::append), puts each of `replaced` in place of the record with its number, and drops
    /// the checkpoint: all of this or none. By default it fails, so that nothing can be erased.
    fn rewrite(
        &self,
        session: &SessionRef,
        holder: &str,
        at: u64,
        records: &[String],
        replaced: &[(u64, String)],
    ) -> impl Future<Output = Result<(), StoreError>> + Send {
        ready(Err(StoreError::Failed("it cannot erase: implement `SessionStore::rewrite`".into())))
    }

    /// Every write of a session comes through here, to [`append`](Self::append) or [`rewrite`](Self::rewrite).
    /// Override it to keep [`Write::standing`] with the records.
    fn write(
        &self,
        session: &SessionRef,
        holder: &str,
        write: Write<'_>,
    ) -> impl Future<Output = Result<(), StoreError>> + Send {
        async move {
            match write.replaced {
                [] => self.append(session, holder, write.at, write.records).await,
                replaced => self.rewrite(session, holder, write.at, write.records, replaced).await,
            }
        }
    }

    /// Keeps `checkpoint` in place of the session's last, if `holder` may append. It goes when the session does. By
    /// default none is kept, and opening a session reads all its records.
    fn save_checkpoint(
        &self,
        session: &SessionRef,
        holder: &str,
        checkpoint: &str,
    ) -> impl Future<Output = Result<(), StoreError>> + Send {
        ready(Ok(()))
    }

    /// The session's checkpoint, if it has one.
    fn load_checkpoint(
        &self,
        session: &SessionRef,
    ) -> impl Future<Output = Result<Option<String>, StoreError>> + Send {
        ready(Ok(None))
    }
}

erase!(DynStore for SessionStore {
    async fn load(session: &'a SessionRef, from: u64, limit: usize) -> Result<Vec<String>, StoreError>;
    async fn write(session: &'a SessionRef, holder: &'a str, write: Write<'a>) -> Result<(), StoreError>;
    async fn lease(session: &'a SessionRef, holder: &'a str) -> Result<Duration, StoreError>;
    async fn release(session: &'a SessionRef, holder: &'a str) -> Result<(), StoreError>;
    async fn save_checkpoint(session: &'a SessionRef, holder: &'a str, checkpoint: &'a str) -> Result<(), StoreError>;
    async fn load_checkpoint(session: &'a SessionRef) -> Result<Option<String>, StoreError>;
});
