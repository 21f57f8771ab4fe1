//! What git says on stderr, as one line that starts with the cause.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_BYTES: usize = 2000;

/// How the lines of progress start that show no percentage.
const PROGRESS_TITLES: [&str; 4] = [
    "Enumerating objects: ",
    "Counting objects: ",
    "Checking connectivity: ",
    "Delta compression using ",
];

/// Reads to the end, and returns the last lines. Fails if nothing comes for `idle_timeout`.
pub async fn read(mut stderr: impl AsyncRead + Unpin, idle_timeout: Duration) -> Result<String> {
    let mut tail = Vec::new();
    let mut is_cut = false;
    let mut buffer = vec![0; 4096];
    loop {
        let Ok(read) = tokio::time::timeout(idle_timeout, stderr.read(&mut buffer)).await else {
            bail!("the remote gave no answer for {} s", idle_timeout.as_secs());
        };
        match read? {
            0 => break,
            length => tail.extend_from_slice(&buffer[..length]),
        }

        if tail.len() > MAX_BYTES {
            tail.drain(..tail.len() - MAX_BYTES);
            is_cut = true;
        }
    }

    let text = String::from_utf8_lossy(&tail);
    Ok(summarize(if is_cut { without_first_line(&text) } else { &text }))
}

/// The cut may have left half a line of progress, which could not be told from a message.
fn without_first_line(text: &str) -> &str {
    match text.split_once(['\r', '\n']) {
        Some((first, rest)) if first.len() <= 100 => rest,
        _ => text,
    }
}

fn summarize(text: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for line in text.split(['\r', '\n']) {
        let line = line.trim().trim_start_matches("fatal: ");
        if line.is_empty() || is_advice(line) || is_progress(line) {
            continue;
        }

        // A push names its destination above the refs that were refused.
        if line.starts_with("! [") {
            kept.pop_if(|above| above.starts_with("To "));
        }
        kept.push(line);
    }
    kept.join(" ")
}

/// git ends every failure of ssh with a guess about access rights, also when the server is away.
fn is_advice(line: &str) -> bool {
    line.starts_with("hint:")
        || line == "Please make sure you have the correct access rights"
        || line == "and the repository exists."
}

fn is_progress(line: &str) -> bool {
    let line = line.trim_start_matches("remote: ");
    let is_total = line.starts_with("Total ") && line.contains(" (delta ");
    is_total || line.contains("% (") || PROGRESS_TITLES.iter().any(|title| line.starts_with(title))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRESS: &str = "Enumerating objects: 4, done.\n\
        Counting objects:  25% (1/4)\rCounting objects: 100% (4/4), done.\n\
        Delta compression using up to 2 threads\n\
        Writing objects: 100% (3/3), 262 bytes | 262.00 KiB/s, done.\n\
        Total 3 (delta 0), reused 0 (delta 0), pack-reused 0\n";
    const REFUSAL: &str = "remote: Total size is over the quota        \n\
        To /srv/site\n \
        ! [remote rejected] 1a2b -> agentd/x (pre-receive hook declined)\n\
        hint: ask the owner\n";
    const CAUSE: &str = "remote: Total size is over the quota \
        ! [remote rejected] 1a2b -> agentd/x (pre-receive hook declined)";

    fn said(stderr: &str) -> String {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(read(stderr.as_bytes(), Duration::from_secs(60))).unwrap()
    }

    #[test]
    fn a_refused_push_is_told_by_its_cause_alone() {
        assert_eq!(said(&format!("{PROGRESS}{REFUSAL}")), CAUSE);
    }

    #[test]
    fn no_scrap_of_progress_is_left_wherever_a_long_text_is_cut() {
        for padding in 0..PROGRESS.len() {
            let stderr = PROGRESS.repeat(20) + &"\n".repeat(padding) + REFUSAL;
            assert_eq!(said(&stderr), CAUSE, "with {padding} more bytes");
        }
    }

    #[test]
    fn one_long_line_keeps_its_end() {
        let stderr = format!("{} is no ref\n", "x".repeat(2 * MAX_BYTES));
        assert!(said(&stderr).ends_with("x is no ref"));
    }
}
