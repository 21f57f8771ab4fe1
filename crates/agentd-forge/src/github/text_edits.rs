//! Who has edited an issue's text, which only the GraphQL API tells.

use agentd_core::units::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::common::user::User;
use crate::error::{Error, Result};
use crate::history::{Deed, Event};
use crate::http::Client;

const QUERY: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      lastEditedAt
      userContentEdits(first: 100) { totalCount nodes { editedAt editor { login } } }
    }
  }
}";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edited {
    last_edited_at: Option<Timestamp>,
    user_content_edits: Revisions,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revisions {
    total_count: usize,
    nodes: Vec<Revision>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    edited_at: Timestamp,
    editor: Option<User>,
}

/// `None` if GitHub will not say.
pub async fn read(client: &Client, number: u64) -> Result<Option<Vec<Event>>> {
    let (owner, name) = client.path.split_once('/').unwrap_or_default();
    let variables = json!({ "owner": owner, "name": name, "number": number });
    let query = json!({ "query": QUERY, "variables": variables });

    // Enterprise Server has it beside `v3`, and elsewhere the API has no folder to leave.
    let reply = client.send(Method::POST, client.api("../graphql"), query).await?;
    let answer: Value = match client.accept(&reply).await {
        Err(Error::Refused(_)) => return Ok(None),
        other => other?,
    };

    // A rate limit or a timeout comes as a success with errors. Only these errors last.
    let error = answer["errors"][0]["type"].as_str();
    if matches!(error, Some("FORBIDDEN" | "INSUFFICIENT_SCOPES" | "NOT_FOUND")) {
        return Ok(None);
    }
    match Edited::deserialize(&answer["data"]["repository"]["issue"]) {
        Ok(edited) if answer["errors"].is_null() => Ok(Some(events(edited))),
        _ => Err(client.nonsense(&reply, &format!("errors: {}", answer["errors"]))),
    }
}

fn events(edited: Edited) -> Vec<Event> {
    let Revisions { total_count, nodes } = edited.user_content_edits;
    let newest = nodes.iter().map(|revision| revision.edited_at).max();
    // The revisions that we were not given may be as late as the last edit.
    let are_all = nodes.len() >= total_count && newest >= edited.last_edited_at;
    let unknown = edited.last_edited_at.filter(|_| !are_all).map(|at| (at, None));

    let known = nodes.into_iter().map(|it| (it.edited_at, it.editor.map(|user| user.login)));
    known.chain(unknown).map(|(at, by)| Event { at, by, deed: Deed::Edit }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn editors(last_edited_at: &str, total: usize) -> Vec<Option<String>> {
        let nodes = json!([{ "editedAt": "2030-01-01T00:00:00Z", "editor": { "login": "ann" } }]);
        let edited = json!({
            "lastEditedAt": last_edited_at,
            "userContentEdits": { "totalCount": total, "nodes": nodes },
        });
        events(Edited::deserialize(edited).unwrap()).into_iter().map(|event| event.by).collect()
    }

    #[test]
    fn a_revision_that_is_not_shown_is_an_edit_by_anyone() {
        let ann = || Some("ann".to_owned());
        assert_eq!(editors("2030-01-01T00:00:00Z", 1), [ann()]);
        assert_eq!(editors("2030-01-01T00:00:00Z", 101), [ann(), None]);
        assert_eq!(editors("2030-01-02T00:00:00Z", 1), [ann(), None]);
    }
}
