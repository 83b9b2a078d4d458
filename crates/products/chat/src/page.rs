//! The page's files, which are in the binary. They hold no data, so they need no token.

use axum::{Router, http::header::CONTENT_TYPE, response::Html, routing::get};

macro_rules! files {
    ($($name:literal)*) => { [$((concat!("/", $name), include_str!(concat!("../page/", $name)))),*] };
}

pub(crate) fn router() -> Router {
    let files = files! {
        "activity.js" "api.js" "app.js" "calls.js" "composer.js" "content.js" "conversation.js" "dom.js"
        "drafts.js" "login.js" "markdown.js" "prompt.js" "sidebar.js" "style.css" "transcript.js" "words.js"
        "vendor/markdown-it.js" "vendor/markdown-it.LICENSE" "vendor/purify.js" "vendor/purify.LICENSE"
    };
    let index = Router::new().route("/", get(Html(include_str!("../page/index.html"))));
    files.into_iter().fold(index, |router, (path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            _ => "text/plain; charset=utf-8",
        };
        router.route(path, get(([(CONTENT_TYPE, kind)], text)))
    })
}
