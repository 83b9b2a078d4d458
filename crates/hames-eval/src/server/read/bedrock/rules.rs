//! The rules that span messages, or that depend on the model's maker.

use std::collections::HashSet;

use hames_protocol::{Content, Media, Part};

use crate::server::{
    history::{Entry, History, Speaker},
    read::{anthropic::check_pairs, required},
    refusal::{Refusal, ensure},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Claude,
    Nova,
    /// Held to the rules of the strictest makers.
    Other,
}

impl Family {
    pub(super) fn of(model: &str) -> Self {
        let known = [("anthropic.", Self::Claude), ("amazon.nova", Self::Nova)];
        known
            .into_iter()
            .find(|(name, _)| model.contains(name))
            .map_or(Self::Other, |(_, family)| family)
    }
}

pub(super) fn check(
    history: &History,
    family: Family,
    has_tool_config: bool,
) -> Result<(), Refusal> {
    let entries = &history.entries;
    let (first, last) =
        required(entries.first().zip(entries.last()), "messages: at least one message")?;
    ensure!(
        first.speaker == Speaker::User || family == Family::Claude,
        "A conversation must start with a user message."
    );
    ensure!(last.speaker == Speaker::User, "A conversation must end with a user message.");
    ensure!(
        entries.windows(2).all(|pair| pair[0].speaker != pair[1].speaker),
        "A conversation must alternate between user and assistant roles."
    );
    let mut names = HashSet::new();
    for entry in entries {
        let uses_tools = entry
            .parts()
            .iter()
            .any(|part| matches!(part, Part::ToolCall(_) | Part::ToolResult(_)));
        ensure!(
            has_tool_config || !uses_tools,
            "The toolConfig field must be defined when using toolUse and toolResult content blocks."
        );
        for name in beside_results(entry).chain(in_results(entry)).filter_map(Media::name) {
            ensure!(
                names.insert(name),
                "Messages can't contain duplicate document names. Rename the document and retry your request."
            );
        }
        check_message(entry, family)?;
    }
    check_pairs(&history.messages())
}

fn check_message(entry: &Entry, family: Family) -> Result<(), Refusal> {
    let is_document = |media: &Media| media.name().is_some();
    let has_text = entry.parts().iter().any(|part| matches!(part, Part::Text { .. }));
    ensure!(
        has_text || !beside_results(entry).any(is_document),
        "A text block must be included when using documents."
    );
    let results = entry.message.tool_results().count();
    let failed = || entry.message.tool_results().filter(|result| result.is_error);
    match family {
        Family::Claude => {
            let mut in_errors = failed().flat_map(|result| &result.content);
            ensure!(
                in_errors.all(|it| matches!(it, Content::Text { .. })),
                "all content must be type `text` if `is_error` is true"
            );
        }
        Family::Nova => {
            let is_pdf = |media: &Media| media.media_type() == "application/pdf";
            ensure!(
                !in_results(entry).any(is_pdf),
                "This model doesn't support PDF documents in a toolResult block."
            );
        }
        Family::Other => {
            ensure!(
                results == 0 || results == entry.parts().len(),
                "Conversation blocks and tool result blocks cannot be provided in the same turn."
            );
            ensure!(
                failed().count() == 0,
                "This model doesn't support the status field. Remove status and try again."
            );
            ensure!(
                !in_results(entry).any(Media::is_image),
                "This model doesn't support the image field for toolResult blocks."
            );
        }
    }
    Ok(())
}

fn beside_results(entry: &Entry) -> impl Iterator<Item = &Media> {
    entry
        .parts()
        .iter()
        .filter_map(|part| if let Part::Media(media) = part { Some(media) } else { None })
}

fn in_results(entry: &Entry) -> impl Iterator<Item = &Media> {
    let pieces = entry.message.tool_results().flat_map(|result| &result.content);
    pieces.filter_map(|piece| if let Content::Media(media) = piece { Some(media) } else { None })
}
