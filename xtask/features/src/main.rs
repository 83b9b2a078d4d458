//! Times each feature through its public interface, at one size and at ten times that.
//!
//! A first argument picks the cases whose names contain it, and a second sets their smaller size.

mod cases;
mod catalogues;
mod echo_server;
#[path = "../../bench/src/floor/client.rs"]
#[expect(dead_code, reason = "its client speaks no TLS")]
mod floor;
mod front_ends;
mod history;
mod mock;
mod network;
mod player;
mod prose;
#[path = "../../bench/src/mock/render.rs"]
mod render;
#[path = "../../bench/src/mock/service.rs"]
mod service;
mod stateless;
mod streaming;
mod table;
mod validation;
mod worker;
#[path = "../../bench/src/workload.rs"]
mod workload;

use cpu_time::ProcessTime;
use hames::{prelude::*, protocol::Dialect};
use hames_store::SqlStore;
use mock::Mock;
use table::Table;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let only = std::env::args().nth(1).unwrap_or_default();
    match only.as_str() {
        "serve" => return echo_server::serve(),
        mock::ARGUMENT => return mock::serve().await,
        _ => {}
    }
    // First, while the heap is still small.
    if "stores".contains(&only) {
        println!("| store | rounds | CPU µs a round | resident MiB |\n|---|---|---|---|");
        let folder = tempfile::tempdir()?;
        long_session("SQLite", SqlStore::open(folder.path().join("bench.db")).await?).await?;
        if let Ok(url) = std::env::var("HAMES_TEST_POSTGRES") {
            long_session("PostgreSQL", SqlStore::open(url).await?).await?;
        }
    }

    if "stateless".contains(&only) {
        println!("\n| store | turn | CPU µs a turn, opened anew | kept open |\n|---|---|---|---|");
        let folder = tempfile::tempdir()?;
        stateless::turns("SQLite", SqlStore::open(folder.path().join("bench.db")).await?).await?;
        if let Ok(url) = std::env::var("HAMES_TEST_POSTGRES") {
            stateless::turns("PostgreSQL", SqlStore::open(url).await?).await?;
        }
    }

    let table = Table::new(only, std::env::args().nth(2).map(|n| n.parse()).transpose()?);
    let mock = Mock::start()?;
    network::compare(&table, &mock).await?;
    table.print_head();
    loop_rows(&table).await?;
    history::rows(&table).await?;
    streaming::rows(&table).await?;
    validation::rows(&table).await?;
    catalogues::rows(&table).await?;
    network::rows(&table, &mock).await?;
    front_ends::rows(&table).await?;
    worker::rows(&table).await
}

async fn loop_rows(table: &Table) -> Result<(), BoxError> {
    for dialect in Dialect::ALL {
        let name = format!("deltas decoded by L1 alone, {dialect}");
        table.row(&name, 20_000, async |n| cases::decoding(dialect, n).await).await?;
    }
    table.row("images of 100 KB, over 100 rounds", 8, cases::images).await?;
    table.row("tools, over 100 rounds", 500, cases::tools).await?;
    table.row("safe calls in one batch", 1_000, async |n| cases::batch(true, n).await).await?;
    table.row("unsafe calls in one batch", 1_000, async |n| cases::batch(false, n).await).await?;
    table.row("safe calls, traced", 1_000, cases::traced).await?;
    table.row("hooks, over 100 rounds of 1,000 deltas", 20, cases::hooks).await?;
    table.row("values repaired", 10_000, cases::repair).await?;
    table.row("rounds with compaction", 1_000, cases::compaction).await?;
    table.row("rounds reloaded", 1_000, cases::reload).await?;
    table.row("children", 100, cases::children).await?;
    table.row("MCP calls", 100, cases::mcp).await?;
    table.row("calls from a cell", 100, cases::cell).await
}

/// 10,000 rounds with 4 KiB results under default compaction, measured a thousand at a time.
async fn long_session(name: &str, store: SqlStore) -> Result<(), BoxError> {
    let agent = cases::blobs(cases::WINDOW, 10_000, 1, 4096)?.max_turns(u32::MAX).build()?;
    let mut run = agent.run(&Session::open(store, "bench").await?, "Go");
    let mut since = ProcessTime::now();
    while let Some(event) = run.next().await {
        let RunEvent::TurnEnd { turn } = event else { continue };
        if [1_000, 2_000, 5_000, 10_000].contains(&turn) {
            let resident =
                memory_stats::memory_stats().ok_or("memory cannot be read here")?.physical_mem;
            println!(
                "| {name} | {}-{turn} | {} | {} |",
                turn - 999,
                since.elapsed().as_millis(),
                resident >> 20
            );
        }
        if turn % 1_000 == 0 {
            since = ProcessTime::now();
        }
    }
    Ok(run.await.answer().map(drop)?)
}
