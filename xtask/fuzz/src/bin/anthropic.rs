#![no_main]

fuzz::target!(|saved| fuzz::decode(hames::protocol::Dialect::Anthropic, saved));
