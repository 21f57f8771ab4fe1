//! Who has done a thing.

use serde::Deserialize;

use crate::history::GHOST;

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

/// The fields that name the author of an issue, a comment or a review.
#[derive(Deserialize)]
pub struct Author {
    user: Option<User>,
    /// Gitea puts what it has imported under the importer's login, and the writer's name here.
    original_author: Option<String>,
}

impl Author {
    pub fn login(self) -> String {
        let is_own = self.original_author.is_none_or(|name| name.is_empty());
        self.user.filter(|_| is_own).map_or_else(|| GHOST.into(), |user| user.login)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_deleted_or_imported_author_is_a_ghost() {
        let login = |json: Value| from_value::<Author>(json).unwrap().login();
        assert_eq!(login(json!({ "user": { "login": "ann" }, "original_author": "" })), "ann");
        assert_eq!(login(json!({ "user": { "login": "ann" }, "original_author": "bob" })), GHOST);
        assert_eq!(login(json!({ "user": null })), GHOST);
    }
}
