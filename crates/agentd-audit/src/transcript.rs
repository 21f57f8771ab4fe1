//! Reads the built-in agent's transcript. The session could have written anything there.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use agentd_core::agent::{Line, Message};
use agentd_core::mask::Masker;
use agentd_host::file;
use agentd_protocol::api::Conversation;

/// Room for a line with an image. A longer line is skipped.
const PAGE_BYTES: u64 = 8 << 20;
const MAX_BYTES: u64 = 512 << 20;

/// The whole lines after the first `from`, without their images' data. They are counted in lines,
/// because masking at the seal moves every byte.
pub fn read_page(path: &Path, from: u64, masker: &Masker) -> io::Result<Conversation> {
    let mut page = Conversation { lines: Vec::new(), next: from };
    let Some(file) = file::optional(file::open_regular(path))? else {
        return Ok(page);
    };

    let mut reader = BufReader::new(file.take(MAX_BYTES));
    for _ in 0..from {
        if reader.skip_until(b'\n')? == 0 {
            return Ok(page);
        }
    }

    let mut text = Vec::new();
    let mut bytes_read = 0;
    while bytes_read < PAGE_BYTES {
        text.clear();
        bytes_read += reader.by_ref().take(PAGE_BYTES).read_until(b'\n', &mut text)? as u64;

        if !text.ends_with(b"\n") {
            let is_too_long = text.len() as u64 == PAGE_BYTES && reader.skip_until(b'\n')? > 0;
            if !is_too_long {
                // The agent may be in the middle of this line.
                break;
            }
        }

        page.next += 1;
        page.lines.extend(parse_line(&masker.bytes(&text)));
    }
    Ok(page)
}

fn parse_line(json: &[u8]) -> Option<Line> {
    let mut line: Line = serde_json::from_slice(json).ok()?;
    if let Message::Result(result) = &mut line.message
        && let Some(image) = &mut result.image
    {
        image.base64.clear();
    }
    Some(line)
}
