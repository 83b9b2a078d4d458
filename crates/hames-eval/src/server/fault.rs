/// Something that goes wrong on the wire, for [`FauxServer::inject`](crate::FauxServer::inject).
///
/// `Reset`, `Silence` and `Respond` take the place of a reply and use no turn; the others change how a turn is sent.
/// A [`Turn`](crate::Turn) can itself stall or fail in mid-reply, where a transport error closes the connection.
///
/// In Bedrock's binary stream, `Prepend` and `Replace` see each message as a server-sent event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// A TCP reset.
    Reset,
    /// No answer, on a connection that stays open.
    Silence,
    /// Exactly this response.
    Respond {
        /// The HTTP status.
        status: u16,
        /// Names and values.
        headers: Vec<(String, String)>,
        /// The body.
        body: String,
    },
    /// The connection closes after this many bytes of the body.
    CutAfter(usize),
    /// The body ends cleanly, but without the frames that end a reply.
    NoEnding,
    /// A turn that only fails sends its error inside a 200 stream, instead of as a status.
    ErrorIn200,
    /// The body arrives in pieces of this many bytes.
    Split(usize),
    /// One JSON document answers a request for a stream.
    Unstreamed,
    /// This content type, or none, in place of the right one.
    ContentType(Option<String>),
    /// This text comes first in the body.
    Prepend(String),
    /// In each frame, the first text is replaced with the second.
    Replace(String, String),
}

impl Fault {
    /// [`Fault::Respond`], from borrowed text.
    pub fn respond(status: u16, headers: &[(&str, &str)], body: impl Into<String>) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self::Respond { status, headers, body: body.into() }
    }

    /// [`Fault::Replace`], from borrowed text.
    pub fn replace(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self::Replace(from.into(), to.into())
    }
}
