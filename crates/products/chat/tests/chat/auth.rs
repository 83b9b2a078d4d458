use hames_chat::{Auth, follow, scripted};
use serde_json::json;

use crate::support::{Client, Place, prompt, send};

const TOKEN: &str = "sixteen-or-more-characters";

/// The status of each route of the API, when asked with these headers.
async fn statuses(chat: &Client, headers: &[(&str, &str)]) -> Vec<u16> {
    let mut statuses = Vec::new();
    for request in [
        chat.get("/threads"),
        chat.get("/threads/t/events"),
        chat.post("/threads/idle/commands", &json!({"type": "stop"})),
        chat.post("/agui", &prompt(&uuid::Uuid::new_v4().to_string(), "count to 1")),
    ] {
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        statuses.push(request.send().await.unwrap().status().as_u16());
    }
    statuses
}

const ADMITTED: [u16; 4] = [200, 200, 409, 200];

#[tokio::test]
async fn another_origins_page_is_refused_even_under_a_name_that_points_here() {
    let place = Place::sqlite();
    let chat = place.serve(scripted()).await;
    for headers in [
        &[("origin", "http://other.test")][..],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("host", "other.test:3000")],
        &[("host", "other.test:3000"), ("origin", "http://other.test:3000")],
        &[("host", "localhost.other.test")],
        &[("host", "127.0.0.1.other.test")],
    ] {
        assert_eq!(statuses(&chat, headers).await, [403; 4], "{headers:?}");
    }
    assert!(send(chat.get("/threads")).await.1.contains(r#""threads":[]"#));
    for headers in
        [[("origin", chat.url.as_str())], [("host", "localhost:1")], [("host", "[::1]:1")]]
    {
        assert_eq!(statuses(&chat, &headers).await, ADMITTED, "{headers:?}");
    }
    let page = chat.get("/").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'"));
}

#[tokio::test]
async fn with_a_token_only_its_bearer_is_admitted_under_any_name() {
    let place = Place::sqlite();
    let chat = place.serve_with(scripted(), Some(TOKEN)).await;
    let right = format!("Bearer {TOKEN}");
    assert_eq!(statuses(&chat, &[]).await, [401; 4]);
    for wrong in ["Bearer ", TOKEN, &right[..20], &format!("{right}x")] {
        assert_eq!(statuses(&chat, &[("authorization", wrong)]).await, [401; 4], "{wrong}");
    }
    assert_eq!(
        statuses(&chat, &[("authorization", &right), ("host", "chat.test")]).await,
        ADMITTED
    );

    // It follows until it cannot write.
    let (url, mut printed) = (chat.url.parse().unwrap(), [0; 4]);
    send(chat.post("/agui", &prompt("t", "Hello")).bearer_auth(TOKEN)).await;
    follow(&url, "t", Some(TOKEN), &mut printed[..]).await.unwrap_err();
    assert_eq!(&printed, b"> He");
    let refused = follow(&url, "t", None, Vec::new()).await.unwrap_err();
    assert!(refused.to_string().contains("needs its token"), "{refused}");
}

/// An `Auth` is the only way to listen, and making one opens no socket.
#[test]
fn an_address_beyond_loopback_needs_a_real_token() {
    for address in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80", "[::ffff:192.0.2.1]:80"] {
        let auth = |token| Auth::new(address.parse().unwrap(), token);
        assert!(auth(None).unwrap_err().to_string().contains("HAMES_CHAT_TOKEN"));
        assert!(auth(Some("")).is_err() && auth(Some("short")).is_err());
        assert!(!format!("{:?}", auth(Some(TOKEN)).unwrap()).contains(TOKEN));
    }
    assert!(Auth::new("[::1]:80".parse().unwrap(), None).is_ok());
}
