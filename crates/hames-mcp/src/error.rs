/// Why servers could not be set up or asked. It never holds a header's or an environment variable's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum McpError {
    /// The configuration at `origin` cannot be read.
    #[error("cannot read {origin}: {fault}")]
    Config { origin: String, fault: String },
    /// The configuration has no such server, only those `known`.
    #[error("there is no MCP server `{server}`; the configured servers are {known:?}")]
    UnknownServer { server: String, known: Vec<String> },
    /// A server is described wrongly, could not be reached, or did not list its tools.
    #[error("cannot connect to MCP server `{server}`: {fault}")]
    Connect { server: String, fault: String },
    /// A server did not give the resources or prompts that were asked for.
    #[error("MCP server `{server}`: {fault}")]
    Request { server: String, fault: String },
}
