//! The file of `agentd add`. The daemon checks what needs the config or the ledger.

use agentd_core::repo::RepoUrl;
use agentd_core::units::parse_timeout;
use agentd_protocol::api::{Backlog, BacklogTask};

use crate::host::Host;
use crate::reader::{Problem, Table, read_document, strings};

/// A relative `repo` counts from `host.folder`.
pub fn parse_backlog(text: &str, host: &Host) -> Result<Backlog, Vec<Problem>> {
    read_document(text, |top| {
        top.require(&["tasks"]);
        Backlog { tasks: top.tables("tasks", "[[tasks]]", |table| read_task(table, host)) }
    })
}

fn read_task(table: &mut Table, host: &Host) -> Option<BacklogTask> {
    table.require(&["key", "profile"]);
    let key = table.text("key", trimmed);
    let profile = table.text("profile", trimmed);
    let request = table.text("request", |text| Ok(text.to_owned()));
    let title = table.text("title", trimmed);
    let repo = table.text("repo", |text| RepoUrl::parse(text, |path| host.absolute(path)));
    let git_ref = table.word("ref");
    let timeout = table.text("timeout", |text| parse_timeout(text).map(|_| text.to_owned()));
    let after = table.get("after", |keys| strings(keys)?.iter().map(|key| trimmed(key)).collect());

    let after = after.unwrap_or_default();
    Some(BacklogTask {
        key: key?,
        profile: profile?,
        request,
        title,
        repo,
        git_ref,
        timeout,
        after,
    })
}

fn trimmed(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it cannot be empty".into()),
        text => Ok(text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::host_at;

    fn parse(text: &str) -> Result<Backlog, Vec<Problem>> {
        parse_backlog(text, &host_at("/plans".into()))
    }

    #[test]
    fn a_file_from_windows_is_read_and_its_repo_counts_from_its_folder() {
        let text = "\u{feff}[[tasks]]\r\nkey = ' api '\r\nprofile = 'fixer'\r\nrepo = 'site'\r\n\
                    request = \"\"\"\r\na\r\nb\"\"\"\r\nafter = ['schema ']\r\n";
        let [task] = &parse(text).unwrap().tasks[..] else { panic!("not one task") };

        assert_eq!(task.key, "api");
        assert_eq!(task.request.as_deref(), Some("a\nb"));
        assert_eq!(task.repo.as_ref().unwrap().as_str(), "/plans/site");
        assert_eq!(task.after, ["schema"]);
    }

    #[test]
    fn every_problem_is_named_with_its_line() {
        let text = "[[tasks]]\nkey = 'a'\nrequets = 'x'\ntimeout = 'soon'\nafter = 'b'\n";
        let problems: Vec<_> = parse(text).unwrap_err().iter().map(Problem::to_string).collect();

        assert_eq!(problems.len(), 4, "{problems:?}");
        assert_eq!(problems[0], "line 1: [[tasks]] needs the key profile");
        assert_eq!(problems[1], "line 3: unknown key requets in [[tasks]]; did you mean request?");
        assert!(problems[2].starts_with("line 4: timeout"));
        assert!(problems[3].starts_with("line 5: after"));
    }
}
