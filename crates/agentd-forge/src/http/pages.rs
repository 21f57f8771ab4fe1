//! Reads a list to its end.

use std::collections::HashSet;

use agentd_core::forge::Kind;
use agentd_core::units::Timestamp;
use reqwest::Url;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Client;
use super::reply::Reply;
use crate::error::{Error, Result};

/// What we ask for. A server may give less.
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 1000;
const MAX_READINGS: usize = 5;

pub struct Listing<T> {
    pub items: Vec<T>,
    /// By the forge's clock, a time before it made the first page.
    pub listed_at: Timestamp,
    ids: HashSet<u64>,
}

pub async fn list<T: DeserializeOwned>(client: &Client, url: Url) -> Result<Listing<T>> {
    list_in(client, url, None).await
}

/// `field` is where each page has its items, if it is an object.
///
/// When an item leaves a page that has been read, another moves up into that page unseen. So a list
/// of several pages is read until one reading has all that the one before had.
pub async fn list_in<T: DeserializeOwned>(
    client: &Client,
    url: Url,
    field: Option<&str>,
) -> Result<Listing<T>> {
    let url = with_page_size(client, url);
    let mut earlier: Option<HashSet<u64>> = None;

    for _ in 0..MAX_READINGS {
        let (listing, pages) = read_once(client, &url, field).await?;
        if pages == 1 || earlier.is_some_and(|ids| ids.is_subset(&listing.ids)) {
            return Ok(listing);
        }
        earlier = Some(listing.ids);
    }
    Err(client.failures.away(&format!("keeps changing {} while it is read", url.path())))
}

/// For Gitea's lists that do not say where they end, and for reading only a list's start. It stops
/// at an empty page, or when `is_enough` says so of the items so far.
pub async fn list_until<T: DeserializeOwned>(
    client: &Client,
    url: Url,
    is_enough: impl Fn(&[T]) -> bool,
) -> Result<Vec<T>> {
    let url = with_page_size(client, url);
    let (mut items, mut ids) = (Vec::new(), HashSet::new());

    for number in 1..=MAX_PAGES {
        let reply = client.fetch(page_of(&url, number)).await?;
        let page = client.accept::<Option<Vec<Value>>>(&reply).await?.unwrap_or_default();
        let is_empty = page.is_empty();
        items.extend(unseen(client, &reply, page, &mut ids)?);
        if is_empty || is_enough(&items) {
            return Ok(items);
        }
    }
    Err(endless(client, &url))
}

/// Also returns the number of pages.
async fn read_once<T: DeserializeOwned>(
    client: &Client,
    first: &Url,
    field: Option<&str>,
) -> Result<(Listing<T>, usize)> {
    let mut url = first.clone();
    let mut reply = client.fetch(url.clone()).await?;
    let listed_at = client.asked_at(&reply)?;
    let mut listing = Listing { items: Vec::new(), listed_at, ids: HashSet::new() };

    for number in 1..=MAX_PAGES {
        let page = items_in(client.accept(&reply).await?, field);
        let page = page.ok_or_else(|| client.nonsense(&reply, "no list"))?;
        let size = page.len();
        listing.items.extend(unseen(client, &reply, page, &mut listing.ids)?);

        // Some of Gitea's lists have only a count, which includes what the token may not see.
        let total = reply.number("x-total-count").filter(|_| reply.header("link").is_none());
        let lacks_some = size > 0 && total.is_some_and(|total| listing.ids.len() < total as usize);
        let counted = lacks_some.then(|| page_of(first, number + 1));

        let Some(next) = linked_page(first, &reply).or(counted) else {
            if size >= PAGE_SIZE {
                // Its ETag would stay the same when a further page begins.
                client.cache.forget(&url);
            }
            return Ok((listing, number));
        };
        url = next;
        reply = client.fetch(url.clone()).await?;
    }
    Err(endless(client, first))
}

fn items_in(mut page: Value, field: Option<&str>) -> Option<Vec<Value>> {
    let items = match field {
        Some(field) => page.get_mut(field)?.take(),
        None => page,
    };
    match items {
        Value::Array(items) => Some(items),
        Value::Null if field.is_some() => Some(Vec::new()),
        _ => None,
    }
}

/// An item comes again when another is added before it.
fn unseen<T: DeserializeOwned>(
    client: &Client,
    reply: &Reply,
    page: Vec<Value>,
    ids: &mut HashSet<u64>,
) -> Result<Vec<T>> {
    let new = page.into_iter().filter(|item| item["id"].as_u64().is_none_or(|id| ids.insert(id)));
    let parsed: serde_json::Result<_> = new.map(serde_json::from_value).collect();
    parsed.map_err(|error| client.nonsense(reply, &error.to_string()))
}

/// Only the link's query is used. The rest is the forge's idea of its address, which may not be ours.
fn linked_page(first: &Url, reply: &Reply) -> Option<Url> {
    let headers = reply.headers.get_all("link").iter().filter_map(|value| value.to_str().ok());
    let mut links = headers.flat_map(|links| links.split('<')).filter_map(|it| it.split_once('>'));
    let (target, _) = links.find(|(_, about)| about.replace('"', "").contains("rel=next"))?;

    let mut next = first.clone();
    next.set_query(Some(target.split_once('?')?.1));
    Some(next)
}

fn with_page_size(client: &Client, mut url: Url) -> Url {
    let name = if client.failures.kind == Kind::Gitea { "limit" } else { "per_page" };
    url.query_pairs_mut().append_pair(name, &PAGE_SIZE.to_string());
    url
}

/// The first has no number, because Gitea then gives some lists whole.
fn page_of(first: &Url, number: usize) -> Url {
    let mut url = first.clone();
    if number > 1 {
        url.query_pairs_mut().append_pair("page", &number.to_string());
    }
    url
}

fn endless(client: &Client, url: &Url) -> Error {
    let path = url.path();
    client.failures.away(&format!("has over {MAX_PAGES} pages of {path}, more than agentd reads"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn next(link: &str) -> Option<String> {
        let mut reply = Reply::default();
        reply.headers.insert("link", link.parse().unwrap());
        linked_page(&"https://ours.example/issues?a=1".parse().unwrap(), &reply).map(String::from)
    }

    #[test]
    fn the_next_page_is_asked_of_our_own_address() {
        let links = r#"<http://x.example/i?page=1>; rel="prev",<http://x.example/i?l=a,b&after=Y3>; rel="next""#;
        assert_eq!(next(links).unwrap(), "https://ours.example/issues?l=a,b&after=Y3");
        assert_eq!(next(r#"<http://x.example/i?page=1>; rel="first""#), None);
    }

    #[test]
    fn only_a_list_passes_for_one() {
        assert_eq!(items_in(json!([1]), None), Some(vec![json!(1)]));
        assert_eq!(items_in(json!({ "runs": null }), Some("runs")), Some(vec![]));
        assert_eq!(items_in(json!({}), Some("runs")), None);
        assert_eq!(items_in(json!({}), None), None);
        assert_eq!(items_in(json!(null), None), None);
    }
}
