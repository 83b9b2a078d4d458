//! The store on both databases. The PostgreSQL tests are ignored; `.ci/postgres` gives them a server.
#![allow(clippy::unwrap_used, clippy::expect_used)]

/// Makes a test on each database of each `async fn(Place)`.
macro_rules! on_both {
    ($($test:ident,)*) => {
        mod sqlite {$(
            #[tokio::test]
            async fn $test() {
                super::$test(crate::place::Place::sqlite()).await;
            }
        )*}

        mod postgres {$(
            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                super::$test(crate::place::Place::postgres().await).await;
            }
        )*}
    };
}

mod catalog;
mod contract;
mod opening;
mod place;
mod released;
