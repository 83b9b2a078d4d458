//! What an editor sends, in the library's types.

use agent_client_protocol::v1::schema as acp;
use anyhow::{Result, bail};
use hames::{
    Media, Message,
    mcp::McpServer,
    protocol::{Part, Role},
};

pub(super) fn message(blocks: Vec<acp::ContentBlock>) -> Result<Message> {
    let parts = blocks.into_iter().map(|block| {
        Ok(match block {
            acp::ContentBlock::Text(text) => Part::text(text.text),
            acp::ContentBlock::Image(image) => {
                Part::Media(Media::from_base64(image.mime_type, image.data))
            }
            acp::ContentBlock::ResourceLink(link) => {
                Part::text(format!("[{}]({})", link.name, link.uri))
            }
            acp::ContentBlock::Resource(embedded) => match embedded.resource {
                acp::EmbeddedResourceResource::TextResourceContents(file) => {
                    Part::text(format!("<file uri={:?}>\n{}\n</file>", file.uri, file.text))
                }
                acp::EmbeddedResourceResource::BlobResourceContents(file) => {
                    let kind = file.mime_type.unwrap_or("application/octet-stream".into());
                    Part::Media(Media::from_base64(kind, file.blob).named(file.uri))
                }
                _ => bail!("this kind of attachment is not supported"),
            },
            _ => bail!("a prompt may hold only text, images and files"),
        })
    });
    Ok(Message::new(Role::User, parts.collect::<Result<Vec<_>>>()?))
}

/// `None` for a transport that was not offered to the editor.
pub(super) fn server(server: acp::McpServer) -> Option<McpServer> {
    match server {
        acp::McpServer::Stdio(stdio) => {
            let server = McpServer::stdio(stdio.name, stdio.command.to_string_lossy());
            let server = server.args(stdio.args);
            Some(stdio.env.into_iter().fold(server, |server, it| server.env(it.name, it.value)))
        }
        acp::McpServer::Http(http) => {
            let server = McpServer::http(http.name, http.url);
            Some(
                http.headers
                    .into_iter()
                    .fold(server, |server, it| server.header(it.name, it.value)),
            )
        }
        _ => None,
    }
}
