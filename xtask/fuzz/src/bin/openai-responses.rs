#![no_main]

fuzz::target!(|saved| fuzz::decode(hames::protocol::Dialect::OpenAiResponses, saved));
