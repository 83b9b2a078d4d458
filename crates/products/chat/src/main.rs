//! The `hames-chat` command.

use std::{ffi::OsString, io, net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use hames::{Adapter, BoxError};
use hames_chat::{Auth, Chat, SkillFolder, follow, scripted};
use hames_store::SqlStore;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

/// A conversational assistant that keeps notes.
#[derive(Parser)]
struct Options {
    /// The address to serve on. One that is not loopback needs a token.
    #[arg(long, env = "HAMES_CHAT_LISTEN", default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// A bearer token that every client must send.
    #[arg(long, env = "HAMES_CHAT_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// A model, such as `anthropic/claude-sonnet-5-6`. With none, a scripted one answers.
    #[arg(long, env = "HAMES_MODEL")]
    model: Option<String>,
    /// A SQLite file, or a `postgres://` URL that replicas can share.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, default_value = "hames-chat.db")]
    database: OsString,
    /// A folder of `NAME/SKILL.md` files.
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/skills"))]
    skills: PathBuf,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Prints a conversation as it goes on.
    Follow {
        /// The conversation's id, which follows `#` in the page's address.
        thread: String,
        /// The server.
        #[arg(long, default_value = "http://127.0.0.1:3000")]
        url: reqwest::Url,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let done = match &options.command {
        Some(Command::Follow { thread, url }) => {
            follow(url, thread, options.token.as_deref(), io::stdout()).await
        }
        None => serve(options).await,
    };
    done.inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn serve(options: Options) -> Result<(), BoxError> {
    let warnings = Targets::new().with_target("hames", LevelFilter::WARN);
    tracing_subscriber::fmt().with_writer(io::stderr).finish().with(warnings).init();
    let auth = Auth::new(options.listen, options.token.as_deref())?;
    let model: Box<dyn Adapter> = match options.model.filter(|name| !name.is_empty()) {
        Some(name) => Box::new(hames::model(name)?),
        None => {
            eprintln!("The model is scripted. Set HAMES_MODEL for a real one.");
            Box::new(scripted())
        }
    };
    let skills = SkillFolder::open(options.skills).await?;
    skills.problems().iter().for_each(|problem| eprintln!("{problem}"));
    let chat = Chat::open(SqlStore::open(options.database).await?, model, skills).await?;
    let server = auth.bind(chat).await?;
    println!("http://{}", server.address()?);
    server.serve(hames_worker::terminated()).await
}
