//! Reserve, then settle or reverse. Each step is one transaction, and repeating one changes nothing.

use hames::{
    PreLlm, TurnPlan, Usage,
    hooks::Stopped,
    prelude::*,
    seams::ops::{Admission, Meter, ModelCall},
};
use sqlx::{Sqlite, SqlitePool, Transaction, query, query_as, query_scalar};

/// Credits, shared by every session and process that opens the same file.
#[derive(Clone, Debug)]
pub struct Wallet(pub(crate) SqlitePool);

/// Where a wallet's credits are. The first three add up to all that was put in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statement {
    /// Free to spend.
    pub available: i64,
    /// Set aside for calls that have not ended.
    pub reserved: i64,
    /// Paid for images.
    pub spent: i64,
    /// What the models have used. Tokens are counted, not charged.
    pub tokens: i64,
}

/// Why a payment was not made.
#[derive(Debug, thiserror::Error)]
pub enum WalletError {
    /// There is too little in it.
    #[error("the wallet is empty; top it up to go on")]
    Empty,
    /// The reservation was reversed before it could be settled.
    #[error("the reservation has lapsed, and nothing was charged")]
    Lapsed,
    /// The database failed.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

impl Wallet {
    /// Adds credits.
    pub async fn top_up(&self, credits: u32) -> sqlx::Result<()> {
        query("UPDATE wallet SET available = available + ?").bind(credits).execute(&self.0).await?;
        Ok(())
    }

    /// The wallet at one moment.
    pub async fn statement(&self) -> sqlx::Result<Statement> {
        let sql = "SELECT available, tokens,
            (SELECT coalesce(sum(credits), 0) FROM charges WHERE state = 'reserved'),
            (SELECT coalesce(sum(credits), 0) FROM charges WHERE state = 'settled') FROM wallet";
        let (available, tokens, reserved, spent) = query_as(sql).fetch_one(&self.0).await?;
        Ok(Statement { available, reserved, spent, tokens })
    }

    /// Sets credits aside under `key`, unless it already holds or has paid them.
    pub(crate) async fn reserve(
        &self,
        session: &str,
        key: &str,
        credits: u32,
    ) -> Result<(), WalletError> {
        let mut transaction = self.begin().await?;
        let hold = "INSERT INTO charges VALUES (?, ?, ?, 'reserved')
            ON CONFLICT DO UPDATE SET state = 'reserved' WHERE state = 'reversed'";
        let held =
            query(hold).bind(key).bind(session).bind(credits).execute(&mut *transaction).await?;
        if held.rows_affected() == 1 {
            let take =
                "UPDATE wallet SET available = available - ?1 WHERE available >= ?1 RETURNING id";
            let taken = query(take).bind(credits).fetch_optional(&mut *transaction).await?;
            taken.ok_or(WalletError::Empty)?;
        }
        Ok(transaction.commit().await?)
    }

    /// Makes the charge final once the transaction commits. Deliver what was bought in the same one.
    pub(crate) async fn settle(
        &self,
        key: &str,
    ) -> Result<Transaction<'static, Sqlite>, WalletError> {
        let mut transaction = self.begin().await?;
        let sql = "UPDATE charges SET state = 'settled' WHERE key = ? AND state != 'reversed' RETURNING key";
        query(sql).bind(key).fetch_optional(&mut *transaction).await?.ok_or(WalletError::Lapsed)?;
        Ok(transaction)
    }

    /// Gives back what `session` has reserved: under one key, or under all.
    pub(crate) async fn reverse(&self, session: &str, key: Option<&str>) -> sqlx::Result<()> {
        let mut transaction = self.begin().await?;
        let sql = "UPDATE charges SET state = 'reversed'
            WHERE session = ? AND state = 'reserved' AND key = coalesce(?, key) RETURNING credits";
        let freed: Vec<i64> =
            query_scalar(sql).bind(session).bind(key).fetch_all(&mut *transaction).await?;
        let refund =
            query("UPDATE wallet SET available = available + ?").bind(freed.iter().sum::<i64>());
        refund.execute(&mut *transaction).await?;
        transaction.commit().await
    }

    async fn begin(&self) -> sqlx::Result<Transaction<'static, Sqlite>> {
        self.0.begin_with("BEGIN IMMEDIATE").await
    }
}

/// A call that was cancelled, or whose process died, cannot reverse its own reservation. No call of a session runs
/// before a turn or after a run, so whatever it has reserved then is left over.
impl Hook for Wallet {
    async fn on_pre_llm(&self, turn: PreLlm<'_>) -> HookResult<TurnPlan> {
        self.reverse(&turn.run.session_id(), None).await?;
        Ok(TurnPlan::default())
    }

    async fn on_stop(&self, end: Stopped<'_>) -> HookResult<()> {
        Ok(self.reverse(&end.run.session_id(), None).await?)
    }
}

impl Meter for Wallet {
    async fn admit(&self, _: ModelCall<'_>) -> Result<Admission, BoxError> {
        Ok(match query_scalar("SELECT available FROM wallet").fetch_one(&self.0).await? {
            0_i64 => Admission::Refuse(WalletError::Empty.to_string()),
            _ => Admission::Admit,
        })
    }

    async fn record(&self, _: ModelCall<'_>, usage: Usage) -> Result<(), BoxError> {
        let tokens = i64::try_from(usage.total_tokens())?;
        query("UPDATE wallet SET tokens = tokens + ?").bind(tokens).execute(&self.0).await?;
        Ok(())
    }
}
