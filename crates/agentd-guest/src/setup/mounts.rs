//! What is mounted in the container. That belongs to the host, and the set-up leaves it alone.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// Whether the operator has mounted a folder of the host over `path`.
pub fn is_in_a_mount(path: impl AsRef<Path>) -> bool {
    let is_root = |folder: &Path| folder.parent().is_none();
    path.as_ref().ancestors().skip(1).any(|folder| !is_root(folder) && is_mount_point(folder))
}

pub fn is_mount_point(path: &Path) -> bool {
    static MOUNT_POINTS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let table = fs::read("/proc/self/mountinfo").expect("every container has /proc");
        String::from_utf8_lossy(&table)
            .lines()
            .filter_map(|line| Some(line.split(' ').nth(4)?.to_owned()))
            .collect()
    });
    MOUNT_POINTS.contains(&as_in_mountinfo(path))
}

fn as_in_mountinfo(path: &Path) -> String {
    let escape = |c: char| match c {
        ' ' | '\t' | '\n' | '\\' => format!("\\{:03o}", c as u8),
        c => c.to_string(),
    };
    path.to_string_lossy().chars().map(escape).collect()
}
