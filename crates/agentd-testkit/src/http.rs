//! HTTP requests, by curl.

use std::io::Write;
use std::process::Command;

use serde_json::Value;

use crate::Output;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

/// `request` is a method and a URL.
pub fn http(request: &str, headers: &[&str], body: &str) -> Reply {
    let (method, url) = request.split_once(' ').unwrap();
    let mut curl = Command::new("/usr/bin/curl");
    let mut file = tempfile::NamedTempFile::new().unwrap();
    curl.args(["-sSi", "--noproxy", "*", "--max-time", "90", "-H", "Expect:", "-X", method, url]);
    curl.args(headers.iter().flat_map(|header| ["-H", header]));
    if !body.is_empty() {
        file.write_all(body.as_bytes()).unwrap();
        curl.arg("--data-binary").arg(format!("@{}", file.path().display()));
    }
    let output = Output::of(&mut curl);
    let (head, body) =
        output.stdout.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{request}: {output:?}"));
    Reply { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), body: body.into() }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
