//! A pull request's reviews, with their comments on lines.

use agentd_core::forge::{Comment, Place};
use serde::Deserialize;

use crate::common::comments::{Review, WireComment, submitted_reviews};
use crate::error::Result;
use crate::http::{Client, list};

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: WireComment,
    pull_request_review_id: Option<u64>,
    path: String,
    /// `None` once a later commit has changed the line.
    line: Option<u64>,
    original_line: Option<u64>,
}

/// The reviews are read first. One that is submitted meanwhile is then left out whole.
pub async fn read(client: &Client, pull: u64) -> Result<Vec<Comment>> {
    let reviews = submitted_reviews(client, pull).await?;
    let url = client.repo(&format!("pulls/{pull}/comments"));
    let found: Vec<LineComment> = list(client, url).await?.items;

    let on_lines = found.into_iter().filter_map(|it| {
        let submitted_at = match it.pull_request_review_id {
            Some(id) => reviews.iter().find(|review| review.id == id)?.submitted_at,
            None => None,
        };
        let place = Place { path: it.path, line: it.line.or(it.original_line) };
        Some(it.comment.on_line(place, submitted_at))
    });
    let on_lines: Vec<_> = on_lines.collect();
    Ok(reviews.into_iter().filter_map(Review::into_comment).chain(on_lines).collect())
}
