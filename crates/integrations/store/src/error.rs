use hames_kernel::BoxError;

/// Why a [`SqlStore`](crate::SqlStore) could not be opened. The message never quotes a URL.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the fields are described with their variants")]
#[non_exhaustive]
pub enum OpenError {
    /// The location names no database that this store can use.
    #[error("a session store needs a `postgres://` URL, a `sqlite:` URL or the path of a file")]
    Location,
    /// The `database` could not be reached, read or set up.
    #[error("cannot open {database}: {cause}")]
    Database {
        database: String,
        #[source]
        cause: BoxError,
    },
    /// A later release has migrated the tables of `owner` to version `found`, past the `known` one.
    #[error(
        "the `{owner}` tables are at version {found}, but this release knows up to {known}; run a later one"
    )]
    Newer { owner: &'static str, found: usize, known: usize },
}
