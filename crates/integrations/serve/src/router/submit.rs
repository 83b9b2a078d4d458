//! From a request to an input of the worker's: what in it is new, and whether it may be taken now.

use axum::http::StatusCode;
use hames_kernel::{CallId, Session, Speaker, ToolOutput};
use hames_protocol::Content;
use hames_worker::{Action, Command};

use super::{
    error::ApiError,
    feed::Feed,
    request::{Request, declared},
    restate,
    service::Thread,
    status::{Fingerprint, Status},
};
use crate::agui::{Answer, History, Message, Resume, RunInput};

/// The two protocols differ in what a request may leave unsaid.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    /// An answer must be to an open interrupt, and a new message must answer them all.
    AgUi,
    /// Old answers stay in the messages, and there is no way to cancel an approval but a new message.
    AiSdk,
}

pub(super) enum Submitted {
    /// The worker has an input with this id. The feed is from before its run.
    Input(Box<Feed>, String),
    /// The server had all that the request says.
    NothingNew,
}

pub(super) async fn submit(
    thread: &Thread,
    mut input: RunInput,
    protocol: Protocol,
) -> Result<Submitted, ApiError> {
    check_tools(&input)?;
    // The log is read first: an input that starts between the two reads is then still ahead of the feed.
    let mut feed = Feed::at_end(thread).await?;
    let open = feed.open_requests().await?;
    let status = &feed.position.status;
    let is_busy = status.is_running() || feed.awaited(&open).is_some();
    let has_messages = !input.messages.is_empty();
    let is_behind = input.rewind().is_none() && status.is_ahead_of(&input.messages);

    let results = front_end_results(&input, status);
    check_answers(&mut input, status, protocol)?;
    if !thread.caller.can_approve() && input.resume.iter().any(|it| it.granted().is_some()) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "someone else must approve this call"));
    }
    let has_answers = !results.is_empty() || !input.resume.is_empty();
    keep_new_messages(&mut input, status, &open, !is_busy && !has_answers);
    let prompt = input.prompt()?;
    let (id, has_prompt) = (input_id(&input, feed.position.started), prompt.is_some());
    let words = prompt.as_ref().map(|it| it.text()).unwrap_or_default();

    let held = match protocol {
        Protocol::AgUi => &feed.position.held.told,
        Protocol::AiSdk => &feed.position.held.asked,
    };
    let keeps_mode = held.is_some() && input.mode() == held.as_deref();
    let is_allowed = |mode: &&str| thread.service.modes.iter().any(|it| it == mode);
    let mode = input.mode().filter(|_| !keeps_mode).filter(is_allowed).map(String::from);
    // Its mode may be a choice, or only as old as its messages. Either guess could run it with more rights than were meant.
    let changes_mode = mode.is_some() && status.mode.is_some() && mode != status.mode;
    if is_behind && changes_mode && (has_prompt || has_answers) {
        return Err(ApiError::conflict(
            "the conversation has moved on, in another mode: load it again",
        ));
    }
    let (caller, owner) = (thread.caller.name().into(), thread.caller.owner().into());
    let mut request = Request { caller, owner, input, keeps_mode };
    let mut command = match prompt {
        Some(prompt) => {
            cover_interrupts(&mut request.input, status, protocol)?;
            let has_target = check_rewind(thread, &request.input, protocol).await?;
            if is_busy || !open.is_empty() {
                let stop = Command::stop().id(format!("{id}/stop"));
                thread.service.client.send(&thread.key, stop).await?;
            }
            let mut command = Command::prompt(prompt);
            if let Some(message) = request.input.rewind().filter(|_| has_target)
                && let Some(point) = rewind_point(thread, message).await?
            {
                command = chosen_mode(thread)
                    .await?
                    .into_iter()
                    .fold(command.rewind(point), Command::mode);
            }
            abandon_front_end_calls(command, status, &results)?
        }
        None if has_answers => Command::resume(),
        None if !request.input.messages.is_empty() || (status.runs == 0 && !is_busy) => {
            return Err(ApiError::invalid(
                "end `messages` with a user's message, or give `resume`",
            ));
        }
        None if has_messages && status.has_failed() && !is_busy => Command::resume(),
        None => return Ok(Submitted::NothingNew),
    };
    command = results.iter().try_fold(command, deliver)?;
    command = request.input.resume.iter().try_fold(command, answer)?;
    request.input.messages.splice(..0, results);
    command = mode.into_iter().fold(command, Command::mode);

    // The row comes first, so that no conversation is left out of the list.
    let Thread { service, row, key, .. } = thread;
    if !feed.is_listed {
        service.index.add(row, &words).await?;
    }
    let command = command
        .id(&id)
        .by(&request.caller)
        .data(request.to_data())
        .kept_data(request.into_kept_data());
    let is_new = service.client.send(key, command).await?.is_new;
    service.index.touch(row, &words, serde_json::to_string(&feed.position)?).await?;
    if !is_new && has_answers && !has_prompt {
        return Err(ApiError::conflict("another request has just answered these calls"));
    }
    // A run that the workers gave up is still open, and a retry makes that run go on.
    let parked = open.into_iter().next().filter(|_| !is_busy && !has_prompt);
    Ok(Submitted::Input(Box::new(feed), parked.map_or(id, |(parked, _)| parked)))
}

