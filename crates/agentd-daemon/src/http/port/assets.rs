//! The dashboard's files, which are part of the executable.

use axum::Router;
use axum::http::header;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../../dashboard/", $name)))),*] };
}

const FILES: [(&str, &str); 23] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "main.js",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/login.js",
    "lib/poll.js",
    "pages/history.js",
    "pages/login.js",
    "pages/overview.js",
    "pages/session.js",
    "parts/actions.js",
    "parts/charts.js",
    "parts/common.js",
    "parts/conversation.js",
    "parts/diff.js",
    "parts/facts.js",
    "parts/output.js",
    "parts/seal.js",
    "parts/starting.js",
    "parts/waiting.js",
];

pub fn routes<State: Clone + Send + Sync + 'static>() -> Router<State> {
    FILES.into_iter().fold(Router::new(), |router, (name, text)| {
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let path = format!("/{}", name.trim_end_matches("index.html"));
        router.route(&path, get(async move || ([(header::CONTENT_TYPE, kind)], text)))
    })
}
