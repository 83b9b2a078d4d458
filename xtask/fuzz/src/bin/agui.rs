//! AG-UI's requests, one to a line. Each is refused, or is stored without loss and gives a well-formed run.
#![no_main]

use fuzz::conversation::Conversation;
use hames_serve::agui::RunInput;
use serde_json::json;

fuzz::target!(|bytes| _ = str::from_utf8(bytes).map(|text| fuzz::block_on(check(text))));

async fn check(text: &str) {
    let mut conversation = Conversation::default();
    for line in text.lines().take(6) {
        let Ok(request) = serde_json::from_str::<RunInput>(&conversation.with_ids(line)) else {
            continue;
        };
        assert_eq!(serde_json::from_value::<RunInput>(json!(request)).unwrap(), request);
        conversation.play(request).await;
    }
}
