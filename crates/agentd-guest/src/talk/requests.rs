//! What a session can ask of the daemon.

use std::fs;

use agentd_core::container::PARK_MARKER;
use agentd_core::talk::check_text;
use agentd_core::task::TaskId;
use agentd_protocol::talk::{ChildNews, ChildWork, Park, Request};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::branch::{self, Repository};
use super::child::Child;
use super::connection::{Error, exchange, exchange_and_read};
use super::patience::Patience;

pub fn tell(text: &str) -> Result<(), Error> {
    send(&Request::Tell(checked(text)?)).map(drop)
}

/// Returns the answer. Giving up withdraws the question.
pub fn ask(id: Uuid, text: &str, patience: &Patience) -> Result<String, Error> {
    let lines = exchange(&Request::Ask { id, text: checked(text)? }, patience)?;
    Ok(lines.concat())
}

/// The messages that were still unread.
pub fn inbox() -> Result<Vec<String>, Error> {
    send(&Request::Inbox)
}

/// The session is parked if its command then exits 0.
pub fn park(awaits: Park) -> Result<(), Error> {
    if let Park::Ask { text, .. } = &awaits {
        check_text(text).map_err(Error::Refused)?;
    }
    send(&Request::Park(awaits))?;
    fs::write(PARK_MARKER, "").map_err(|error| Error::Unwritable(PARK_MARKER.into(), error))
}

/// Starts a child. A repeat with the same `id` starts no other.
pub fn spawn(id: Uuid, profile: &str, request: &str, title: Option<&str>) -> Result<TaskId, Error> {
    let request = Request::Spawn {
        id,
        profile: profile.to_owned(),
        request: checked(request)?,
        title: title.map(checked).transpose()?,
    };
    send(&request)?.concat().parse().map_err(|_| Error::Unreadable)
}

/// Waits for `children`, or for all if it is empty, and makes a branch of each one's work.
pub fn wait(
    children: &[String],
    is_attentive: bool,
    patience: &Patience,
) -> Result<Vec<Child>, Error> {
    let lines = exchange(&Request::Wait { children: children.to_vec(), is_attentive }, patience)?;
    lines.iter().map(|line| parse(line).map(with_work)).collect()
}

/// Answers a child, leaves it a message, or wakes it. A repeat with the same `id` does nothing.
/// Returns the daemon's word on which it was.
pub fn say(id: Uuid, child: &str, text: &str) -> Result<Vec<String>, Error> {
    send(&Request::Say { id, child: child.to_owned(), text: checked(text)? })
}

pub fn stop(child: &str) -> Result<(), Error> {
    send(&Request::Stop { child: child.to_owned() }).map(drop)
}

/// Work that cannot be taken hides neither this child's news nor the others'.
fn with_work(news: ChildNews) -> Child {
    let taken = news.has_work.then(|| take_work(news.task_id));
    let (branch, branch_error) = match taken.transpose() {
        Ok(branch) => (branch, None),
        Err(error) => (None, Some(error.to_string())),
    };
    Child { news, branch, branch_error }
}

fn take_work(child: TaskId) -> Result<String, Error> {
    let name = branch::name(child);
    let unwritable = |error| Error::Unwritable(format!("the branch {name}"), error);
    let repository = Repository::of_session().map_err(unwritable)?;

    let request = Request::Work { child: child.to_string() };
    let commit = exchange_and_read(&request, &Patience::default(), |lines, files| {
        let work: ChildWork = parse(&lines.concat())?;
        let is_whole = repository.add_pack(&work, files).map_err(unwritable)?;
        Ok(is_whole.then_some(work.commit))
    })?;

    repository.set_branch(child, &commit).map_err(unwritable)?;
    Ok(name)
}

fn send(request: &Request) -> Result<Vec<String>, Error> {
    exchange(request, &Patience::default())
}

fn checked(text: &str) -> Result<String, Error> {
    check_text(text).map_err(Error::Refused)?;
    Ok(text.to_owned())
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|_| Error::Unreadable)
}
