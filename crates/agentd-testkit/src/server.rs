//! HTTP and HTTPS servers on loopback that remember what they were asked.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

/// A certificate authority for the loopback's names.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "agentd test authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }
}

impl Authority {
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub(crate) fn issue(&self) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let names = ["localhost", "127.0.0.1", "host.containers.internal", "*.agentd.test"]
            .map(String::from);
        (CertificateParams::new(names).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    fn acceptor(&self) -> TlsAcceptor {
        let (certificate, key) = self.issue();
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())
            .unwrap();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }
}

pub struct Server {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
    runtime: Option<Runtime>,
}

impl Server {
    pub fn start(routes: Router, tls: Option<&Authority>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let tls = tls.map(Authority::acceptor);

        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = Arc::clone(&heads);
        let routes = routes.layer(from_fn(move |request: Request, next: Next| {
            seen.lock().unwrap().push(format!(
                "{} {} {:?} {:?}",
                request.method(),
                request.uri(),
                request.version(),
                request.headers()
            ));
            next.run(request)
        }));

        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = TowerToHyperService::new(routes.clone());
                let tls = tls.clone();
                stream.set_nodelay(true).unwrap();
                tokio::spawn(async move {
                    let http = auto::Builder::new(TokioExecutor::new());
                    match tls {
                        Some(tls) => {
                            http.serve_connection_with_upgrades(
                                TokioIo::new(tls.accept(stream).await?),
                                service,
                            )
                            .await
                        }
                        None => {
                            http.serve_connection_with_upgrades(TokioIo::new(stream), service).await
                        }
                    }
                });
            }
        });
        Self { port, heads, runtime: Some(runtime) }
    }

    /// The method, target, version and headers of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Serves the repositories under `root` with git's own `http-backend`.
pub fn git_backend(root: PathBuf) -> Router {
    Router::new().fallback(async move |request: Request| {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let header = |name: &str| {
            head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned()
        };

        let mut backend = Command::new("git");
        backend
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", root)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REMOTE_USER", "test");
        backend
            .env("REQUEST_METHOD", head.method.as_str())
            .env("PATH_INFO", head.uri.path())
            .env("QUERY_STRING", head.uri.query().unwrap_or_default());
        backend
            .env("CONTENT_TYPE", header("content-type"))
            .env("HTTP_CONTENT_ENCODING", header("content-encoding"))
            .env("GIT_PROTOCOL", header("git-protocol"));

        let output = agentd_host::blocking(move || {
            let mut child = backend
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            child.stdin.take().unwrap().write_all(&body).unwrap();
            child.wait_with_output().unwrap().stdout
        });
        parse_cgi(output.await)
    })
}

fn parse_cgi(mut output: Vec<u8>) -> Response {
    let blank_line = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let content = output.split_off(blank_line + 4);
    let head = String::from_utf8(output).unwrap();

    let mut response = Response::builder();
    for (name, value) in head.lines().filter_map(|line| line.split_once(": ")) {
        response = match name {
            "Status" => response.status(&value[..3]),
            _ => response.header(name, value),
        };
    }
    response.body(axum::body::Body::from(content)).unwrap()
}

/// Like GitHub and GitLab, takes Basic auth and no other kind. `pair` is `USER:PASSWORD`.
pub fn require_basic(routes: Router, pair: &str) -> Router {
    let expected = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair));
    routes.layer(from_fn(move |request: Request, next: Next| {
        let is_known =
            request.headers().get(header::AUTHORIZATION).is_some_and(|given| *given == *expected);
        async move {
            if is_known {
                return next.run(request).await;
            }
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"git\"")];
            (StatusCode::UNAUTHORIZED, challenge).into_response()
        }
    }))
}

/// A company's proxy, behind which every name is the server at `port`.
pub fn connect_proxy(port: u16) -> Router {
    Router::new().fallback(async move |mut request: Request| {
        if request.method() != Method::CONNECT {
            return "from the proxy\n";
        }
        tokio::spawn(async move {
            let mut client = TokioIo::new(hyper::upgrade::on(&mut request).await.unwrap());
            let mut server = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
        ""
    })
}
