//! What can leave the view when a provider refuses a request. The user's words are handed back instead.

use hames_protocol::{
    Content, Part,
    run::{BodyKind, Clearing, Source},
};

use super::{Item, Kind, View};

impl View {
    /// The images and files from tools and the product that no provider has yet accepted.
    pub fn untried_media(&self) -> Vec<Clearing> {
        let is_media = |piece: &Content| matches!(piece, Content::Media(_));
        let has_media = |part: &Part| match part {
            Part::ToolResult(result) => result.content.iter().any(is_media),
            part => matches!(part, Part::Media(_)),
        };
        let items = self.unseen().iter();
        let items = items.filter(|it| !it.is_users() && it.message.parts().iter().any(has_media));
        items.map(|item| Clearing { id: item.id, kind: BodyKind::Media }).collect()
    }

    /// The results, reports and instructions on which an earlier run was refused, once a new prompt follows them.
    pub fn refused_before(&self) -> Vec<Clearing> {
        let is_new_prompt = |item: &Item| item.id > self.refused_at && item.is_users();
        let refused = |item: &Item| {
            let kind = match item.kind {
                Kind::Result { .. } => BodyKind::Result,
                Kind::Added(Source::Instruction | Source::Signal { .. } | Source::Event { .. }) => {
                    BodyKind::Context
                }
                _ => return None,
            };
            item.cleared(kind).map(|_| Clearing { id: item.id, kind })
        };
        let unseen = Some(self.unseen()).filter(|items| items.iter().any(is_new_prompt));
        let earlier = unseen.into_iter().flatten().filter(|item| item.id < self.refused_at);
        earlier.filter_map(refused).collect()
    }

    /// The messages, results and calls' arguments whose text `picks` chooses.
    pub(crate) fn matching(&self, picks: &mut dyn FnMut(&str) -> bool) -> Vec<Clearing> {
        let mut clearings = Vec::new();
        for item in &self.items {
            let mut offer = |kind, texts: &[&str]| {
                if item.cleared(kind).is_some() && texts.iter().any(|text| picks(text)) {
                    clearings.push(Clearing { id: item.id, kind });
                }
            };
            let kind = match item.kind {
                Kind::Added(_) if item.is_users() => BodyKind::Words,
                Kind::Added(_) => BodyKind::Context,
                Kind::Result { .. } => BodyKind::Result,
                Kind::Reply => BodyKind::Text,
                Kind::Ledger => continue,
            };
            let result = item.message.tool_results().next();
            offer(kind, &[&result.map_or_else(|| item.message.text(), |result| result.text())]);
            let arguments: Vec<_> = item.message.tool_calls().map(|it| &*it.arguments).collect();
            offer(BodyKind::Arguments, &arguments);
        }
        clearings
    }
}
