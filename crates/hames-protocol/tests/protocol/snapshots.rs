use hames_protocol::*;
use serde_json::json;

use crate::support::*;

#[test]
fn each_dialect_decodes_to_pinned_events() {
    for dialect in Dialect::ALL {
        let events = decoded(dialect, sample(dialect));
        let lines: Vec<_> =
            events.iter().map(|event| serde_json::to_string(event).unwrap()).collect();
        insta::assert_snapshot!(format!("events-{dialect}"), lines.join("\n"));
    }
}

#[tokio::test]
async fn each_dialect_encodes_to_a_pinned_request() {
    for dialect in Dialect::ALL {
        let model = native(dialect);
        let pdf = Media::new("application/pdf", "%PDF").named("trip.pdf");
        let mut result = ToolResult::new("call_a", "Rain, \"heavy\"");
        result.content.push(Content::Media(Media::new("image/png", "radar")));
        let schema = json!({"type": "object", "properties": {"coat": {"type": "boolean"}}});
        let request = Request {
            system: "Be brief.".into(),
            tools: [weather()].into(),
            cache_key: Some("session-1".into()),
            settings: Settings {
                max_output_tokens: Some(2000),
                reasoning: Some(Effort::High),
                tool_choice: ToolChoice::None,
                output_schema: Some(OutputSchema { name: "advice".into(), schema: schema.into() }),
                ..Settings::default()
            },
            ..Request::new([
                Message::new(Role::User, [Part::text("Do I need a coat?"), Part::Media(pdf)]),
                model.decode(sample(dialect)).await.message,
                result.into(),
                Message::user("Be quick."),
            ])
        };
        let HttpRequest { url, headers, .. } = model.encode(&request).unwrap();
        let mut body = body(&model, &request);
        body.sort_all_objects();
        insta::assert_snapshot!(
            format!("request-{dialect}"),
            format!("{url}\n{headers:?}\n{body:#}")
        );
    }
}
