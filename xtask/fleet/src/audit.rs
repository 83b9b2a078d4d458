//! Compares what was sent with the journals, the event logs and the side effects.

use std::collections::HashMap;

use anyhow::Result;
use hames::{
    RunEvent, Session,
    journal::{Entry, Record},
    session::SessionStatus,
};
use hames_worker::{Client, Event};
use serde::Serialize;

use crate::{
    process::Setup,
    workload::{EFFECTS, PLAN},
};

#[derive(Default, Serialize)]
pub(crate) struct Report {
    /// Runs that another worker took over.
    resumed: usize,
    /// Calls that were cut off between their start and their result.
    pub(crate) unknown_outcomes: usize,
    sessions: usize,
    /// Sessions that are idle, made every call, and have an event log that is whole.
    completed: usize,
    kills: u32,
    lost_inputs: usize,
    repeated_inputs: usize,
    repeated_effects: usize,
}

impl Report {
    pub(crate) fn is_clean(&self) -> bool {
        self.completed == self.sessions
            && self.lost_inputs + self.repeated_inputs + self.repeated_effects == 0
    }
}

pub(crate) async fn audit(
    client: &Client,
    setup: &Setup,
    keys: &[String],
    kills: u32,
) -> Result<Report> {
    let mut report = Report { sessions: keys.len(), kills, ..Report::default() };
    let (lines, mut effects) =
        (std::fs::read_to_string(&setup.effects).unwrap_or_default(), HashMap::new());
    lines.lines().for_each(|line| *effects.entry(line).or_insert(0) += 1);
    report.repeated_effects = effects.values().map(|count| count - 1).sum();

    for key in keys {
        let records = Session::open(client.store().clone(), key).await?.records().await?;
        let count = |is: &dyn Fn(&Entry) -> bool| records.iter().filter(|it| is(&it.entry)).count();
        let messages = PLAN.map(|(words, _)| {
            count(&|it| matches!(it, Entry::Added { message, .. } if message.text() == words))
        });
        let approvals = count(&|it| matches!(it, Entry::Answered { .. }));
        for times in messages.into_iter().chain([approvals]) {
            report.lost_inputs += usize::from(times == 0);
            report.repeated_inputs += times.saturating_sub(1);
        }

        let is_cut_off =
            |text: &str| text.starts_with("Outcome unknown") && !text.contains("deadline");
        let unknown =
            count(&|it| matches!(it, Entry::Finished { output, .. } if is_cut_off(&output.text())));
        let Some(Record { entry: Entry::Created { id }, .. }) = records.first() else { continue };
        let missing =
            EFFECTS.iter().filter(|task| !effects.contains_key(&*format!("{id} {task}"))).count();
        let events = all_events(client, key).await?;
        let status = client.store().info(key).await?.map(|it| it.status);
        report.unknown_outcomes += unknown;
        report.resumed += events.iter().filter(|(_, event)| *event == Event::Resumed).count();
        if status == Some(SessionStatus::Idle) && missing <= unknown && is_whole(&events, &records)
        {
            report.completed += 1;
        } else {
            eprintln!(
                "{key}: {status:?}, {missing} effects missing, events whole: {}",
                is_whole(&events, &records)
            );
        }
    }
    Ok(report)
}

async fn all_events(client: &Client, key: &str) -> Result<Vec<(u64, Event)>> {
    let mut all = Vec::new();
    loop {
        match client.events(key, all.last().map_or(0, |(number, _)| *number)).await? {
            page if page.is_empty() => return Ok(all),
            page => all.extend(page),
        }
    }
}

/// Whether the numbers have no gap or repeat, each run ends once, and each message and result of the root is told once.
fn is_whole(events: &[(u64, Event)], records: &[Record]) -> bool {
    let runs: String = events
        .iter()
        .filter_map(|(_, event)| match event {
            Event::Started { .. } => Some('('),
            Event::Run(RunEvent::RunEnd { .. }) => Some(')'),
            _ => None,
        })
        .collect();
    let mut told = Vec::from_iter(events.iter().filter_map(|(_, event)| match event {
        Event::Run(RunEvent::ToolResult { call, .. }) => Some(call.id.to_string()),
        Event::Run(RunEvent::MessageAdded { source, message }) if source.is_users() => {
            Some(message.text())
        }
        _ => None,
    }));
    let mut saved =
        Vec::from_iter(records.iter().filter(|it| it.child.is_none()).filter_map(|it| {
            match &it.entry {
                Entry::Finished { call, .. } => Some(call.to_string()),
                Entry::Added { source, message } if source.is_users() => Some(message.text()),
                _ => None,
            }
        }));
    told.sort();
    saved.sort();
    (1..).zip(events).all(|(expected, (number, _))| expected == *number)
        && runs.replace("()", "").is_empty()
        && told == saved
}
