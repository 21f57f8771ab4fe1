//! A patch in short, as `agentd diff --stat` prints it.

use agentd_core::patch::{ChangedFile, Section};
use agentd_core::text::{count, printable};

use crate::render;

/// The marks beside the file with the most changed lines.
const MOST_MARKS: usize = 40;

pub fn describe(Section { title, files }: &Section) -> String {
    let most = files.iter().map(|file| file.added + file.removed).max().unwrap_or(0);
    let rows = files.iter().map(|file| [format!(" {}", name(file)), change(file, most)]);

    let mut lines = Vec::from_iter(title.iter().map(|title| format!("# {}", printable(title))));
    if !files.is_empty() {
        lines.push(render::table(rows));
    }
    lines.push(format!(
        " {} changed, {}(+), {}(-)",
        count(files.len(), "file"),
        count(files.iter().map(|file| file.added).sum(), "insertion"),
        count(files.iter().map(|file| file.removed).sum(), "deletion"),
    ));
    lines.join("\n")
}

fn name(file: &ChangedFile) -> String {
    match &file.moved_from {
        Some(old) => format!("{old} => {}", file.path),
        None => file.path.clone(),
    }
}

fn change(file: &ChangedFile, most: usize) -> String {
    if file.is_binary {
        return "| Bin".into();
    }

    let marks =
        |mark: &str, lines: usize| mark.repeat((lines * MOST_MARKS).div_ceil(most.max(MOST_MARKS)));
    let width = most.to_string().len();
    let lines = file.added + file.removed;
    format!("| {lines:>width$} {}{}", marks("+", file.added), marks("-", file.removed))
}
