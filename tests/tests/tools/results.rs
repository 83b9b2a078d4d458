//! What a function returns, as the model and the host see it.

use hames::{Awaiting, Media, Outcome, prelude::*};
use hames_eval::Turn;
use serde::Serialize;
use serde_json::json;

use crate::support::{agent_after, call_once, complete, outputs};

#[derive(Serialize)]
struct Forecast {
    sky: &'static str,
    rain: f32,
}

fn picture() -> Media {
    Media::new("image/png", b"pixels")
}

/// The value gives the same result from a function, plain or in a `Result`, and from a closure.
macro_rules! returns {
    ($($test:ident: $ty:ty = $value:expr => $output:expr;)*) => {$(
        #[tokio::test]
        async fn $test() {
            #[tool]
            async fn plain() -> $ty { $value }
            #[tool]
            fn fallible() -> std::io::Result<$ty> { Ok($value) }
            let closure = FnTool::new("closure", "", |(), _| async { let value: $ty = $value; Ok(value) });

            for tool in [plain(), fallible(), hames::AnyTool::new(closure)] {
                assert_eq!(call_once(tool, json!({})).await, $output);
            }
        }
    )*};
}

returns! {
    a_string_is_text_not_quoted_json: String = "a \"b\"".into() => ToolOutput::new("a \"b\"");
    a_str_is_text: &'static str = "a\nb" => ToolOutput::new("a\nb");
    an_optional_string_is_text: Option<String> = Some("a".into()) => ToolOutput::new("a");
    data_is_json_in_declared_order: Forecast = Forecast { sky: "grey", rain: 0.1 }
        => ToolOutput::new(r#"{"sky":"grey","rain":0.1}"#);
    media_is_media: Media = picture() => ToolOutput::from(picture());
    a_list_of_media_is_media: Vec<Media> = vec![picture(); 2] => ToolOutput::from(picture()).with_media(picture());
    optional_media_is_media: Option<Media> = Some(picture()) => ToolOutput::from(picture());
    nothing_found_is_null: Option<ToolOutput> = None => ToolOutput::new("null");
    an_output_is_itself: ToolOutput = ToolOutput::error("no") => ToolOutput::error("no");
    an_outcome_is_itself: Outcome = "yes".into() => ToolOutput::new("yes");
}

#[tokio::test]
async fn no_value_says_that_it_is_done() {
    #[tool]
    async fn nothing() {}
    let closure = FnTool::new("closure", "", |(), _| async { Ok(()) });

    assert_eq!(call_once(nothing, json!({})).await, ToolOutput::new("Done."));
    assert_eq!(call_once(closure, json!({})).await, ToolOutput::new("Done."));
}

#[tokio::test]
async fn any_error_that_can_be_displayed_is_an_error_result() {
    #[tool]
    async fn text() -> Result<u8, String> {
        Err("no such city".into())
    }
    #[tool]
    async fn local() -> Result<u8, Box<dyn std::error::Error>> {
        Err("no such city".into())
    }

    for tool in [text(), local()] {
        assert_eq!(call_once(tool, json!({})).await, ToolOutput::error("no such city"));
    }
}

#[tokio::test]
async fn details_reach_the_host_and_never_the_model() {
    #[tool]
    async fn query() -> ToolOutput {
        ToolOutput::new("3 rows").with_details(json!({"cursor": "host-only"}))
    }
    let (agent, model) = agent_after(Turn::new().call("query", json!({})));

    let events = complete(agent.tool(query)).await;

    assert_eq!(outputs(&events)[0].details, json!({"cursor": "host-only"}));
    let request = format!("{:?}", model.last_request().unwrap().messages);
    assert!(request.contains("3 rows") && !request.contains("host-only"), "{request}");
}

#[tokio::test]
async fn a_pending_outcome_pauses_the_run() {
    #[tool]
    async fn render() -> Outcome {
        Outcome::Pending(json!("job-7"))
    }
    let (agent, _) = agent_after(Turn::new().call("render", json!({})));

    let result = agent.tool(render).build().unwrap().run(&Session::new(), "Go").await;

    assert_eq!(result.stop, RunStop::Paused);
    assert_eq!(result.pending[0].awaiting, Awaiting::Result { ticket: json!("job-7").into() });
}
