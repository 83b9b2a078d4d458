/// How far a JSON object has come. It reads each byte of a growing text once, however often it is asked.
#[derive(Default)]
pub(super) struct Balance {
    read: usize,
    state: State,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    /// Nothing but white space.
    #[default]
    Blank,
    Open,
    /// One object, with its braces balanced.
    Closed,
    /// It is not an object, or goes on after one.
    Broken,
}

impl Balance {
    /// `text` must begin with the text of the last call.
    pub(super) fn state(&mut self, text: &str) -> State {
        let new = text.as_bytes().get(self.read..).unwrap_or_default();
        self.read = text.len();
        for &byte in new {
            match (self.state, byte) {
                (State::Open, _) if self.escaped => self.escaped = false,
                (State::Open, b'\\') => self.escaped = self.in_string,
                (State::Open, b'"') => self.in_string = !self.in_string,
                (State::Open, _) if self.in_string => {}
                (State::Blank | State::Open, b'{') => {
                    (self.state, self.depth) = (State::Open, self.depth + 1)
                }
                (State::Open, b'}') if self.depth == 1 => self.state = State::Closed,
                (State::Open, b'}') => self.depth -= 1,
                (State::Open, _) => {}
                _ if byte.is_ascii_whitespace() => {}
                _ => self.state = State::Broken,
            }
        }
        self.state
    }
}
