//! The last resort: making smaller what compaction must keep in view.

use std::collections::HashSet;

use hames_protocol::{
    Size,
    run::{BodyKind, Clearing},
};

use super::{Item, Kind, View};

/// No text is cut shorter than this.
const SHORTEST: usize = 64;

impl View {
    /// The least that frees `excess` from the messages that no policy may `clear`, and all that it frees.
    ///
    /// Long texts are cut, to `longest` bytes or as much shorter as they must be. If that will not do, the latest calls
    /// move to the ledger as well. Pins, decisions and artifacts stay whole.
    pub fn shrink(
        &self,
        clear: &[Clearing],
        excess: Size,
        longest: usize,
    ) -> Option<(Vec<Clearing>, Size)> {
        let clear: HashSet<_> = clear.iter().copied().collect();
        let is_candidate = |item: &Item, kinds: &[BodyKind]| {
            kinds.iter().any(|&kind| clear.contains(&Clearing { id: item.id, kind }))
        };
        let goes = [
            BodyKind::Context,
            BodyKind::Result,
            BodyKind::Text,
            BodyKind::Shell,
            BodyKind::Message,
        ];
        let stays = |item: &&Item| !item.is_pinned() && !is_candidate(item, &goes);
        let items: Vec<&Item> = self.items.iter().filter(stays).collect();

        let (mut plan, mut freed) = (Vec::new(), Size::default());
        for item in self.unseen().iter().filter(|it| !it.is_users() && !it.is_pinned()) {
            let frees = self.frees(item, BodyKind::Media);
            if frees.images > 0 && (excess - freed).images > 0 {
                plan.push(Clearing { id: item.id, kind: BodyKind::Media });
                freed = freed + frees;
            }
        }
        self.cut(&items, excess, longest, (plan, freed)).or_else(|| {
            let is_result = |item: &Item| matches!(item.kind, Kind::Result { .. });
            let round = self.rounds().rfind(|round| round.iter().any(is_result))?;
            let shell = Clearing { id: round[0].id, kind: BodyKind::Shell };
            if is_candidate(&round[0], &[BodyKind::Shell]) || round.iter().any(Item::is_pinned) {
                return None;
            }
            let (gone, rest): (Vec<&Item>, Vec<&Item>) = items
                .iter()
                .copied()
                .partition(|it| it.id == shell.id || (is_result(it) && it.id > shell.id));
            let frees = self.as_counted(gone.iter().map(|item| item.size).sum());
            self.cut(&rest, excess, longest, (vec![shell], frees))
        })
    }

    /// Adds to a plan the mildest cut of `items` with which it frees `excess`.
    fn cut(
        &self,
        items: &[&Item],
        excess: Size,
        longest: usize,
        (plan, freed): (Vec<Clearing>, Size),
    ) -> Option<(Vec<Clearing>, Size)> {
        let start = items.iter().map(|it| it.size.bytes as usize).max().unwrap_or(0).min(longest);
        let shorter = |bytes: &usize| (*bytes > SHORTEST).then(|| (bytes / 2).max(SHORTEST));
        let lengths = std::iter::successors(Some(start.max(SHORTEST)), shorter);
        let kinds = [None].into_iter().chain(lengths.map(|bytes| Some(BodyKind::Tail(bytes))));
        kinds.into_iter().find_map(|kind| {
            let cuts =
                items.iter().filter_map(|item| Some((item.id, kind?, self.frees(item, kind?))));
            let cuts: Vec<_> = cuts.filter(|(.., frees)| frees.tokens > 0).collect();
            let freed = freed + cuts.iter().map(|(.., frees)| *frees).sum();
            let cuts = cuts.into_iter().map(|(id, kind, _)| Clearing { id, kind });
            (!excess.exceeds(freed)).then(|| (plan.iter().copied().chain(cuts).collect(), freed))
        })
    }
}
