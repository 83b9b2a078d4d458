//! Following a conversation in a terminal.

use std::io::Write;

use futures_util::StreamExt;
use hames::BoxError;
use hames_serve::agui::{Content, ContentPart, Custom, Event, Message, Outcome, Role};
use reqwest::{Client, Url};
use reqwest_eventsource::{Error, Event as Frame, EventSource};

/// Writes a conversation to `out`, from its start and then as it goes on.
///
/// Once it has been connected, it reconnects for as long as need be, and goes on after the last event that it wrote.
pub async fn follow(
    server: &Url,
    thread: &str,
    token: Option<&str>,
    mut out: impl Write,
) -> Result<(), BoxError> {
    let mut url = server.clone();
    let path = url.path_segments_mut().map_err(|()| "the server's URL must start with `http://`");
    path?.pop_if_empty().extend(["threads", thread, "events"]);
    let request = Client::builder().no_proxy().build()?.get(url);
    let request =
        token.into_iter().fold(request, |request, token| request.bearer_auth(token.trim()));
    let (mut source, mut was_open) = (EventSource::new(request)?, false);
    while let Some(frame) = source.next().await {
        match frame {
            Ok(Frame::Open) => was_open = true,
            Ok(Frame::Message(message)) => {
                // Text from a model or a user must not reach the terminal as escape sequences.
                let is_code = |it: char| it.is_control() && !matches!(it, '\n' | '\t');
                let text = render(serde_json::from_str(&message.data)?).replace(is_code, "");
                out.write_all(text.as_bytes())?;
                out.flush()?;
            }
            Err(Error::InvalidStatusCode(status, response)) => {
                return Err(format!("{status}: {}", response.text().await?).into());
            }
            Err(Error::Transport(_) | Error::StreamEnded) if was_open => {}
            Err(error) => return Err(format!("cannot follow {server}: {error}").into()),
        }
    }
    Ok(())
}

fn render(event: Event) -> String {
    match event {
        Event::RunStarted { input, .. } => {
            let prompts = input.messages.iter().filter_map(|message| match message {
                Message::User { content, .. } => Some(format!("> {}\n", describe(content))),
                _ => None,
            });
            prompts.collect()
        }
        Event::TextMessageStart { role: Role::User, .. } => "> ".into(),
        Event::TextMessageContent { delta, .. } | Event::ToolCallArgs { delta, .. } => delta,
        Event::TextMessageEnd { .. } | Event::ToolCallEnd { .. } => "\n".into(),
        Event::ToolCallStart { tool_call_name, .. } => format!("* {tool_call_name} "),
        Event::ToolCallResult { content, .. } => format!("  {}\n", describe(&content)),
        Event::RunFinished { outcome: Outcome::Interrupt { .. }, .. } => {
            "[needs approval]\n".into()
        }
        Event::RunFinished { outcome: Outcome::Cancelled, .. } => "[stopped]\n".into(),
        Event::RunError { message, .. } => format!("[error: {message}]\n"),
        Event::Custom(Custom::Discard { .. }) => "[the model starts again]\n".into(),
        Event::Custom(Custom::Retry { message, .. }) => format!("[retrying: {message}]\n"),
        Event::Custom(Custom::Undelivered { text, .. }) => format!("[not delivered: {text}]\n"),
        _ => String::new(),
    }
}

fn describe(content: &Content) -> String {
    let files = content.clone().into_parts().iter().filter_map(ContentPart::attachment).count();
    "[file] ".repeat(files) + &content.text()
}
