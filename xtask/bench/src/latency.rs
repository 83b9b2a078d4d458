//! `bench-latency MOCK_URL` prints the p99 time from the mock sending a delta to the consumer having it.

#[path = "floor/client.rs"]
#[allow(dead_code, reason = "only the deltas matter here")]
mod client;

use std::time::SystemTime;

use hames::{Model, prelude::*};

#[derive(Default)]
struct Delays(Vec<u128>);

impl Delays {
    fn add(&mut self, sent: &str) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        self.0.extend(sent.parse().map(|sent| now.saturating_sub(sent)));
    }

    fn p99_micros(mut self) -> Result<u128, BoxError> {
        self.0.sort_unstable();
        Ok(self.0.get(self.0.len() * 99 / 100).ok_or("no delta arrived")? / 1_000)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).ok_or("usage: bench-latency MOCK_URL")? + "/clock/v1";

    let mut floor = Delays::default();
    client::post(&client::client()?, &format!("{url}/chat/completions"), "{}".into(), |text| {
        floor.add(text)
    })
    .await?;

    let mut hames = Delays::default();
    let agent =
        Agent::builder(Model::builder("compatible/bench").base_url(url).build()?).build()?;
    let mut run = agent.run(&Session::new(), "Go");
    while let Some(event) = run.next().await {
        event.text().inspect(|text| hames.add(text));
    }
    run.await.answer()?;

    println!(
        "p99 from send to consumer: floor {} µs, hames {} µs",
        floor.p99_micros()?,
        hames.p99_micros()?
    );
    Ok(())
}
