//! Cuts a patch into pages that fit a tool's result.

use std::io::{self, BufRead, BufReader, Read};

use agentd_core::text::shorten;

use super::server::MAX_RESULT_BYTES;

/// The rest is for warnings, and the note on the next page.
const PAGE_BYTES: usize = MAX_RESULT_BYTES - 4096;
const MAX_LINE_CHARACTERS: usize = 2000;

pub fn of_patch(patch: impl Read, skip_lines: usize) -> io::Result<String> {
    let mut page = String::new();
    for (number, line) in BufReader::new(patch).split(b'\n').enumerate().skip(skip_lines) {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        let line = shorten(&line, MAX_LINE_CHARACTERS);
        if page.len() + line.len() > PAGE_BYTES {
            return Ok(format!(
                "{page}[The patch goes on. Call again with skip_lines = {number}.]"
            ));
        }
        page.extend([&line, "\n"]);
    }

    Ok(match (page.is_empty(), skip_lines) {
        (false, _) => page,
        (true, 0) => "The task has changed nothing.".into(),
        (true, _) => "The patch has no more lines.".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_add_up_to_the_patch() {
        let patch: String = (0..20_000).map(|number| format!("+línea {number}\n")).collect();
        let mut whole = String::new();
        let mut page = of_patch(patch.as_bytes(), 0).unwrap();

        while let Some((lines, note)) = page.split_once("[The patch goes on") {
            assert!(page.len() <= MAX_RESULT_BYTES);
            whole += lines;
            let skip_lines = note.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
            page = of_patch(patch.as_bytes(), skip_lines).unwrap();
        }
        assert_eq!(whole + &page, patch);
    }

    #[test]
    fn a_line_longer_than_a_page_is_cut() {
        let patch = [&[0xff; 1 << 20][..], b"\n+next\n"].concat();
        assert!(of_patch(&patch[..], 0).unwrap().ends_with("…\n+next\n"));
    }
}
