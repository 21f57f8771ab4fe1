//! Plain comments, and how reviews join them.

use agentd_core::forge::{Comment, Place, Subject, Verdict};
use agentd_core::units::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::user::Author;
use crate::error::Result;
use crate::http::{Client, escape, list};

#[derive(Deserialize)]
pub struct WireComment {
    id: u64,
    #[serde(flatten)]
    author: Author,
    body: Option<String>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct Review {
    pub id: u64,
    #[serde(flatten)]
    author: Author,
    body: Option<String>,
    state: String,
    pub submitted_at: Option<Timestamp>,
    /// Only Gitea has these two.
    dismissed: Option<bool>,
    pub comments_count: Option<u64>,
}

impl WireComment {
    /// It counts from when its review was submitted, since nobody could see it before.
    pub fn on_line(self, place: Place, submitted_at: Option<Timestamp>) -> Comment {
        let plain = Comment::from(self);
        let at = plain.at.max(submitted_at.unwrap_or(plain.at));
        Comment { id: format!("line-{}", plain.id), at, place: Some(place), ..plain }
    }
}

impl From<WireComment> for Comment {
    fn from(comment: WireComment) -> Self {
        Self {
            id: comment.id.to_string(),
            author: comment.author.login(),
            text: comment.body.unwrap_or_default(),
            at: comment.created_at,
            verdict: None,
            place: None,
        }
    }
}

impl Review {
    /// `None` if it says nothing itself, and only holds comments on lines.
    pub fn into_comment(self) -> Option<Comment> {
        let verdict = match self.state.as_str() {
            _ if self.dismissed == Some(true) => None,
            "APPROVED" => Some(Verdict::Approved),
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => Some(Verdict::ChangesRequested),
            _ => None,
        };
        let text = self.body.unwrap_or_default();
        if verdict.is_none() && text.trim().is_empty() {
            return None;
        }

        let (id, author) = (format!("review-{}", self.id), self.author.login());
        Some(Comment { id, author, text, at: self.submitted_at?, verdict, place: None })
    }
}

/// `reviews` gives the rest of a pull request's comments.
pub async fn all<Reviews: Future<Output = Result<Vec<Comment>>>>(
    client: &Client,
    subject: Subject,
    reviews: impl FnOnce(u64) -> Reviews,
) -> Result<Vec<Comment>> {
    let plain = list::<WireComment>(client, client.repo(&path(subject)));
    let (plain, reviews) = match subject {
        Subject::Issue(_) => (plain.await?, Vec::new()),
        Subject::Pull(number) => tokio::try_join!(plain, reviews(number))?,
    };

    let mut all: Vec<_> = plain.items.into_iter().map(Comment::from).chain(reviews).collect();
    all.sort_by_key(|comment| comment.at);
    Ok(all)
}

/// Without drafts, and without Gitea's requests for a review.
pub async fn submitted_reviews(client: &Client, pull: u64) -> Result<Vec<Review>> {
    let url = client.repo(&format!("pulls/{pull}/reviews"));
    let mut reviews: Vec<Review> = list(client, url).await?.items;
    reviews.retain(|review| !matches!(review.state.as_str(), "PENDING" | "REQUEST_REVIEW"));
    Ok(reviews)
}

pub async fn add(client: &Client, subject: Subject, text: &str) -> Result<String> {
    let url = client.repo(&path(subject));
    let added: WireComment = client.write(Method::POST, url, json!({ "body": text })).await?;
    Ok(added.id.to_string())
}

pub async fn edit(client: &Client, id: &str, text: &str) -> Result<bool> {
    let url = client.repo(&format!("issues/comments/{}", escape(id)));
    let reply = client.send(Method::PATCH, url, json!({ "body": text })).await?;
    Ok(client.accept_optional::<WireComment>(&reply).await?.is_some())
}

fn path(subject: Subject) -> String {
    let (Subject::Issue(number) | Subject::Pull(number)) = subject;
    format!("issues/{number}/comments")
}
