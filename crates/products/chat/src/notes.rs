//! The notes: three tools, and recall of the notes that bear on what the user said.

use std::collections::BTreeSet;

use hames::{
    Media, RunContext,
    prelude::*,
    protocol::Content,
    seams::knowledge::{ContextProvider, Injection},
};
use hames_store::{Database, Dialect, on_pool};
use sqlx::{AssertSqlSafe, QueryBuilder, query, query_scalar};

const FOUND: usize = 10;
const RECALLED: usize = 3;
/// The model did not ask for recalled notes, so only the start of a long one is injected.
const RECALLED_BYTES: usize = 1_000;
const MAX_TERMS: usize = 64;

/// Saves a note, which outlasts this conversation.
#[tool(idempotent)]
pub(crate) async fn save_note(
    /// A short name that no other note has.
    #[schemars(length(min = 1, max = 200))]
    title: &str,
    text: &str,
    /// Whether to keep with it the images that the user last sent.
    with_image: Option<bool>,
    notebook: Dep<Notebook>,
    context: &ToolContext,
) -> Result<String, BoxError> {
    let images = match with_image {
        Some(true) => Some(last_images(&context.messages()).ok_or("no image is in view")?),
        _ => None,
    };
    context.progress("Writing the note");
    let key = context.idempotency_key();
    let saved_by: String = on_pool!(&notebook.database, |pool| {
        // The no-op update makes `RETURNING` give `saved_by` of a note that already exists.
        let sql = format!(
            "INSERT INTO chat_notes VALUES ($1, $2, $3, $4, $5, {}) \
             ON CONFLICT (title) DO UPDATE SET title = $1 RETURNING saved_by",
            Db::NOW
        );
        let insert = query_scalar(AssertSqlSafe(sql)).bind(title).bind(text);
        let insert = insert.bind(images.as_ref().map(|images| images.join("\n")));
        insert.bind(format!("{title}\n{text}").to_lowercase()).bind(&key).fetch_one(pool).await?
    });
    if saved_by != key {
        return Err(format!("a note is already called “{title}”; choose another title").into());
    }
    Ok(match images.map_or(0, |images| images.len()) {
        0 | 1 => format!("Saved “{title}”."),
        count => format!("Saved “{title}”, with {count} images."),
    })
}

/// Reads the ten notes that match best.
#[tool(read_only, idempotent)]
pub(crate) async fn find_notes(
    /// Keywords. Leave it out for the newest notes.
    query: Option<String>,
    notebook: Dep<Notebook>,
    context: &ToolContext,
) -> Result<ToolOutput, BoxError> {
    context.progress("Searching the notes");
    let notes = notebook.search(&terms(&query.unwrap_or_default(), 1), FOUND).await?;
    if notes.is_empty() {
        return Ok(ToolOutput::new("No notes were found."));
    }
    // A note's images follow its text and bear its title, so that neither the model nor the user mixes them up.
    let mut content = Vec::new();
    for (title, text, images) in &notes {
        content.push(Content::text(format!("{title}: {text}")));
        let images = images.iter().flat_map(|it| it.lines()).filter_map(Media::image_from_base64);
        content.extend(images.map(|image| Content::Media(image.named(title))));
    }
    Ok(ToolOutput { content, ..ToolOutput::default() })
}

/// Deletes a note for good.
#[tool(permission = ask)]
pub(crate) async fn delete_note(title: &str, notebook: Dep<Notebook>) -> Result<String, BoxError> {
    let deleted = on_pool!(&notebook.database, |pool| {
        let delete = query("DELETE FROM chat_notes WHERE title = $1").bind(title);
        delete.execute(pool).await?.rows_affected()
    });
    match deleted {
        0 => Err(format!("no note is called “{title}”").into()),
        _ => Ok(format!("Deleted “{title}”.")),
    }
}

#[derive(Clone)]
pub(crate) struct Notebook {
    pub(crate) database: Database,
}

/// A title, a text, and images in base64, one on a line.
type Note = (String, String, Option<String>);

impl Notebook {
    /// The notes that have the most of `terms`, and among those the newest.
    async fn search(&self, terms: &BTreeSet<String>, limit: usize) -> sqlx::Result<Vec<Note>> {
        on_pool!(&self.database, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT title, text, image FROM (SELECT *, ");
            sql.push(u8::from(terms.is_empty()));
            for term in terms {
                sql.push(" + CAST(folded LIKE ")
                    .push_bind(format!("%{term}%"))
                    .push(" AS INTEGER)");
            }
            sql.push(" AS score FROM chat_notes) AS scored WHERE score > 0");
            sql.push(" ORDER BY score DESC, saved_ms DESC, title LIMIT ").push(limit);
            sql.build_query_as().fetch_all(pool).await
        })
    }
}

impl ContextProvider for Notebook {
    async fn provide(&self, run: &RunContext) -> Result<Vec<Injection>, BoxError> {
        // Short words are in every note.
        let terms = terms(&run.identity().user_words.pop().unwrap_or_default(), 4);
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let recalled = self.search(&terms, RECALLED).await?.into_iter().map(|(title, text, _)| {
            let start = &text[..text.floor_char_boundary(RECALLED_BYTES)];
            let more =
                if start.len() < text.len() { "… (`find_notes` has the rest)" } else { "" };
            Injection::new(format!("note: {title}"), format!("{start}{more}"))
        });
        Ok(recalled.collect())
    }
}

/// Only letters and digits, so that no term has a `LIKE` wildcard.
fn terms(text: &str, min_bytes: usize) -> BTreeSet<String> {
    let words = text.split(|it: char| !it.is_alphanumeric());
    let words = words.filter(|word| (min_bytes..=200).contains(&word.len()));
    words.take(MAX_TERMS).map(str::to_lowercase).collect()
}

/// The data of the images in the last message that has any.
fn last_images(messages: &[Message]) -> Option<Vec<String>> {
    messages.iter().rev().find_map(|message| {
        let images = message.media().filter(|it| it.is_image() && !it.base64().is_empty());
        Some(Vec::from_iter(images.map(|it| it.base64().into()))).filter(|it| !it.is_empty())
    })
}
