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

pub(super) fn start(http: Arc<Http>, mut request: Request) -> EventStream {
    let mut target = http.target();
    exchange::start(http.clone(), target.clone(), request.clone()).or_else(move |out| {
        let error = out.failure().filter(|_| !out.has_output())?;
        if codec::refuses_seal(error) {
            remove_seals(&mut request, &target, out)?;
        } else {
            target = Arc::new(target.corrected_by(error)?);
            *http.target.lock() = target.clone();
        }
        out.reopen();
        exchange::start(http.clone(), target.clone(), request.clone()).continue_in(out)
    })
}

/// A provider refuses its own signatures after a change of key or route. `None` if the request has none.
fn remove_seals(request: &mut Request, target: &Target, out: &mut Emitter) -> Option<()> {
    let seals = request.messages.iter().flat_map(Message::parts).filter_map(Part::sealed);
    let refused: RefusedSeals = seals.filter(|seal| seal.open(&target.origin).is_some()).collect();
    request.messages.remove_seals(&refused);
    (!refused.is_empty()).then(|| out.refuse_seals(refused))
}
