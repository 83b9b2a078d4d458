//! Each case sets itself up, then does `n` of something, checks that it was done, and returns the CPU time that took.

use std::{fmt::Debug, time::Duration};

use cpu_time::ProcessTime;
use hames::BoxError;

pub(crate) type Timed = Result<Duration, BoxError>;

pub(crate) struct Table {
    only: String,
    /// The smaller size, in place of each row's own.
    size: Option<usize>,
}

impl Table {
    pub(crate) fn new(only: String, size: Option<usize>) -> Self {
        Self { only, size }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        name.contains(&self.only)
    }

    pub(crate) fn print_head(&self) {
        println!("\n| n | small n | CPU ms | at 10 n | growth |\n|---|---|---|---|---|");
    }

    pub(crate) async fn row(
        &self,
        name: &str,
        n: usize,
        case: impl AsyncFn(usize) -> Timed,
    ) -> Result<(), BoxError> {
        if !self.has(name) {
            return Ok(());
        }
        let n = self.size.unwrap_or(n);
        let at = async |n| {
            median_ms(async || case(n).await).await.map_err(|error| format!("{n} {name}: {error}"))
        };
        let (small, large) = (at(n).await?, at(10 * n).await?);
        println!("| {name} | {n} | {small:.1} | {large:.1} | {:.1}x |", large / small);
        Ok(())
    }
}

pub(crate) async fn median_ms(case: impl AsyncFn() -> Timed) -> Result<f64, BoxError> {
    let mut times = [case().await?, case().await?, case().await?];
    times.sort();
    Ok(times[1].as_secs_f64() * 1e3)
}

/// Times `work`, which must give what is `expected`.
pub(crate) async fn timed<T: PartialEq + Debug>(
    expected: T,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Timed {
    let started = ProcessTime::now();
    let (found, took) = (work.await?, started.elapsed());
    check(found, expected).map(|()| took)
}

pub(crate) fn check<T: PartialEq + Debug>(found: T, expected: T) -> Result<(), BoxError> {
    match found == expected {
        true => Ok(()),
        false => Err(format!("found {found:?}, not {expected:?}").into()),
    }
}
