//! What a server answers, as the model and the host get it.

use hames_protocol::{Content, Media};
use serde_json::json;

use crate::{server::*, support::*};

#[tokio::test]
async fn text_images_and_resources_arrive_on_every_transport() {
    let content = json!([
        {"type": "text", "text": "Tromsø 🌧"},
        {"type": "image", "mimeType": "image/jpeg", "data": PNG},
        {"type": "image", "mimeType": "image/png", "data": "not base64"},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "a://1", "text": "One."}},
        {"type": "resource", "resource": {"uri": "a://2", "mimeType": "text/plain", "blob": "VHdvLg=="}},
        {"type": "resource_link", "uri": "a://3", "name": "three", "description": "More."},
    ]);
    let expected = [
        Content::text("Tromsø 🌧"),
        Content::Media(Media::from_base64("image/png", PNG)),
        Content::text("[Left out: a `image/png` that is no PNG, JPEG, GIF or WebP file.]"),
        Content::Media(Media::from_base64("audio/wav", "AAAA")),
        Content::text("Resource a://1:"),
        Content::text("One."),
        Content::text("Resource a://2:"),
        Content::text("Two."),
        Content::text("Link to resource a://3 (three): More."),
    ];
    let (servers, _sites) = every_way().await;
    for server in servers {
        let script = [
            call("say", json!({"content": content})),
            call("read_resource", json!({"uri": "a://3"})),
        ];
        let played = play(&connect(server).await, script).await;
        assert_eq!(played.outputs[0].content, expected);
        assert_eq!(played.texts()[1], "Resource a://3:\nIts text.");
    }
}

#[tokio::test]
async fn a_structured_result_is_the_details_and_the_model_reads_it_once() {
    let mcp = connect(stdio("old")).await;
    for (text, structured, read) in [
        (None, json!({"a": 1, "b": 2}), r#"{"a":1,"b":2}"#),
        (Some(r#"{"b": 2, "a": 1}"#), json!({"a": 1, "b": 2}), r#"{"b": 2, "a": 1}"#),
        (Some("Rain"), json!({"result": "Rain"}), "Rain"),
        (Some("One row."), json!({"rows": [7]}), "One row.\n{\"rows\":[7]}"),
    ] {
        let content = Vec::from_iter(text.map(|text| json!({"type": "text", "text": text})));
        let played =
            play(&mcp, [call("say", json!({"content": content, "structuredContent": structured}))])
                .await;
        assert_eq!((&*played.texts()[0], &played.outputs[0].details), (read, &structured));
    }
}

#[tokio::test]
async fn both_kinds_of_error_reach_the_model_without_the_key() {
    let mcp = connect(stdio("old").env("API_KEY", SECRET).env("DEBUG", "1")).await;
    let why = format!("line 1: bad key {SECRET}");
    let failed = json!({"content": [{"type": "text", "text": why}], "structuredContent": {"why": why}, "isError": true});
    let played = play(&mcp, [call("say", failed), call("reject", json!({"why": why}))]).await;

    assert_fails(&played.outputs[0], "line 1: bad key [redacted]");
    assert_fails(&played.outputs[1], "line 1: bad key [redacted]\" (error -32602)");
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_reaches_its_own_call_in_order() {
    let (servers, _sites) = every_way().await;
    for server in servers {
        let counting = |label| json!({"to": 3, "ms": 0, "as": label});
        let both = call("count", counting(0)).call("mock__count", counting(1));
        let played = play(&connect(server.trust()).await, [both]).await;

        for index in 0..2 {
            let own = played.progress.iter().filter(|(call, _)| call.index == index);
            let reports: Vec<_> = own.map(|(_, message)| message.clone()).collect();
            assert_eq!(reports, [1, 2, 3].map(|step| format!("{index} ({step}/30)")));
        }
    }
}

#[tokio::test]
async fn a_servers_long_refusal_is_cut_short() {
    let refused = call("reject", json!({"why": "é".repeat(5000)}));
    let played = play(&connect(stdio("old")).await, [refused]).await;
    assert_eq!(played.texts()[0].matches('é').count(), 999);
}
