//! A pull request's reviews, with their comments on lines.

use agentd_core::forge::{Comment, Place};
use futures_util::future::try_join_all;
use serde::Deserialize;

use super::timeline::{self, Entry};
use crate::common::comments::{Review, WireComment, submitted_reviews};
use crate::error::Result;
use crate::http::Client;

const REQUESTS_AT_ONCE: usize = 8;

#[derive(Deserialize)]
struct LineComment {
    #[serde(flatten)]
    comment: WireComment,
    path: String,
    /// The line in the new file and in the old one. One of them is 0.
    position: Option<u64>,
    original_position: Option<u64>,
}

pub async fn read(client: &Client, pull: u64) -> Result<Vec<Comment>> {
    let mut reviews = submitted_reviews(client, pull).await?;
    if reviews.is_empty() {
        return Ok(Vec::new());
    }

    // Gitea's `submitted_at` is when the draft was begun. The timeline has the right time.
    let has_all = |entries: &[Entry]| {
        reviews.iter().all(|review| entries.iter().any(|entry| entry.submits(review.id)))
    };
    let entries = timeline::read(client, pull, has_all).await?;
    for review in &mut reviews {
        let submission = entries.iter().rfind(|entry| entry.submits(review.id));
        review.submitted_at = submission.map(|entry| entry.created_at).or(review.submitted_at);
    }

    let mut on_lines = Vec::new();
    for some in reviews.chunks(REQUESTS_AT_ONCE) {
        let reads = some.iter().map(|review| line_comments(client, pull, review));
        on_lines.extend(try_join_all(reads).await?.into_iter().flatten());
    }
    Ok(reviews.into_iter().filter_map(Review::into_comment).chain(on_lines).collect())
}

async fn line_comments(client: &Client, pull: u64, review: &Review) -> Result<Vec<Comment>> {
    if review.comments_count == Some(0) {
        return Ok(Vec::new());
    }

    let url = client.repo(&format!("pulls/{pull}/reviews/{}/comments", review.id));
    let found: Vec<LineComment> = client.get(url).await?;
    let comments = found.into_iter().map(|it| {
        let line = it.position.max(it.original_position).filter(|line| *line > 0);
        it.comment.on_line(Place { path: it.path, line }, review.submitted_at)
    });
    Ok(comments.collect())
}
