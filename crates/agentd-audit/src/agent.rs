//! What the built-in agent leaves in `runa/`. The session could have written anything there.

use std::io::{self, BufRead, BufReader, Read};

use agentd_core::agent::{CONCLUSION_FILE, Conclusion, Line, Message, TRANSCRIPT_FILE};
use agentd_core::mask::Masker;
use agentd_core::names::SessionId;
use agentd_host::file;
use agentd_protocol::api::Conversation;

use crate::record::Record;

/// Room for a line with an image. A longer line is skipped.
const PAGE_BYTES: u64 = 8 << 20;
const MAX_BYTES: u64 = 512 << 20;

impl Record {
    pub fn conclusion(&self, id: SessionId) -> Option<Conclusion> {
        let json = self.read(&format!("runa/{CONCLUSION_FILE}")).ok()?;
        serde_json::from_slice::<Conclusion>(&json).ok().filter(|found| found.session_id == id)
    }

    /// The whole lines of the transcript after the first `from`, without their images' data. They
    /// are counted in lines, because masking at the seal moves every byte.
    pub fn conversation(&self, from: u64, masker: &Masker) -> io::Result<Conversation> {
        let mut page = Conversation { lines: Vec::new(), next: from };
        let opened = file::optional(file::open_regular(&self.runa().join(TRANSCRIPT_FILE)))?;
        let Some(mut file) = opened.map(|file| BufReader::new(file.take(MAX_BYTES))) else {
            return Ok(page);
        };
        for _ in 0..from {
            if file.skip_until(b'\n')? == 0 {
                return Ok(page);
            }
        }
        let (mut text, mut read) = (Vec::new(), 0);
        while read < PAGE_BYTES {
            text.clear();
            read += file.by_ref().take(PAGE_BYTES).read_until(b'\n', &mut text)? as u64;
            // The agent may be in the middle of a line.
            if !text.ends_with(b"\n")
                && (text.len() < PAGE_BYTES as usize || file.skip_until(b'\n')? == 0)
            {
                break;
            }
            page.next += 1;
            let Ok(mut line) = serde_json::from_slice::<Line>(&masker.bytes(&text)) else {
                continue;
            };
            if let Message::Result(result) = &mut line.message {
                result.image.iter_mut().for_each(|image| image.base64.clear());
            }
            page.lines.push(line);
        }
        Ok(page)
    }
}
