//! A model that adds up what its replies cost, and sends no request that could take them past an allowance.

use std::sync::Arc;

use hames_protocol::{
    Adapter, CancellationToken, Error, ErrorKind, Event, EventStream, Model, ModelInfo, Request,
    Size, Usage,
};
use parking_lot::Mutex;

/// Some tokens, and what they cost in US dollars if that is known.
#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub(crate) tokens: u64,
    pub(crate) cost: Option<f64>,
}

/// Clones share what has been spent.
#[derive(Clone)]
pub(crate) struct Metered {
    model: Model,
    allowance: Amount,
    per_request: Usage,
    account: Arc<Mutex<Account>>,
}

struct Account {
    /// One for each request: what it may use, until its reply says what it did. A dropped reply never says.
    requests: Vec<Amount>,
    /// Of the replies that have ended.
    cost: Option<f64>,
}

impl Metered {
    /// A request is taken to need `per_request`, and more input if its text is longer than that.
    pub(crate) fn new(model: Model, allowance: Amount, per_request: Usage) -> Self {
        let account = Account { requests: Vec::new(), cost: Some(0.0) };
        Self { model, allowance, per_request, account: Arc::new(account.into()) }
    }

    pub(crate) fn cost(&self) -> Option<f64> {
        self.account.lock().cost
    }

    /// Sets aside what `request` may use, and returns its place in the account. `None` if too little is left.
    fn reserve(&self, request: &Request) -> Option<usize> {
        let bytes: usize = request.messages.iter().map(|it| it.text().len()).sum();
        let mut usage = self.per_request;
        usage.input_tokens = usage.input_tokens.max(Size::text(bytes).tokens);
        let cost = self.info().capabilities.price.map(|price| price.cost(usage));
        let needed = Amount { tokens: usage.total_tokens(), cost };

        let requests = &mut self.account.lock().requests;
        let all = || requests.iter().chain([&needed]);
        let tokens = all().map(|it| it.tokens).fold(0, u64::saturating_add);
        let cost: f64 = all().filter_map(|it| it.cost).sum();
        if tokens > self.allowance.tokens || self.allowance.cost.is_some_and(|most| cost > most) {
            return None;
        }
        requests.push(needed);
        Some(requests.len() - 1)
    }
}

impl Adapter for Metered {
    fn stream(&self, request: Request) -> EventStream {
        let Some(place) = self.reserve(&request) else {
            let fault = "not sent: it could use more than is left of what `hames check` stated";
            return EventStream::failed(Error::new(ErrorKind::Quota, fault));
        };
        let (info, account) = (self.info(), self.account.clone());
        // The request's own token is left to the model, whose abort is one of the cases.
        EventStream::new(
            &CancellationToken::new(),
            self.model.stream(request),
            move |event, out| {
                if let Event::Stop(stop) = &event {
                    let (charges, mut account) = (stop.charges(&info, 0), account.lock());
                    let usage = charges.iter().fold(Usage::default(), |sum, it| sum + it.usage);
                    let cost: Option<f64> = charges.iter().map(|it| it.cost).sum();
                    let reserved = account.requests[place].cost;
                    account.requests[place] =
                        Amount { tokens: usage.total_tokens(), cost: cost.or(reserved) };
                    account.cost = [account.cost, cost].into_iter().sum();
                }
                out.forward(event);
            },
        )
    }

    fn info(&self) -> ModelInfo {
        self.model.info()
    }
}
