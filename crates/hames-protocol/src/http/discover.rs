//! Asks a server what its model can take.

use std::time::Duration;

use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::{client::transport, endpoint, exchange::transmit, model::Http};
use crate::{
    codec::classify,
    dialect::Dialect,
    error::{Error, ErrorKind},
    limits,
    request::Request,
    vendor::LocalServer,
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Where each kind of server puts a model's window, the surest first.
const WINDOW: [&str; 8] = [
    "/default_generation_settings/n_ctx",
    "/max_model_len",
    "/max_input_tokens",
    "/inputTokenLimit",
    "/top_provider/context_length",
    "/context_length",
    "/context_window",
    "/max_context_length",
];
const OUTPUT: [&str; 4] = [
    "/max_tokens",
    "/outputTokenLimit",
    "/top_provider/max_completion_tokens",
    "/max_completion_tokens",
];

pub(super) async fn run(http: &Http) -> Result<(), Error> {
    let target = http.target();
    let model = target.info.model.trim_start_matches("models/");
    let described = match (http.local_server, target.dialect) {
        (Some(LocalServer::LlamaCpp), _) => {
            // A server of several models needs to know which one is meant.
            let mut url = at(http, true, &["props"]);
            url.query_pairs_mut().append_pair("model", model);
            fetch(http, url, None).await?
        }
        (Some(LocalServer::Ollama), _) => ollama(http, model).await?,
        (None, Dialect::Anthropic | Dialect::Gemini) => {
            fetch(http, at(http, false, &["models", model]), None).await?
        }
        _ => {
            let list = fetch(http, at(http, false, &["models"]), None).await?;
            entry(list.get("data").unwrap_or(&list), "id", model)
        }
    };
    let number = |places: &[&str]| {
        places.iter().find_map(|at| described.pointer(at)?.as_u64().filter(|&n| n > 0))
    };
    let window = number(&WINDOW).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("the server does not state the window of {target}"))
    })?;
    let inputs = described.pointer("/architecture/input_modalities").and_then(Value::as_array);
    let takes = |flag, kind| {
        described["modalities"][flag]
            .as_bool()
            .or(inputs.map(|all| all.iter().any(|it| it == kind)))
    };
    http.correct(|target| {
        target.traits.limits_output |= number(&OUTPUT).is_some();
        let known = &mut target.info.capabilities;
        known.context_window = window;
        known.max_output_tokens = number(&OUTPUT).unwrap_or(known.max_output_tokens);
        known.vision = takes("vision", "image").unwrap_or(known.vision);
        known.audio = takes("audio", "audio").unwrap_or(known.audio);
        known.video = takes("video", "video").unwrap_or(known.video);
    });
    Ok(())
}

/// Ollama settles on a window when it loads a model, unless the model's file sets one.
async fn ollama(http: &Http, model: &str) -> Result<Value, Error> {
    let api = |name| at(http, true, &["api", name]);
    let loaded = async || {
        let running = fetch(http, api("ps"), None).await?;
        let tagged = if model.contains(':') { model.to_owned() } else { format!("{model}:latest") };
        let found = [model, &tagged].map(|name| entry(&running["models"], "name", name));
        Ok::<_, Error>(found.into_iter().find(|it| it["context_length"].is_u64()))
    };
    if let Ok(Some(running)) = loaded().await {
        return Ok(running);
    }
    let shown = fetch(http, api("show"), Some(json!({"model": model}))).await?;
    let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
    let set = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse::<u64>().ok());
    // A model in Ollama's cloud is never loaded here, and has its whole window.
    let mut facts = shown["model_info"].as_object().into_iter().flatten();
    let trained =
        facts.find_map(|(key, value)| value.as_u64().filter(|_| key.ends_with(".context_length")));
    if let Some(window) =
        set.or(trained.filter(|_| model.ends_with("cloud") || shown["remote_host"].is_string()))
    {
        return Ok(json!({"context_length": window}));
    }
    // With no prompt this only loads the model, which the request would do next anyway.
    fetch(http, api("generate"), Some(json!({"model": model, "stream": false}))).await?;
    Ok(loaded().await?.unwrap_or_default())
}

fn entry(list: &Value, key: &str, name: &str) -> Value {
    list.as_array()
        .into_iter()
        .flatten()
        .find(|entry| entry[key] == name)
        .cloned()
        .unwrap_or_default()
}

/// The URL of `tail` beside the model's endpoint, or else `above_version`.
fn at(http: &Http, above_version: bool, tail: &[&str]) -> Url {
    let (base, _) = endpoint::split_endpoint(http.url.path());
    let mut url = http.url.clone();
    url.set_path(base.strip_suffix("/v1").filter(|_| above_version).unwrap_or(base));
    if url.query() == Some("alt=sse") {
        url.set_query(None);
    }
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(tail);
    }
    url
}

/// A `GET`, or a `POST` if there is a body.
async fn fetch(http: &Http, url: Url, body: Option<Value>) -> Result<Value, Error> {
    // Loading a model takes as long as the wait for a reply may.
    let (method, limit) = if body.is_some() {
        (Method::POST, http.timeouts.idle)
    } else {
        (Method::GET, TIMEOUT.min(http.timeouts.idle))
    };
    let body = body.map(|body| body.to_string().into()).unwrap_or_default();
    let mut outgoing = http.post(&http.target(), &Request::default(), body)?;
    outgoing.url = url;
    let exchange = async {
        let (mut response, sent) = transmit(http, &*http.client.get()?, method, outgoing).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) =
            response.chunk().await.map_err(|cut| transport("the answer was cut", cut))?
        {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > limits::EVENT_BYTES {
                return Err(limits::exceeded("the description of the model", limits::EVENT_BYTES));
            }
        }
        let status = response.status();
        if status.is_success() {
            return Ok(serde_json::from_slice(&bytes).unwrap_or_default());
        }
        let error =
            classify(Some(status.as_u16()), &String::from_utf8_lossy(&bytes), ErrorKind::Server);
        Err(sent.scrub(Error { status: Some(status.as_u16()), ..error }, &http.public_names))
    };
    // Not retryable, or each request would wait this long again.
    let silent = || Error {
        retryable: false,
        ..Error::new(
            ErrorKind::Transport,
            format!("the server did not describe its model within {limit:?}"),
        )
    };
    tokio::time::timeout(limit, exchange).await.unwrap_or_else(|_| Err(silent()))
}
