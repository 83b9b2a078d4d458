//! The command line, which `cargo xtask fleet` reads too.

/// Runs real worker processes under faults, and checks that every session completes. The last line is JSON.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Args {
    /// What schedules the sessions. Temporal keeps its journals in PostgreSQL.
    #[arg(long)]
    pub(crate) engine: Engine,
    /// What to show.
    #[arg(long, default_value = "faults")]
    pub(crate) check: Check,
    /// Worker processes.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) workers: u16,
    /// Sessions, each with an approval, a timer, a deadline and a child.
    #[arg(long, default_value_t = 300)]
    pub(crate) sessions: u32,
    /// Signals to workers: SIGKILL, SIGSTOP and SIGTERM in turn.
    #[arg(long, default_value_t = 30)]
    pub(crate) kills: u32,
    /// Reach PostgreSQL through PgBouncer in transaction mode.
    #[arg(long)]
    pub(crate) pgbouncer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Engine {
    Sqlite,
    Postgres,
    Temporal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Check {
    /// Nothing is lost or repeated, although workers are signalled and the server restarts.
    Faults,
    /// A rolling restart with SIGTERM leaves no call with an unknown outcome.
    Rolling,
    /// On PostgreSQL, in a release build: latency, CPU, and the cost of idle sessions.
    Figures,
    /// On Temporal: the payloads of a session of 2,000 turns with a result of 20 MB.
    Payloads,
}
