//! The daemon's own `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.

use agentd_core::network::Target;
use anyhow::{Result, ensure};
use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tower_service::Service;

/// What will travel over a connection. A proxy tunnels the first, and reads the second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payload {
    Opaque,
    PlainHttp,
}

pub struct Proxies(Matcher);

impl Proxies {
    pub fn from_env() -> Self {
        Self(Matcher::from_env())
    }

    pub fn find(&self, target: &Target, payload: Payload) -> Option<Proxy> {
        if target.host.is_loopback() {
            return None;
        }

        let scheme = match payload {
            Payload::Opaque => "https",
            Payload::PlainHttp => "http",
        };
        let uri = format!("{scheme}://{target}").parse().ok()?;
        self.0.intercept(&uri).map(Proxy)
    }
}

pub struct Proxy(Intercept);

impl Proxy {
    pub fn authorization(&self) -> Option<&HeaderValue> {
        self.0.basic_auth()
    }

    pub async fn connect(&self, target: &Target, payload: Payload) -> Result<TcpStream> {
        let address = self.0.uri().clone();
        ensure!(address.scheme_str() == Some("http"), "the daemon's proxy must be an http:// one");
        if payload == Payload::PlainHttp {
            return Ok(HttpConnector::new().call(address).await?.into_inner());
        }

        let mut tunnel = Tunnel::new(address, HttpConnector::new());
        if let Some(authorization) = self.authorization() {
            tunnel = tunnel.with_auth(authorization.clone());
        }
        let server: Uri = format!("https://{target}").parse()?;
        Ok(tunnel.call(server).await?.into_inner())
    }
}
