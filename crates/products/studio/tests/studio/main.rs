//! The studio, through its agent and its command.

#![allow(clippy::unwrap_used, reason = "helpers of tests")]

mod command;
mod drawing;
mod wallet;

use hames_studio::Studio;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A new studio, and the folder that it lasts as long as.
async fn studio(credits: u32) -> (Studio, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let studio = reopen(&folder).await;
    studio.wallet.top_up(credits).await.unwrap();
    (studio, folder)
}

async fn reopen(folder: &TempDir) -> Studio {
    Studio::open(folder.path().join("studio.db")).await.unwrap()
}

fn svg(shapes: &str) -> String {
    format!("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 4 2'>{shapes}</svg>")
}

/// The input of a small drawing whose leftmost `quarters` have this colour.
fn band(colour: &str, quarters: u8) -> Value {
    json!({"svg": svg(&format!("<rect width='{quarters}' height='2' fill='{colour}'/>")), "size": 16})
}
