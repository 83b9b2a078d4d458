//! Ends a run that keeps making the same call and getting the same result, with or without others in between.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use hames::{AfterTool, PostTool, prelude::*};
use hames_eval::{FauxAdapter, Script, Turn};
use serde_json::json;
use tokio::sync::Mutex;

struct LoopDetector {
    limit: u32,
}

/// How often each call has had each result. Every run has its own.
#[derive(Default)]
struct Seen(Mutex<HashMap<u64, u32>>, RandomState);

impl Hook for LoopDetector {
    async fn on_post_tool(&self, tool: PostTool<'_>) -> HookResult<AfterTool> {
        let PostTool { call, output, child, .. } = tool;
        let Seen(counts, hasher) = &*tool.run.local::<Seen>();
        let key = (child.map(|child| child.id), &call.name, &call.input, output.text());
        let mut counts = counts.lock().await;
        let count = counts.entry(hasher.hash_one(key)).or_default();
        *count += 1;
        Ok(match *count < self.limit {
            true => AfterTool::default(),
            false => AfterTool::default().end_run(format!("`{}` is going in circles", call.name)),
        })
    }
}

/// Reads a page.
#[tool(read_only)]
async fn read(page: usize) -> String {
    format!("Page {page} does not say.")
}

async fn reading(pages: &[usize]) -> Result<hames::RunResult, BoxError> {
    let turns = pages.iter().map(|page| Turn::new().call("read", json!({"page": page})));
    let model = FauxAdapter::new(Script::from_iter(turns).then("It is not there.").lenient());
    let agent = Agent::builder(model).tool(read).hook(LoopDetector { limit: 3 }).build()?;
    let result = agent.run(&Session::new(), "Find the date.").await;
    println!("pages {pages:?}: after {} turns, {}", result.turns, result.stop);
    Ok(result)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    assert_eq!(reading(&[1, 2, 3, 4, 1, 2]).await?.stop, RunStop::Completed);

    let stuck = reading(&[1, 2, 1, 2, 1, 2, 1, 2]).await?;
    let reason = "`read` is going in circles".into();
    assert_eq!((stuck.turns, stuck.stop), (5, RunStop::HookStop { reason }));
    Ok(())
}
