//! The spellings in which programs print a value.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// An encoding shorter than this would match ordinary text.
const SHORTEST_ENCODING: usize = 6;
/// The same for one line or one field of a longer value, such as the `{` of a JSON key.
const SHORTEST_LINE: usize = 8;
const SHORTEST_FIELD: usize = 20;

/// Every form of `value`, squeezed.
pub fn of(value: &str) -> Vec<Vec<u8>> {
    let mut forms = vec![squeeze(value.as_bytes())];
    let mut add = |form: &[u8], shortest: usize| {
        let form = squeeze(form);
        if form.len() >= shortest {
            forms.push(form);
        }
    };
    let fields = json_fields(value);
    for text in fields.iter().map(String::as_str).chain([value]) {
        for line in text.lines() {
            add(line.as_bytes(), SHORTEST_LINE);
        }
        let text = text.trim();
        for form in json_escaped(text).into_iter().chain(url_escaped(text)).chain(base64(text)) {
            add(form.as_bytes(), SHORTEST_ENCODING);
        }
    }
    forms
}

/// Without white space, and in lower case.
pub fn squeeze(bytes: &[u8]) -> Vec<u8> {
    // Without a branch on the content, this runs at the same speed on any output.
    let mut kept = vec![0; bytes.len()];
    let mut length = 0;
    for &byte in bytes {
        kept[length] = byte;
        length += usize::from(!is_space(byte));
    }
    kept.truncate(length);
    kept.make_ascii_lowercase();
    kept
}

/// Space, and the control characters below it.
pub fn is_space(byte: u8) -> bool {
    byte <= b' '
}

/// Where in `bytes` its last `count` visible bytes start.
pub fn start_of_last(bytes: &[u8], count: usize) -> usize {
    let visible = bytes.iter().enumerate().filter(|(_, byte)| !is_space(**byte));
    visible.rev().nth(count - 1).map_or(0, |(index, _)| index)
}

/// The long strings of a JSON value: a tool that reads it prints them one by one.
fn json_fields(value: &str) -> Vec<String> {
    use serde_json::Value;
    let mut pending: Vec<Value> = serde_json::from_str(value).into_iter().collect();
    let mut fields = Vec::new();
    while let Some(next) = pending.pop() {
        match next {
            Value::String(text)
                if text.len() >= SHORTEST_FIELD && !text.starts_with("https://") =>
            {
                fields.push(text);
            }
            Value::Array(items) => pending.extend(items),
            Value::Object(items) => pending.extend(items.into_iter().map(|(_, item)| item)),
            _ => {}
        }
    }
    fields
}

fn json_escaped(text: &str) -> [String; 4] {
    let quoted = serde_json::Value::from(text).to_string();
    let plain = &quoted[1..quoted.len() - 1];
    let escaping = |needs_escape: fn(char) -> bool| -> String {
        let mut escaped = String::new();
        for c in plain.chars() {
            if needs_escape(c) {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    escaped += &format!("\\u{unit:04x}");
                }
            } else {
                escaped.push(c);
            }
        }
        escaped
    };

    // As JavaScript, PHP, Python and Go write it.
    [
        plain.to_owned(),
        escaping(|c| !c.is_ascii()).replace('/', "\\/"),
        escaping(|c| !c.is_ascii()),
        escaping(|c| "<>&".contains(c)),
    ]
}

fn url_escaped(text: &str) -> Vec<String> {
    const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    const PATH: &AsciiSet = &STRICT.remove(b'/');
    const FORM: &AsciiSet = &STRICT.add(b'~').remove(b'*');
    const COMPONENT: &AsciiSet =
        &STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
    let mut forms = Vec::new();
    for set in [STRICT, PATH, FORM, COMPONENT, NON_ALPHANUMERIC] {
        let form = utf8_percent_encode(text, set).to_string();
        forms.push(form.replace("%20", "+"));
        forms.push(form);
    }
    forms
}

/// For each of the three alignments, the characters that depend on nothing but the value.
fn base64(text: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for shift in 0..3 {
        let shifted = [&[0; 2][..shift], text.as_bytes()].concat();
        let stable = (shift * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
            forms.extend(engine.encode(&shifted).get(stable.clone()).map(str::to_owned));
        }
    }
    forms
}
