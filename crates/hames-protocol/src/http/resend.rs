//! Sends a request again, changed, when a refusal shows how it would pass. No retry policy is involved.

use std::sync::Arc;

use super::{exchange, model::Http};
use crate::{
    codec::{self, Target},
    emitter::Emitter,
    message::{Message, Part},
    request::Request,
    sealed::RefusedSeals,
    stream::EventStream,
};

/// One for each thing that a refusal can teach.
const MAX_RESENDS: usize = 5;

pub(super) fn start(http: Arc<Http>, mut request: Request) -> EventStream {
    let (mut used, mut left) = (http.target(), MAX_RESENDS);
    exchange::start(http.clone(), request.clone()).or_else(move |out| {
        let error = out.failure().filter(|_| !out.has_output())?;
        let latest = http.target();
        http.correct(|target| target.learn(error));
        left = left.checked_sub(1)?;
        // Another request may have taught it the same meanwhile, so the comparison is with what this one used.
        if std::mem::replace(&mut used, http.target()).writes_like(&used) {
            if codec::refuses_seal(error) {
                remove_seals(&mut request, &used, out)?;
            } else {
                let sent = || latest.encode(&request).ok()?.max_output_tokens;
                request.settings.max_output_tokens =
                    Some(codec::smaller_output_limit(error, sent)?);
            }
        }
        out.reopen();
        exchange::start(http.clone(), request.clone()).continue_in(out)
    })
}

/// A provider refuses its own signatures after a change of key or route. `None` if the request has none.
fn remove_seals(request: &mut Request, target: &Target, out: &mut Emitter) -> Option<()> {
    let seals = request.messages.iter().flat_map(Message::parts).filter_map(Part::sealed);
    let refused: RefusedSeals = seals.filter(|seal| seal.open(&target.origin).is_some()).collect();
    request.messages.remove_seals(&refused);
    (!refused.is_empty()).then(|| out.refuse_seals(refused))
}
