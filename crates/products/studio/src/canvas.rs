use hames::BoxError;
use sqlx::{SqliteConnection, SqlitePool, query_scalar};

/// Every image that was paid for, numbered from 1. None is ever changed.
#[derive(Clone, Debug)]
pub struct Canvas(pub(crate) SqlitePool);

impl Canvas {
    /// The images' numbers, oldest first.
    pub async fn ids(&self) -> sqlx::Result<Vec<i64>> {
        query_scalar("SELECT id FROM images ORDER BY id").fetch_all(&self.0).await
    }

    /// One image.
    pub async fn png(&self, id: i64) -> Result<Vec<u8>, BoxError> {
        let png =
            query_scalar("SELECT png FROM images WHERE id = ?").bind(id).fetch_optional(&self.0);
        Ok(png.await?.ok_or_else(|| format!("there is no image {id}"))?)
    }

    /// Adds the image that the charge `key` pays for. A call that is run again gets the same number.
    pub(crate) async fn add(
        payment: &mut SqliteConnection,
        key: &str,
        png: &[u8],
    ) -> sqlx::Result<i64> {
        let sql = "INSERT INTO images (key, png) VALUES (?, ?)
            ON CONFLICT (key) DO UPDATE SET key = key RETURNING id";
        query_scalar(sql).bind(key).bind(png).fetch_one(payment).await
    }
}
