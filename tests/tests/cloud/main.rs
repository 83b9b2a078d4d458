//! The vendors `bedrock` and `vertex`. Every test gives its own credentials, and none searches the machine for any.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test support fails loudly")]

mod bedrock;
mod vertex;

use hames::{
    Model,
    protocol::{ModelBuilder, RetryPolicy},
};

/// A builder that sees only these variables. That also turns the credential chain off.
fn with_env(name: &str, variables: &[(&'static str, &str)]) -> ModelBuilder {
    let variables: Vec<_> =
        variables.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    let lookup = move |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.clone());
    Model::builder(name).env(lookup).retry(RetryPolicy::none())
}

fn url(builder: ModelBuilder) -> String {
    builder.build().unwrap().encode(&hames::protocol::Request::new(["Hi"])).unwrap().url.into()
}

fn refusal(builder: ModelBuilder) -> String {
    builder.build().unwrap_err().to_string()
}