fn check_tools(input: &RunInput) -> Result<(), ApiError> {
    match input.tools.iter().find(|tool| !declared(tool).is_usable()) {
        Some(tool) => Err(ApiError::invalid(format!(
            "tool `{}` needs a name of up to 64 letters, digits, `_` or `-`, and an object's schema",
            tool.name
        ))),
        None => Ok(()),
    }
}

/// Requests that race have one id if they say the same, or if both only answer, and the worker takes the first.
fn input_id(input: &RunInput, last_start: u64) -> String {
    let message = input.messages.last().map(Fingerprint::of);
    let (id, content) = message.map_or((0, 0), |it| (it.id, it.content.unwrap_or_default()));
    format!("serve/{last_start}/{id:08x}{content:08x}")
}

/// Leaves in `messages` only those of the user's that follow the last one that the server has.
///
/// If there are none and `may_retry`, a prompt that the last run handed back is new again, and replaces itself.
fn keep_new_messages(
    input: &mut RunInput,
    status: &Status,
    open: &[(String, Request)],
    may_retry: bool,
) {
    let queued: Vec<_> =
        open.iter().flat_map(|(_, it)| &it.input.messages).map(Fingerprint::of).collect();
    let is_known = |message: &Message| {
        let print = Fingerprint::of(message);
        status.knows(print) || queued.contains(&print)
    };
    let unanswered: Vec<_> = input.unanswered().cloned().collect();
    if let Some(id) = status.handed_back.as_deref().filter(|_| may_retry)
        && unanswered.iter().all(is_known)
        && unanswered.last().is_some_and(|last| last.id() == id)
    {
        input.set_rewind(id);
    }
    let is_old = |message: &Message| is_known(message) && input.rewind() != Some(message.id());
    input.messages = unanswered.rsplit(is_old).next().unwrap_or_default().to_vec();
}

fn check_answers(
    input: &mut RunInput,
    status: &Status,
    protocol: Protocol,
) -> Result<(), ApiError> {
    let is_open = |it: &Resume| status.interrupts().iter().any(|open| open.id == it.interrupt_id);
    let is_late = |it: &&Resume| !is_open(it) && it.answer != Answer::Cancelled;
    if let Some(late) = input.resume.iter().find(is_late).filter(|_| protocol == Protocol::AgUi) {
        return Err(ApiError::conflict(format!("call {} awaits no answer", late.interrupt_id)));
    }
    input.resume.retain(is_open);
    Ok(())
}

/// A new message closes the calls that wait for approval, which the client must have meant.
fn cover_interrupts(
    input: &mut RunInput,
    status: &Status,
    protocol: Protocol,
) -> Result<(), ApiError> {
    for id in status.interrupts().iter().map(|it| &it.id) {
        if input.resume.iter().any(|it| it.interrupt_id == *id) {
            continue;
        }
        if protocol == Protocol::AgUi && input.rewind().is_none() {
            let fault = format!("interrupt {id} is open: resolve or cancel it in `resume`");
            return Err(ApiError::conflict(fault));
        }
        input.resume.push(Resume { interrupt_id: id.clone(), answer: Answer::Cancelled });
    }
    Ok(())
}

