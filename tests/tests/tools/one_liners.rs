//! `ask`, `extract` and messages from files.

use std::fs;

use hames::{
    prelude::*,
    protocol::{AskError, Dialect, Error, ErrorKind, Media, Part, StopReason},
    typed::ExtractError,
};
use hames_eval::{FauxAdapter, FauxServer, Script, Turn};
use serde_json::json;

use crate::structured::Person;

#[tokio::test]
async fn ask_gives_a_complete_answer_or_an_error() {
    let (text, down) = (|| "Blue".to_owned(), Error::new(ErrorKind::Transport, "down"));
    let blue = || Turn::new().text("Blue");
    for (turn, expected) in [
        (Turn::new().thinking("Hm.").text("Blue"), Ok(text())),
        (blue().stop(StopReason::StopSequence), Ok(text())),
        (blue().fail(down.clone()), Err(AskError::Failed(Box::new(down)))),
        (blue().stop(StopReason::MaxTokens), Err(AskError::Truncated { text: text() })),
        (blue().stop(StopReason::Refusal), Err(AskError::Refused { text: text() })),
        (
            blue().call("f", json!({})),
            Err(AskError::Unfinished { reason: StopReason::ToolUse, text: text() }),
        ),
        (Turn::new().thinking("Hm.").text("\n"), Err(AskError::Empty)),
    ] {
        let model = FauxAdapter::new([turn]);
        assert_eq!(tokio::spawn(async move { model.ask("Sky?").await }).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn extract_names_why_there_is_no_value() {
    let model = FauxAdapter::new([r#"{"age": "old"}"#; 4]);
    let error = model.extract::<Person>("Go").await.unwrap_err();
    assert!(matches!(&error, ExtractError::Invalid { reply, .. } if reply.contains("old")));
    assert!(error.to_string().contains("`age`: expected an integer"), "{error}");

    let model = FauxAdapter::new([Turn::new().error(ErrorKind::Auth, "bad key")]);
    assert_eq!(model.extract::<Person>("Go").await.unwrap_err().to_string(), "auth: bad key");

    let model = FauxAdapter::new([Turn::new().text(r#"{"age": 3"#).stop(StopReason::MaxTokens)]);
    assert_eq!(model.extract::<Person>("Go").await, Err(RunStop::Truncated.into()));
}

#[tokio::test]
async fn a_file_reaches_every_dialect_with_the_type_of_its_content() {
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
    let png = Media::from_base64("image/png", png);
    let pdf = Media::new("application/pdf", format!("%PDF-1.7\n{}\n%%EOF", "x".repeat(3000)));
    let folder = tempfile::tempdir().unwrap();
    let paths = ["really a PNG.JPG", "no extension"].map(|name| folder.path().join(name));
    fs::write(&paths[0], png.bytes().unwrap()).unwrap();
    fs::write(&paths[1], pdf.bytes().unwrap()).unwrap();
    let message =
        Message::user("Compare.").with_file(&paths[0]).unwrap().with_file(&paths[1]).unwrap();

    let server = FauxServer::start(Script::from_fn(|_| "Alike.".into())).await.unwrap();
    for dialect in Dialect::ALL {
        assert_eq!(server.model(dialect).unwrap().ask(message.clone()).await, Ok("Alike.".into()));
        let sent = server.last_request().unwrap();
        let files = sent.messages[0].parts().iter().filter_map(|part| match part {
            Part::Media(it) => Some((it.media_type(), it.base64())),
            _ => None,
        });
        assert!(files.eq([&png, &pdf].map(|it| (it.media_type(), it.base64()))), "{dialect}");
    }
}

#[test]
fn a_file_that_cannot_be_sent_is_an_error_with_its_path() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("empty.png"), "").unwrap();
    fs::write(path("huge.pdf"), "%PDF-1.7").unwrap();
    fs::File::options()
        .write(true)
        .open(path("huge.pdf"))
        .unwrap()
        .set_len((100 << 20) + 1)
        .unwrap();
    fs::create_dir(path("folder")).unwrap();

    for (name, cause) in [
        ("missing.png", "cannot read"),
        ("folder", "cannot read"),
        ("empty.png", "is not a PNG"),
        ("huge.pdf", "limit of 100 MiB"),
    ] {
        let error = Media::from_path(path(name)).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
