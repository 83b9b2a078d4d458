use hames::protocol::{Dialect, Event, Message, ReplyBuilder, Request, StopReason};

use crate::{MODELS, block_on, encode_everywhere};

/// What a saved response decodes to.
pub fn events(dialect: Dialect, saved: &[u8]) -> Vec<Event> {
    let model = MODELS.iter().find(|model| model.dialect() == dialect).unwrap();
    let (mut stream, mut events) = (model.decode(saved), Vec::new());
    block_on(async {
        while let Some(event) = stream.next().await {
            events.push(event);
        }
    });
    events
}

/// Any bytes decode to a stream that ends properly, and to a reply that can be stored and sent to any model.
pub fn decode(dialect: Dialect, saved: &[u8]) {
    let events = events(dialect, saved);
    let [body @ .., Event::Usage(_), Event::Stop(stop)] = &events[..] else {
        panic!("the stream does not end with usage and a stop");
    };
    assert!(!body.iter().any(|event| matches!(event, Event::Stop(_))));
    assert_eq!(stop.error.is_some(), stop.reason == StopReason::Error);

    let mut reply = ReplyBuilder::default();
    events.iter().for_each(|event| reply.push(event));
    let message = reply.finish().message;
    let stored = serde_json::to_string(&message).unwrap();
    assert_eq!(serde_json::from_str::<Message>(&stored).unwrap(), message);

    let next = Request::new([Message::user("Hi"), message, Message::user("Go on")]);
    encode_everywhere(&next);
}