fn answer(command: Command, resume: &Resume) -> Result<Command, ApiError> {
    let call = call_id(&resume.interrupt_id)?;
    let Answer::Resolved { payload } = resume.answer.clone() else {
        return Ok(command.deny(call, "the user declined"));
    };
    Ok(match (payload.approved, payload.edited_args, payload.reason) {
        (true, Some(input), _) => command.approve_with(call, input),
        (true, None, _) => command.approve(call),
        (false, _, Some(reason)) => command.deny(call, format!("the user declined: {reason}")),
        (false, _, None) => command.deny(call, "the user declined"),
    })
}

/// A result for any other call, such as a job on the server, is not the caller's to give.
fn front_end_results(input: &RunInput, status: &Status) -> Vec<Message> {
    let result = |call: &String| input.messages.iter().rfind(|it| it.answers() == Some(call));
    status.front_end_calls().iter().filter_map(result).cloned().collect()
}

fn deliver(command: Command, result: &Message) -> Result<Command, ApiError> {
    let Message::Tool { tool_call_id, content, error, .. } = result else { return Ok(command) };
    let mut content = restate::content(&content.to_kernel()?);
    content.extend(error.iter().map(Content::text));
    let output = ToolOutput { content, is_error: error.is_some(), ..ToolOutput::default() };
    Ok(command.deliver(call_id(tool_call_id)?, output))
}

/// Without a result, the kernel would keep such a call open over the prompt, as it does a job.
fn abandon_front_end_calls(
    command: Command,
    status: &Status,
    results: &[Message],
) -> Result<Command, ApiError> {
    let is_unanswered = |call: &&String| results.iter().all(|it| it.answers() != Some(call));
    status.front_end_calls().iter().filter(is_unanswered).try_fold(command, |command, call| {
        let fault = ToolOutput::error("No result: the user sent a new message instead.");
        Ok(command.deliver(call_id(call)?, fault))
    })
}

fn call_id(id: &str) -> Result<CallId, ApiError> {
    id.parse().map_err(ApiError::invalid)
}

/// Whether `input` replaces a prompt. It is asked before any run is stopped, so that a refused edit stops none.
async fn check_rewind(
    thread: &Thread,
    input: &RunInput,
    protocol: Protocol,
) -> Result<bool, ApiError> {
    let Some(message) = input.rewind() else { return Ok(false) };
    let mut history = History::default();
    let feed = Feed::caught_up(thread, |event| history.push(event)).await?;
    match history.prompts_from(message) {
        Some(_) => Ok(true),
        // `regenerate` after a request that never arrived. Once the ids have changed, it could be any message.
        None if protocol == Protocol::AiSdk && !feed.is_restated => Ok(false),
        None => Err(ApiError::invalid(format!(
            "no prompt here has the id `{message}`: load the conversation again"
        ))),
    }
}

/// The journal's id for the first prompt from `message` on, once the runs that were stopped for the edit have ended.
async fn rewind_point(thread: &Thread, message: &str) -> Result<Option<u64>, ApiError> {
    let mut history = History::default();
    let mut feed = Feed::caught_up(thread, |event| history.push(event)).await?;
    while feed.position.status.is_running() {
        feed.next().await?.iter().for_each(|(_, event)| history.push(event));
    }
    let later = history.prompts_from(message).and_then(|undone| undone.checked_sub(1));
    let Some(later) = later else { return Ok(None) };
    let session = Session::open(thread.service.client.store().clone(), thread.key.clone()).await?;
    let said = session.conversation(None, usize::MAX).await?;
    Ok(said.iter().filter(|it| it.speaker == Speaker::User).nth_back(later).map(|it| it.id))
}

/// The mode that was last chosen, though no worker may have set it yet. The queue is read first, so none slips between.
async fn chosen_mode(thread: &Thread) -> Result<Option<String>, ApiError> {
    let queued = thread.service.client.queued(&thread.key).await?;
    let last = queued.into_iter().rev().find_map(|command| match command.action {
        Action::SetMode(name) => Some(name),
        _ => None,
    });
    Ok(last.or(Feed::at_end(thread).await?.position.status.mode))
}
