//! The session's user in an image's `/etc/passwd` and `/etc/group`.

use crate::container::{self, User};
use crate::names::ProfileName;

const USUAL_ID: u32 = 1000;

/// Where in a line of `/etc/passwd` they are.
const UID_FIELD: usize = 2;
const GID_FIELD: usize = 3;
const SHELL_FIELD: usize = 6;

fn fields<'a>(file: &'a str, name: &ProfileName) -> Option<Vec<&'a str>> {
    let mut entries = file.lines().map(|line| line.split(':').collect::<Vec<_>>());
    entries.find(|fields| fields[0] == name.as_str())
}

/// An image's own user of that name keeps its ids, so that it still owns its files.
pub fn user(passwd: &str, name: &ProfileName) -> User {
    let entry = fields(passwd, name).unwrap_or_default();
    let id = |index: usize| {
        let id = entry.get(index).and_then(|id| id.parse().ok());
        id.filter(|id| (1..65_534).contains(id)).unwrap_or(USUAL_ID)
    };
    User { name: name.clone(), uid: id(UID_FIELD), gid: id(GID_FIELD) }
}

pub fn passwd_with(passwd: &str, user: &User) -> String {
    let User { name, uid, gid } = user;
    let shell = fields(passwd, name).and_then(|entry| entry.get(SHELL_FIELD).copied());
    let shell = shell.filter(|shell| shell.ends_with("sh")).unwrap_or("/bin/sh");
    let home = container::home(name);
    put_first(passwd, name, format!("{name}:x:{uid}:{gid}::{}:{shell}", home.display()))
}

pub fn group_with(group: &str, user: &User) -> String {
    put_first(group, &user.name, format!("{}:x:{}:", user.name, user.gid))
}

/// A look-up by id takes the first entry, and the image may have another with the same id.
fn put_first(file: &str, name: &ProfileName, entry: String) -> String {
    let others = file.lines().filter(|line| line.split(':').next() != Some(name.as_str()));
    std::iter::once(entry.as_str()).chain(others).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str = "node:x:1000:1000::/home/node:/bin/sh\n\
                          dev:x:1001:100::/srv:/bin/bash\n\
                          toor:x:0:0::/root:/usr/sbin/nologin";

    fn user_named(name: &str) -> User {
        user(PASSWD, &name.parse().unwrap())
    }

    #[test]
    fn an_existing_user_keeps_its_ids_unless_they_are_roots() {
        let ids = |name| (user_named(name).uid, user_named(name).gid);
        assert_eq!(ids("dev"), (1001, 100));
        assert_eq!(ids("toor"), (1000, 1000));
        assert_eq!(ids("new"), (1000, 1000));
    }

    #[test]
    fn the_sessions_user_comes_first_and_only_once() {
        let passwd = passwd_with(PASSWD, &user_named("dev"));
        assert!(passwd.starts_with("dev:x:1001:100::/home/dev:/bin/bash\nnode:"));
        assert_eq!(passwd.lines().count(), 3);
        assert_eq!(group_with("", &user_named("new")), "new:x:1000:\n");
    }
}
