//! A request to a scripted API, and its answer.

use std::collections::BTreeMap;

use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::world::{World, login_of};

pub struct Call {
    pub method: String,
    /// As it was sent.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    /// Null if there is none.
    pub body: Value,
    /// Whose token it has.
    pub login: Option<&'static str>,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// A string is sent as plain text, and null as nothing.
    pub body: Value,
}

impl Call {
    pub fn new(head: Parts, body: &[u8]) -> Self {
        let query = head.uri.query().unwrap_or_default();
        Self {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            login: login(&head.headers),
            headers: head.headers,
        }
    }

    /// The path's parts, decoded.
    pub fn segments(&self) -> Vec<String> {
        let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        self.path.split('/').skip(1).map(decoded).collect()
    }

    pub fn get(&self, parameter: &str) -> Option<&str> {
        self.query.get(parameter).map(String::as_str)
    }

    pub fn time(&self, parameter: &str) -> Option<DateTime<Utc>> {
        self.get(parameter).map(|time| time.parse().expect("a time in the query"))
    }

    /// A field of the body, or nothing.
    pub fn text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }

    /// The part of `list` that is asked for, and the links to the other parts.
    pub fn page(&self, world: &World, list: Vec<Value>) -> Answer {
        let number = |name| self.get(name).and_then(|text| text.parse::<usize>().ok());
        let length = number("per_page").unwrap_or(20).min(world.longest_page);
        let page = number("page").unwrap_or(1).max(1);
        let last = list.len().div_ceil(length).max(1);

        let link = |(relation, page): (&str, usize)| {
            let mut query = self.query.clone();
            query.insert("page".into(), page.to_string());
            let query =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
            format!("<{}{}?{query}>; rel=\"{relation}\"", world.url, self.path)
        };
        let mut links = Vec::new();
        if page > 1 {
            links.extend([("prev", page - 1), ("first", 1)].map(link));
        }
        if page < last {
            links.extend([("next", page + 1), ("last", last)].map(link));
        }

        let items = list.into_iter().skip((page - 1) * length).take(length);
        let answer = Answer::ok(items.collect());
        if links.is_empty() { answer } else { answer.with("link", links.join(", ")) }
    }
}

impl Answer {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self::new(status, json!({ "message": message }))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

pub fn login(headers: &HeaderMap) -> Option<&'static str> {
    if let Some(token) = headers.get("private-token") {
        return login_of(token.to_str().ok()?);
    }
    match headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')? {
        ("Basic", pair) => {
            let pair = String::from_utf8(STANDARD.decode(pair).ok()?).ok()?;
            login_of(pair.split_once(':')?.1)
        }
        (_, token) => login_of(token),
    }
}
