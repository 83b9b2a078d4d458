//! The client that the official conformance suite drives; `.ci/mcp-conformance` runs it.
//!
//! The suite gives the server's URL as the last argument, and the scenario's credentials in the environment.

use hames_eval::{FauxAdapter, Script, Turn};
use hames_kernel::{Agent, BoxError, Session, ToolContext};
use hames_mcp::{ElicitAnswer, Elicitation, Elicitor, IdentityProvider, McpServer, OAuth};
use serde_json::{Map, Value, json};

struct TakeTheDefaults;

impl Elicitor for TakeTheDefaults {
    async fn elicit(
        &self,
        _: &Elicitation,
        _: Option<&ToolContext>,
    ) -> Result<ElicitAnswer, BoxError> {
        Ok(ElicitAnswer::Accept(Map::new()))
    }
}

/// Stands in for a browser: the suite's sign-in page redirects at once.
async fn sign_in(url: String) -> Result<String, BoxError> {
    let page = hames_protocol::http_client(&url.parse()?, |client| client)?.get(url).send().await?;
    Ok(page.headers().get("location").ok_or("the page did not redirect")?.to_str()?.into())
}

fn oauth(given: &Value) -> OAuth {
    let text = |key: &str| given[key].as_str().unwrap_or_default().to_owned();
    if text("name").contains("client-credentials") {
        return OAuth::client_credentials(text("client_id"), text("client_secret"));
    }
    let oauth = match given["idp_id_token"].as_str().map(str::to_owned) {
        Some(token) => {
            let provider = IdentityProvider {
                issuer: text("idp_issuer"),
                token_endpoint: text("idp_token_endpoint"),
                client_id: text("idp_client_id"),
            };
            OAuth::enterprise(provider, move || std::future::ready(Ok(token.clone())))
        }
        None => OAuth::browser("Hames", "http://localhost:3000/callback", sign_in)
            .client_metadata_url("https://conformance-test.local/client-metadata.json"),
    };
    match given["client_id"].as_str() {
        Some(id) => oauth.client(id, given["client_secret"].as_str()),
        None => oauth,
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::args().skip(1).next_back().ok_or("give the server's URL")?;
    let given = std::env::var("MCP_CONFORMANCE_CONTEXT")
        .map_or(Ok(Value::Null), |it| serde_json::from_str(&it))?;
    let server =
        McpServer::http("suite", url).allow_all().elicitor(TakeTheDefaults).oauth(oauth(&given));
    let mcp = server.connect().await?;

    let tools = mcp.list().await;
    let calls = tools.iter().map(|tool| {
        let required = tool.spec().schema()["required"].as_array().into_iter().flatten();
        let input: Map<_, _> =
            required.filter_map(|name| Some((name.as_str()?.into(), json!(2)))).collect();
        Turn::new().call(tool.name(), input.into())
    });
    let model = FauxAdapter::new(calls.collect::<Script>().then("Done."));
    Agent::builder(model.clone())
        .tool_source(mcp.clone())
        .build()?
        .run(&Session::new(), "Go.")
        .await
        .answer()?;
    mcp.close().await;

    let request = model.last_request().ok_or("the model was not asked")?;
    match request.messages.iter().flat_map(|it| it.tool_results()).find(|it| it.is_error) {
        Some(failure) => Err(failure.text().into()),
        None => Ok(()),
    }
}
