//! The files that a command line names.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use agentd_core::secret::MAX_VARIABLE_BYTES;
use agentd_host::file;
use agentd_protocol::api::{Input, MAX_INPUT_BYTES, check_input_size};
use anyhow::{Context, Result};

use crate::failure::Failure;

/// Of a file or, for `-`, of stdin. `what` names it in an error.
pub fn read_text(what: &str, path: &Path, limit: u64) -> Result<String, Failure> {
    let read = || {
        let bytes = if path == Path::new("-") {
            file::read_at_most(io::stdin(), limit)?
        } else {
            file::read_at_most(File::open(path)?, limit)?
        };
        String::from_utf8(bytes).ok().context("it is not UTF-8; save it in that encoding")
    };
    read()
        .map_err(|error| Failure::usage(format!("cannot read {what} {}: {error}", path.display())))
}

/// Without what an editor on Windows adds, which would break a script.
pub fn read_request(path: &Path) -> Result<String, Failure> {
    let saved = read_text("the request", path, MAX_VARIABLE_BYTES as u64)?;
    let text = saved.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.trim().is_empty() {
        return Err(Failure::usage(format!("the request {} is empty", path.display())));
    }
    Ok(text)
}

pub fn read_inputs(paths: &[PathBuf]) -> Result<Vec<Input>, Failure> {
    let sizes = paths.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len());
    check_input_size(paths.len(), sizes.sum())
        .map_err(|problem| Failure::usage(problem.to_string()))?;

    let mut inputs = Vec::new();
    for path in paths {
        let input = read_input(path).map_err(|error| {
            Failure::usage(format!("cannot read the input {}: {error}", path.display()))
        })?;
        inputs.push(input);
    }
    Ok(inputs)
}

fn read_input(path: &Path) -> Result<Input> {
    let content = file::read_at_most(File::open(path)?, MAX_INPUT_BYTES)?;
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    Ok(Input { name: name.parse().map_err(anyhow::Error::msg)?, content })
}
