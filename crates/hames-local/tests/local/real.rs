//! The real model, which is downloaded. Run these optimised, with `.ci/local-model`.

use hames_eval::matrix::{Matrix, Subject};
use hames_protocol::{Message, Model, Request, ToolResult, ToolSpec};
use serde_json::json;

use crate::support::{ask, calls};

fn granite() -> Model {
    hames_local::model("ibm-granite/granite-4.0-350m").unwrap()
}

#[tokio::test]
#[ignore = "downloads the model"]
async fn it_passes_the_conformance_matrix() {
    let report = Matrix::new([Subject::live("local", granite())]).run().await;
    println!("{report}");
    report.assert_passed();
}

#[tokio::test]
#[ignore = "downloads the model"]
async fn it_answers_from_a_tools_result_and_reads_only_that_anew() {
    let number = json!({"type": "integer"});
    let schema =
        json!({"type": "object", "properties": {"a": number, "b": number}, "required": ["a", "b"]});
    let tools = [ToolSpec::new("add", "Adds two integers.", schema)].into();
    let (model, mut request) =
        (granite(), Request { tools, ..Request::new(["What is 1234 + 4321?"]) });
    let call = ask(&model, request.clone()).await;
    assert_eq!(calls(&call), [("add", r#"{"a": 1234, "b": 4321}"#)]);

    let result = ToolResult::new(&call.message.tool_calls().next().unwrap().id, "5555");
    request.messages.extend([call.message, Message::from(result)]);
    let answer = ask(&model, request).await;
    assert!(answer.message.text().contains("5555"), "{answer:?}");
    // All but the line break, the closing tag and the end: the grammar forced them, so the network never read them.
    assert_eq!(answer.stop.usage.cache_read_tokens, call.stop.usage.total_tokens() - 3);
}
