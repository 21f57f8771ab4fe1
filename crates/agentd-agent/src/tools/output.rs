//! Output of any length. The model sees its head and its tail, and can page through the rest.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Past this, only the tail is kept.
const MAX_STORED_BYTES: u64 = 64 << 20;

pub struct Outputs {
    folder: TempDir,
    /// How much of one result the model is shown: at most a tenth of its context.
    pub shown_bytes: usize,
}

#[derive(Clone)]
pub struct Output(Rc<RefCell<Spool>>);

struct Spool {
    id: String,
    path: PathBuf,
    /// The most bytes of the head, and of the tail.
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Outputs {
    pub fn new(context_window: u32) -> Result<Self> {
        let folder =
            TempDir::with_prefix("agentd-output-").context("cannot make a temporary folder")?;
        Ok(Self { folder, shown_bytes: (context_window as usize * 3 / 10).min(30_000) })
    }

    pub fn open(&self) -> Result<Output> {
        // Random, so that an id from before a resume finds nothing instead of something else.
        let id: String = std::iter::repeat_with(|| fastrand::digit(36)).take(6).collect();
        let path = self.folder.path().join(&id);

        // A command may have emptied /tmp.
        std::fs::create_dir_all(self.folder.path())?;
        File::create(&path)?;

        let half = self.shown_bytes / 2;
        let spool = Spool { id, path, half, head: Vec::new(), tail: VecDeque::new(), total: 0 };
        Ok(Output(Rc::new(spool.into())))
    }

    pub fn read(&self, id: &str, offset: Option<u64>, limit: Option<usize>) -> Result<String> {
        let mut file = self.find(id).with_context(|| format!("there is no output {id:?}"))?;
        let length = file.metadata()?.len();
        let start = offset.unwrap_or(0).min(length);
        let limit = limit.unwrap_or(usize::MAX).min(self.shown_bytes);

        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(limit as u64).read_to_end(&mut bytes)?;

        let end = start + bytes.len() as u64;
        Ok(format!("{}\n[Bytes {start} to {end} of {length}.]", String::from_utf8_lossy(&bytes)))
    }

    fn find(&self, id: &str) -> Option<File> {
        if id.is_empty() || !id.chars().all(char::is_alphanumeric) {
            return None;
        }
        File::open(self.folder.path().join(id)).ok()
    }
}

impl Output {
    pub fn id(&self) -> String {
        self.0.borrow().id.clone()
    }

    pub fn push(&self, bytes: &[u8]) {
        let spool = &mut *self.0.borrow_mut();
        if spool.total < MAX_STORED_BYTES {
            // On a full disk the head and the tail are still of use.
            let _ = File::options()
                .append(true)
                .open(&spool.path)
                .and_then(|mut file| file.write_all(bytes));
        }
        spool.total += bytes.len() as u64;

        let (head, rest) = bytes.split_at(bytes.len().min(spool.half - spool.head.len()));
        spool.head.extend(head);
        spool.tail.extend(rest);
        spool.tail.drain(..spool.tail.len().saturating_sub(spool.half));
    }

    pub fn shown(&self) -> String {
        let Spool { id, head, tail, total, .. } = &*self.0.borrow();
        let note = match total - (head.len() + tail.len()) as u64 {
            0 => String::new(),
            bytes => format!(
                "\n[{bytes} bytes are left out; read_output has them, with id {id} and offset {}.]\n",
                head.len()
            ),
        };
        let bytes: Vec<u8> = head.iter().chain(note.as_bytes()).chain(tail).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_head_the_pages_and_the_tail_make_up_the_whole_however_it_arrived() {
        let outputs = Outputs::new(100).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..60 {
            let text: String =
                std::iter::repeat_with(|| random.alphabetic()).take(length).collect();
            let output = outputs.open().unwrap();
            for chunk in text.as_bytes().chunks(random.usize(1..40)) {
                output.push(chunk);
            }

            let shown = output.shown();
            let [head, _, tail] = shown.lines().collect::<Vec<_>>()[..] else {
                assert!(length <= outputs.shown_bytes && shown == text);
                continue;
            };
            let middle = outputs.read(&output.id(), Some(15), Some(length - 30)).unwrap();
            assert_eq!([head, middle.lines().next().unwrap(), tail].concat(), text);
        }
    }
}
