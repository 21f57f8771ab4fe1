//! Asks one repository's API for JSON.

use agentd_core::forge::{Kind, Location};
use agentd_core::secret::Secret;
use agentd_core::units::Timestamp;
use reqwest::header::{ETAG, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::escape::{escape, escape_parts};
use super::failure::Failures;
use super::reply::Reply;
use super::transport::{Request, Transport};
use crate::error::{Error, Result};
use crate::memory::Memory;

/// What a reply's headers take in memory, roughly.
const HEADER_BYTES: usize = 4096;

pub struct Client {
    pub(super) transport: Transport,
    pub(super) failures: Failures,
    /// The replies that came with an ETag.
    pub(super) cache: Memory<Url, Reply>,
    api: Url,
    /// `owner/name`, as the config has it.
    pub path: String,
}

impl Client {
    pub fn new(location: &Location, token: &Secret) -> Result<Self> {
        let api = Url::parse(&location.api_url).map_err(|error| {
            Error::ShutOut(format!("the forge's API has no valid address ({error}); set api_url"))
        })?;
        let failures = Failures { kind: location.kind, token: token.clone() };
        let transport = Transport::new(api.clone(), failures.clone())?;
        Ok(Self { transport, failures, cache: Memory::new(), api, path: location.path.clone() })
    }

    /// `target` is an escaped path below the API, and may have a query.
    pub fn api(&self, target: &str) -> Url {
        let (path, query) = target.split_once('?').map_or((target, None), |(p, q)| (p, Some(q)));
        let mut url = self.api.clone();
        url.set_path(&format!("{}/{path}", self.api.path().trim_end_matches('/')));
        url.set_query(query);
        url
    }

    /// The same, below the repository.
    pub fn repo(&self, target: &str) -> Url {
        self.api(&format!("{}/{target}", self.repository_path()))
    }

    fn repository_path(&self) -> String {
        match self.failures.kind {
            Kind::GitHub | Kind::Gitea => format!("repos/{}", escape_parts(&self.path)),
            Kind::GitLab => format!("projects/{}", escape(&self.path)),
        }
    }

    /// The repository's description. It fails as `ShutOut` if the token cannot see that.
    pub async fn repository(&self) -> Result<Reply> {
        #[derive(Deserialize)]
        struct Described {
            #[serde(rename = "id")]
            _id: u64,
        }

        let reply = self.fetch(self.api(&self.repository_path())).await?;
        if reply.status.is_success() {
            self.parse::<Described>(&reply)?;
            return Ok(reply);
        }
        Err(match self.failures.particular(&reply) {
            Error::Refused(_) => self.failures.no_repository(&reply),
            other => other,
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        self.accept(&self.fetch(url).await?).await
    }

    /// `None` if the forge says that there is no such thing.
    pub async fn get_optional<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>> {
        self.accept_optional(&self.fetch(url).await?).await
    }

    /// For what not every version has, or not every token may read.
    pub async fn get_if_offered<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>> {
        let reply = self.fetch(url).await?;
        reply.status.is_success().then(|| self.parse(&reply)).transpose()
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        url: Url,
        body: Value,
    ) -> Result<T> {
        self.accept(&self.send(method, url, body).await?).await
    }

    /// A GET. Like [`Self::send`], it fails only if the forge is away or does not know the token.
    pub async fn fetch(&self, url: Url) -> Result<Reply> {
        let cached = self.cache.get(&url);
        let etag = cached.as_ref().and_then(|cached| cached.headers.get(ETAG).cloned());
        let mut reply = self.exchange(Request { etag, ..Request::get(url.clone()) }).await?;

        if reply.status == StatusCode::NOT_MODIFIED
            && let Some(mut cached) = cached
        {
            cached.headers.extend(reply.headers);
            reply = Reply {
                status: cached.status,
                headers: cached.headers,
                body: cached.body,
                ..reply
            };
        } else if reply.status.is_success() && reply.headers.contains_key(ETAG) {
            self.remember(url, &reply);
        }
        Ok(reply)
    }

    pub async fn send(&self, method: Method, url: Url, body: Value) -> Result<Reply> {
        self.exchange(Request { method, body: Some(body), ..Request::get(url) }).await
    }

    pub async fn accept<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        self.accept_optional(reply).await?.ok_or_else(|| self.failures.particular(reply))
    }

    pub async fn accept_optional<T: DeserializeOwned>(&self, reply: &Reply) -> Result<Option<T>> {
        if reply.status.is_success() {
            self.parse(reply).map(Some)
        } else if reply.says_gone() {
            // A forge says the same of everything in a repository that the token cannot see.
            self.repository().await.map(|_| None)
        } else {
            Err(self.failures.particular(reply))
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        serde_json::from_slice(&reply.body)
            .map_err(|error| self.nonsense(reply, &error.to_string()))
    }

    pub fn nonsense(&self, reply: &Reply, detail: &str) -> Error {
        // It may have come with an ETag, and would then be the answer until something changes.
        self.cache.clear();
        self.failures.nonsense(reply, detail)
    }

    pub fn asked_at(&self, reply: &Reply) -> Result<Timestamp> {
        reply.asked_at().ok_or_else(|| self.nonsense(reply, "no Date header"))
    }

    /// The forge's time, at the cost of a request.
    pub async fn now(&self) -> Result<Timestamp> {
        self.asked_at(&self.repository().await?)
    }

    async fn exchange(&self, request: Request) -> Result<Reply> {
        let reply = self.transport.exchange(&request).await?;
        self.failures.general(&reply).map_or(Ok(reply), Err)
    }

    fn remember(&self, url: Url, reply: &Reply) {
        // The values are copied, or each would keep its connection's whole buffer alive.
        let copies = reply.headers.iter().filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        });
        let kept = Reply { headers: copies.collect(), ..reply.clone() };
        self.cache.put(url, kept, reply.body.len() + HEADER_BYTES);
    }
}
