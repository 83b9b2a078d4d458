//! A user of the model client alone.

use hames_protocol::{Dialect, decode_response};

#[tokio::main]
async fn main() {
    let saved = r#"{"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}"#;
    println!("{}", decode_response(Dialect::OpenAiChat, saved).await.message.text());
}
