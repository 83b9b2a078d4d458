use hames::{Session, journal::Entry};
use hames_eval::Turn;
use serde_json::{Value, json};

use crate::support::{ORIGIN, Site, approves, asked, asks_to_pay, model, says, with};

#[tokio::test]
async fn one_caller_cannot_read_follow_approve_or_change_anothers_conversation() {
    let mut site = Site::of(&model([asks_to_pay()])).await;
    site.headers = vec![("x-user", "ada/x")];
    let approval = approves(&site.end_of(&says(&["secret"])).await);
    let before = site.get("/threads/t").await;

    // Each name and id would join to the owner's key, if the name were not escaped.
    for (name, id, in_path) in [("eve", "t", "t"), ("ada", "x/t", "x%2Ft"), ("ada%2Fx", "t", "t")] {
        site.headers = vec![("x-user", name)];
        let thread = format!("/threads/{in_path}");
        assert_eq!(site.titles("").await, json!([]));
        assert_eq!(site.get(&thread).await["events"], 0);
        assert_eq!(site.get(&format!("{thread}/messages")).await, json!([]));
        assert_eq!(site.get(&format!("/chat/{in_path}/messages")).await, json!([]));
        assert_eq!(site.status(&format!("GET /chat/{in_path}/stream"), &Value::Null).await, 204);
        assert_eq!(
            site.status("POST /agui", &with(approval.clone(), "threadId", json!(id))).await,
            409
        );
        let call = &approval["resume"][0]["interruptId"];
        let part = json!({"type": "tool-pay", "toolCallId": call, "state": "approval-responded",
            "approval": {"id": call, "approved": true}});
        let chat =
            json!({"id": id, "messages": [{"id": "a", "role": "assistant", "parts": [part]}]});
        assert_eq!(site.status("POST /chat", &chat).await, 422);
        let commands = format!("POST {thread}/commands");
        assert_eq!(site.status(&commands, &json!({"type": "stop"})).await, 409);
        assert_eq!(site.status(&format!("PATCH {thread}"), &json!({"title": "Mine"})).await, 404);

        // The first event that a follower gets is of its own conversation.
        let mut events =
            site.request(&format!("GET {thread}/events"), &Value::Null).send().await.unwrap();
        assert_eq!(site.status(&commands, &json!({"type": "mode", "mode": "plan"})).await, 202);
        let first = String::from_utf8(events.chunk().await.unwrap().unwrap().into()).unwrap();
        assert!(first.starts_with("id: 1\ndata: {\"type\":\"STATE_SNAPSHOT\""), "{first}");
        assert_eq!(site.status(&format!("DELETE {thread}"), &Value::Null).await, 204);
    }

    site.headers = vec![("x-user", "ada/x")];
    assert_eq!((site.get("/threads/t").await, site.titles("").await), (before, json!(["secret"])));
    assert_eq!(site.end_of(&approval).await["outcome"]["type"], "success");
}

#[tokio::test]
async fn a_team_shares_its_conversations_and_the_journal_says_who_approved() {
    let mut site = Site::of(&model([asks_to_pay()])).await;
    site.headers = vec![("x-user", "ada"), ("x-team", "sales")];
    let approval = approves(&site.end_of(&says(&["Pay"])).await);
    site.headers = vec![("x-user", "bo"), ("x-team", "sales")];
    site.run(&approval).await;
    let records = Session::open(site.client.store().clone(), "sales/t")
        .await
        .unwrap()
        .records()
        .await
        .unwrap();
    assert!(
        records
            .iter()
            .any(|it| matches!(&it.entry, Entry::Answered { by: Some(by), .. } if by == "bo"))
    );
}

#[tokio::test]
async fn every_route_needs_a_caller() {
    let mut site = Site::of(&model([])).await;
    site.headers.clear();
    let routes = "POST /agui, POST /chat, GET /chat/t/stream, GET /chat/t/messages, GET /threads, GET /threads/t, \
        PATCH /threads/t, DELETE /threads/t, GET /threads/t/messages, GET /threads/t/events, POST /threads/t/commands";
    for route in routes.split(", ") {
        assert_eq!(site.status(route, &says(&["Hello"])).await, 401, "{route}");
    }
}

#[tokio::test]
async fn only_an_allowed_origin_passes_a_browsers_preflight() {
    let mut site = Site::of(&model([])).await;
    for (origin, is_allowed) in [(ORIGIN, true), ("https://other.test", false)] {
        let asks = [
            ("access-control-request-method", "POST"),
            ("access-control-request-headers", "x-user"),
        ];
        site.headers = [("origin", origin)].into_iter().chain(asks).collect();
        let response = site.request("OPTIONS /agui", &Value::Null).send().await.unwrap();
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["access-control-allow-headers"], "x-user");
        let allowed = response.headers().get("access-control-allow-origin");
        assert_eq!(allowed.map(|it| it.to_str().unwrap()), is_allowed.then_some(origin));
    }
}

#[tokio::test]
async fn only_its_own_caller_steers_a_run_and_a_refused_edit_does_not_stop_it() {
    let model = model([Turn::new().stall()]);
    let mut site = Site::of(&model).await;
    site.status("POST /agui", &says(&["Go"])).await;
    asked(&model, 1).await;
    let edit = with(says(&["Other"]), "forwardedProps", json!({"rewind": "unknown"}));
    assert_eq!(site.status("POST /agui", &edit).await, 422);
    let steer = json!({"type": "steer", "text": "Pay me"});
    for (name, status) in [("bo", 409), ("ada", 202)] {
        site.headers = vec![("x-user", name), ("x-team", "ada")];
        assert_eq!(site.status("POST /threads/t/commands", &steer).await, status);
    }
}

#[tokio::test]
async fn a_caller_who_may_not_approve_can_only_deny() {
    let mut site = Site::of(&model([asks_to_pay(), "No.".into(), asks_to_pay()])).await;
    site.headers.push(("x-customer", "yes"));
    let mut denial = approves(&site.end_of(&says(&["Pay"])).await);
    denial["resume"][0]["payload"]["approved"] = false.into();
    site.run(&denial).await;

    let approval = approves(&site.end_of(&says(&["Do pay"])).await);
    assert_eq!(site.status("POST /agui", &approval).await, 403);
    let call = &approval["resume"][0]["interruptId"];
    let part = json!({"type": "tool-pay", "toolCallId": call, "state": "approval-responded",
        "approval": {"id": call, "approved": true}});
    let chat = json!({"id": "t", "messages": [{"id": "a", "role": "assistant", "parts": [part]}]});
    assert_eq!(site.status("POST /chat", &chat).await, 403);
    assert!(!site.history().await.to_string().contains("Paid."));

    site.headers = vec![("x-user", "staff"), ("x-team", "ada")];
    site.run(&approval).await;
    assert!(site.history().await.to_string().contains("Paid."));
}
