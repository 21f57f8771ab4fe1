//! Which files a session's patch changes, and by how much.
//!
//! `git apply --numstat` cannot tell that: masking may have made the patch unfit to apply.

use std::collections::HashMap;
use std::io;

/// Enough for a header with two paths that are all escapes. The rest of a line is not kept.
const MAX_LINE_BYTES: usize = 40_000;

/// The changes of one ref.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Section {
    /// The main patch has none.
    pub title: Option<String>,
    pub files: Vec<ChangedFile>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: String,
    /// Set only if the content is the same. The patch has any other move as two files.
    pub moved_from: Option<String>,
    pub added: usize,
    pub removed: usize,
    pub is_binary: bool,
    /// The ids of its content before and after. A file that does not exist has none.
    old_blob: Option<String>,
    new_blob: Option<String>,
}

/// Takes a patch in pieces of any size.
#[derive(Default)]
pub struct PatchReader {
    sections: Vec<Section>,
    line: Vec<u8>,
    is_in_hunks: bool,
}

impl io::Write for PatchReader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE_BYTES - self.line.len();
            self.line.extend_from_slice(&piece[..piece.len().min(room)]);

            if piece.ends_with(b"\n") {
                let mut line = std::mem::take(&mut self.line);
                self.read_line(line.strip_suffix(b"\n").unwrap_or(&line));
                line.clear();
                self.line = line;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl PatchReader {
    pub fn finish(mut self) -> Vec<Section> {
        for section in &mut self.sections {
            pair_moves(&mut section.files);
        }
        self.sections
    }

    /// Every line of a hunk starts with a mark, so no content can pass for a header.
    fn read_line(&mut self, line: &[u8]) {
        if let Some(title) = line.strip_prefix(b"# ") {
            let title = Some(String::from_utf8_lossy(title).into_owned());
            return self.sections.push(Section { title, files: Vec::new() });
        }
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            return self.begin_file(path_in(names));
        }

        let file = self.sections.last_mut().and_then(|section| section.files.last_mut());
        let Some(file) = file else { return };
        match line {
            [b'@', ..] => self.is_in_hunks = true,
            [b'+', ..] if self.is_in_hunks => file.added += 1,
            [b'-', ..] if self.is_in_hunks => file.removed += 1,
            b"GIT binary patch" => file.is_binary = true,
            _ => {
                if let Some(blobs) = line.strip_prefix(b"index ") {
                    note_blobs(file, &String::from_utf8_lossy(blobs));
                }
            }
        }
    }

    fn begin_file(&mut self, path: String) {
        self.is_in_hunks = false;
        if self.sections.is_empty() {
            self.sections.push(Section::default());
        }

        // A file that became a link is in the patch twice: deleted, and then added.
        let files = &mut self.sections.last_mut().expect("there is one").files;
        if files.last().is_none_or(|last| last.path != path) {
            files.push(ChangedFile { path, ..ChangedFile::default() });
        }
    }
}

/// From `OLD..NEW MODE`, where zeros stand for no file.
fn note_blobs(file: &mut ChangedFile, blobs: &str) {
    let ids = blobs.split(' ').next().unwrap_or_default();
    let Some((old, new)) = ids.split_once("..") else { return };

    for (id, known) in [(old, &mut file.old_blob), (new, &mut file.new_blob)] {
        if id.bytes().any(|digit| digit != b'0') {
            *known = Some(id.to_owned());
        }
    }
}

/// Makes one file of a deleted one and a new one with its content.
fn pair_moves(files: &mut Vec<ChangedFile>) {
    let mut deleted: HashMap<String, Vec<usize>> = HashMap::new();
    for (index, file) in files.iter().enumerate().rev() {
        if let (Some(blob), None) = (&file.old_blob, &file.new_blob) {
            deleted.entry(blob.clone()).or_default().push(index);
        }
    }

    for index in 0..files.len() {
        let file = &files[index];
        if let (None, Some(blob)) = (&file.old_blob, &file.new_blob)
            && let Some(source) = deleted.get_mut(blob).and_then(Vec::pop)
        {
            let moved_from = Some(std::mem::take(&mut files[source].path));
            let path = std::mem::take(&mut files[index].path);
            files[index] = ChangedFile { path, moved_from, ..ChangedFile::default() };
        }
    }
    files.retain(|file| !file.path.is_empty());
}

/// From `a/PATH b/PATH`. The two are the same, and may hold spaces.
fn path_in(names: &[u8]) -> String {
    let second = &names[names.len().div_ceil(2)..];
    let path = match second {
        [b'"', quoted @ .., b'"'] => unquote(quoted),
        plain => plain.to_vec(),
    };
    String::from_utf8_lossy(path.strip_prefix(b"b/").unwrap_or(&path)).into_owned()
}

/// Undoes the escapes, as in C, with which git writes an unusual name.
fn unquote(mut rest: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [] => return bytes,
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', letter, ..] => {
                // These stand for the codes from 7 on.
                let control = b"abtnvfr".iter().position(|known| *known == letter);
                (control.map_or(letter, |index| 7 + index as u8), 2)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const PATCH: &str = r#"diff --git a/a b/query.sql b/a b/query.sql
index 1111..2222 100644
--- a/a b/query.sql
+++ b/a b/query.sql
@@ -1,2 +1,3 @@
--- a comment
+++ counted
+diff --git a/fake b/fake
 # context
\ No newline at end of file
diff --git "a/caf\303\251\t\"x\"" "b/caf\303\251\t\"x\""
new file mode 100644
index 0000..3333
GIT binary patch
literal 2
JcmZQz0000300IC2

diff --git a/link b/link
deleted file mode 100644
index 5555..0000
@@ -1 +0,0 @@
-text
diff --git a/link b/link
new file mode 120000
index 0000..6666
@@ -0,0 +1 @@
+target
diff --git a/new b/new
index 0000..4444
@@ -0,0 +1 @@
+same
diff --git a/old b/old
index 4444..0000
@@ -1 +0,0 @@
-same
# stash@{0}
diff --git a/script b/script
old mode 100644
new mode 100755
"#;

    fn in_short(file: &ChangedFile) -> String {
        let source = file.moved_from.as_ref().map(|old| format!("{old} => ")).unwrap_or_default();
        let kind = if file.is_binary { " binary" } else { "" };
        format!("{source}{} +{} -{}{kind}", file.path, file.added, file.removed)
    }

    #[test]
    fn odd_files_are_counted_however_the_patch_is_cut() {
        for size in [1, 7, PATCH.len()] {
            let mut reader = PatchReader::default();
            for piece in PATCH.as_bytes().chunks(size) {
                reader.write_all(piece).unwrap();
            }

            let [main, stash] = &reader.finish()[..] else { panic!("not two sections") };
            let files: Vec<_> = main.files.iter().map(in_short).collect();
            let expected = [
                "a b/query.sql +2 -1",
                "café\t\"x\" +0 -0 binary",
                "link +1 -1",
                "old => new +0 -0",
            ];
            assert_eq!(files, expected);
            assert_eq!(stash.title.as_deref(), Some("stash@{0}"));
            assert_eq!(in_short(&stash.files[0]), "script +0 -0");
        }
    }
}
