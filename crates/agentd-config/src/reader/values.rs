//! Parsers of single values. An error is a sentence for the operator.

use std::ops::RangeInclusive;
use std::str::FromStr;

use agentd_core::text::without_url_secrets;
use agentd_core::units::{parse_size, show_size};
use toml::de::DeValue;

pub fn expected(what: &str, value: &DeValue) -> String {
    format!("expected {what}, not this {}", value.type_str())
}

pub fn string<'v>(value: &'v DeValue) -> Result<&'v str, String> {
    match value.as_str() {
        Some(text) if text.contains('\0') => Err("text cannot hold a NUL character".into()),
        Some(text) => Ok(text),
        None => Err(expected("text in quotes", value)),
    }
}

pub fn boolean(value: &DeValue) -> Result<bool, String> {
    value.as_bool().ok_or_else(|| expected("true or false, without quotes", value))
}

pub fn whole_number(range: RangeInclusive<u32>) -> impl Fn(&DeValue) -> Result<u32, String> {
    move |value| {
        let written = value.as_integer();
        match written.map(|integer| u32::from_str_radix(integer.as_str(), integer.radix())) {
            Some(Ok(number)) if range.contains(&number) => Ok(number),
            _ => Err(format!(
                "expected a whole number from {} to {}, without quotes",
                range.start(),
                range.end()
            )),
        }
    }
}

pub fn number(range: RangeInclusive<f64>) -> impl Fn(&DeValue) -> Result<f64, String> {
    move |value| {
        let written = match value {
            DeValue::Float(float) => Some(float.as_str()),
            DeValue::Integer(integer) if integer.radix() == 10 => Some(integer.as_str()),
            _ => None,
        };
        match written.map(str::parse) {
            Some(Ok(number)) if range.contains(&number) => Ok(number),
            _ => Err(format!(
                "expected a number from {} to {}, without quotes",
                range.start(),
                range.end()
            )),
        }
    }
}

/// A number of bytes, or text with a unit.
pub fn size_from(least: u64) -> impl Fn(&DeValue) -> Result<u64, String> {
    move |value| {
        let written = match value.as_integer() {
            Some(bytes) => bytes.as_str(),
            None => string(value)?,
        };

        let size = parse_size(written)?;
        if size < least {
            let least = show_size(least);
            return Err(format!(
                "the least is {least}; write a size with its unit, such as 512MiB"
            ));
        }
        Ok(size)
    }
}

pub fn strings(value: &DeValue) -> Result<Vec<String>, String> {
    let items = value.as_array().ok_or_else(|| expected("a list in brackets", value))?;
    items.iter().map(|item| string(item.get_ref()).map(str::to_owned)).collect()
}

pub fn list_of<T: FromStr<Err = String>>(value: &DeValue) -> Result<Vec<T>, String> {
    let parse = |text: &String| {
        text.parse().map_err(|problem| format!("{:?}: {problem}", without_url_secrets(text)))
    };
    strings(value)?.iter().map(parse).collect()
}

pub fn argv(value: &DeValue) -> Result<Vec<String>, String> {
    const EXAMPLE: &str =
        r#"write a program and its arguments, such as ["/bin/sh", "-c", "make test"]"#;
    match strings(value) {
        Ok(words) if words.first().is_some_and(|program| !program.trim().is_empty()) => Ok(words),
        Ok(_) => Err(format!("the program is missing; {EXAMPLE}")),
        Err(problem) => Err(format!("{problem}; {EXAMPLE}")),
    }
}
