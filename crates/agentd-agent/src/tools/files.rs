//! Reading, writing and editing files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use agentd_core::agent::Image;
use agentd_core::text::count;
use agentd_host::file::read_at_most;
use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use memchr::memmem;

const DEFAULT_LINES: usize = 2000;
const MAX_LINE_BYTES: u64 = 4000;
const MAX_EDIT_BYTES: u64 = 64 << 20;
/// 5 MiB in base64, which is the most that Anthropic takes.
const MAX_IMAGE_BYTES: u64 = 3840 << 10;

/// A FIFO or a device could hold the agent up for ever.
fn open(path: &Path) -> Result<File> {
    ensure!(path.try_exists()?, "it does not exist; paths may be relative to the clone");
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    Ok(File::open(path)?)
}

pub fn read(
    path: &Path,
    offset: Option<usize>,
    limit: Option<usize>,
    most_bytes: usize,
) -> Result<String> {
    let mut file = BufReader::new(open(path)?);
    ensure!(!file.fill_buf()?.contains(&0), "it is binary, or not UTF-8");

    let first = offset.unwrap_or(1).max(1);
    let end = first.saturating_add(limit.unwrap_or(DEFAULT_LINES).max(1));

    let mut shown = String::new();
    let mut number = 0;
    while !file.fill_buf()?.is_empty() {
        number += 1;
        if number >= end || shown.len() >= most_bytes {
            return Ok(shown + &format!("[The file goes on; read it with offset {number}.]"));
        }

        let mut line = Vec::new();
        file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        let is_cut = !line.ends_with(b"\n") && file.skip_until(b'\n')? > 1;

        if number >= first {
            let line = String::from_utf8_lossy(&line);
            let mark = if is_cut { " [cut]" } else { "" };
            shown += &format!("{number}\t{}{mark}\n", line.trim_end_matches(['\r', '\n']));
        }
    }

    if shown.is_empty() {
        return Ok(format!("[The file has {}.]", count(number, "line")));
    }
    Ok(shown)
}

pub fn image(path: &Path) -> Result<Image> {
    let bytes = read_at_most(open(path)?, MAX_IMAGE_BYTES).context("scale it down first")?;
    as_image(&bytes)
}

/// A provider that refuses an image refuses every later request too, so this checks what it can.
pub fn as_image(bytes: &[u8]) -> Result<Image> {
    ensure!(bytes.len() as u64 <= MAX_IMAGE_BYTES, "it is too large; scale it down first");
    let media_type = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => bail!("it is not a PNG, JPEG, GIF or WebP image"),
    };
    Ok(Image {
        media_type: media_type.into(),
        base64: base64::prelude::BASE64_STANDARD.encode(bytes),
    })
}

pub fn write(path: &Path, content: &str) -> Result<String> {
    ensure!(!path.exists() || path.is_file(), "it is not a regular file");
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::write(path, content)?;
    Ok(format!("Wrote {}.", count(content.len(), "byte")))
}

pub fn edit(path: &Path, old: &str, new: &str) -> Result<String> {
    let content = read_at_most(open(path)?, MAX_EDIT_BYTES)?;
    fs::write(path, edited(&content, old, new)?)?;
    Ok("Edited.".into())
}

/// On bytes, so that the rest of a file in another encoding stays as it is.
fn edited(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    ensure!(!old.is_empty(), "old_text is empty; write_file makes a new file");

    // The model is shown no carriage returns, so it writes none.
    let with_returns = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let found = |old: String| memmem::find(content, old.as_bytes()).map(|at| (at, old));
    let Some((at, old)) = found(with_returns(old)).or_else(|| found(old.into())) else {
        bail!("old_text is not in the file; read it again, and copy the text without line numbers");
    };
    ensure!(
        memmem::find(&content[at + 1..], old.as_bytes()).is_none(),
        "old_text occurs more than once; add lines around it until it is unique"
    );

    // The new text gets the line ends of the line that it lands on, or else of the one before.
    let line_end = memchr::memchr(b'\n', &content[at..])
        .map(|end| at + end)
        .or(memchr::memrchr(b'\n', content));
    let uses_returns = line_end.is_some_and(|end| content[..end].ends_with(b"\r"));
    let new = if uses_returns { with_returns(new) } else { new.into() };
    Ok([&content[..at], new.as_bytes(), &content[at + old.len()..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_needs_one_match_and_keeps_the_files_line_ends_and_encoding() {
        assert_eq!(edited(b"a\nb\n", "a\nb", "c\nd").unwrap(), b"c\nd\n");
        assert_eq!(edited(b"\xe9\r\na\r\nb\r\n", "a\nb", "c\nd").unwrap(), b"\xe9\r\nc\r\nd\r\n");
        assert_eq!(edited(b"a\r\nb", "b", "c\nd").unwrap(), b"a\r\nc\r\nd");
        for (old, problem) in [("aa", "more than once"), ("b", "not in the file"), ("", "empty")] {
            assert!(edited(b"aaa", old, "x").unwrap_err().to_string().contains(problem));
        }
    }

    #[test]
    fn a_file_is_read_in_pages_that_say_where_to_go_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, format!("one\r\n{}\nthree", "x".repeat(9000))).unwrap();
        let page =
            |offset, limit, bytes| read(file.path(), Some(offset), Some(limit), bytes).unwrap();
        assert_eq!(page(0, 1, 99), "1\tone\n[The file goes on; read it with offset 2.]");
        assert!(page(2, 9, 99).ends_with("x [cut]\n[The file goes on; read it with offset 3.]"));
        assert_eq!(page(3, 9, 99), "3\tthree\n");
        assert_eq!(page(4, 9, 99), "[The file has 3 lines.]");
    }
}
