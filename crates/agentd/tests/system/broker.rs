//! A brokered credential reaches its hosts, and is never in the session.

use std::fs;
use std::sync::Arc;

use agentd_testkit::{Authority, Image, Rig, Server, Signal, git_backend, require_basic, until};
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::any;
use futures_util::stream::{StreamExt, iter, once};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::network::{HOST, TALK};

const KEY: &str = "sk-real-4eC39HqLyjWDarjtT1zdp7dc";

/// A daemon whose credential `KEY` is for the first `brokered` of `servers`. The rest are allowed.
fn rig(mut rig: Rig, authority: &Authority, servers: &[&Server], brokered: usize) -> Rig {
    let hosts: Vec<String> =
        servers.iter().map(|server| format!("{HOST}:{}", server.port)).collect();
    let (brokered, allowed) = hosts.split_at(brokered);
    fs::write(rig.dir.join("key"), KEY).unwrap();
    let more = format!(
        r#"env = {{ URL = "https://{}" }}
        network = {{ mode = "allowlist", allow = {allowed:?} }}
        credentials = [{{ name = "KEY", file = "key", hosts = {brokered:?} }}]"#,
        hosts[0]
    );
    rig.trust(authority).profile("dev", Image::Host, &more).start();
    rig
}

fn given(headers: &HeaderMap) -> String {
    headers.get("x-key").map_or("nothing", |value| value.to_str().unwrap()).to_owned()
}

fn echo() -> Router {
    let zipped = async |headers: HeaderMap| {
        let zipped = std::process::Command::new("sh")
            .args(["-c", "echo \"$0\" | gzip", &given(&headers)])
            .output()
            .unwrap()
            .stdout;
        ([("content-encoding", "gzip")], zipped)
    };
    let split = async |headers: HeaderMap| {
        let line = given(&headers) + "\n";
        let pieces: Vec<Vec<u8>> = line.as_bytes().chunks(9).map(<[u8]>::to_vec).collect();
        Body::from_stream(iter(pieces).map(Ok::<_, String>))
    };
    let plain = async |headers: HeaderMap| ([("x-echo", given(&headers))], given(&headers) + "\n");
    Router::new().route("/gzip", any(zipped)).route("/split", any(split)).fallback(plain)
}

#[test]
fn the_value_reaches_its_hosts_alone_and_an_echo_is_masked() {
    let authority = Authority::default();
    let secure = Server::start(echo(), Some(&authority));
    let plain = Server::start(echo(), None);
    let other = Server::start(echo(), Some(&authority));
    let rig = rig(Rig::default(), &authority, &[&secure, &plain, &other], 2);

    let script = format!(
        "get() {{ curl -fsS -H \"x-key: $KEY\" \"$@\"; }}
        get --http1.1 $URL
        get --http2 -w '%{{http_version}} %header{{x-echo}}\\n' $URL
        get --noproxy '*' $URL
        get --compressed $URL/gzip
        get $URL/split
        get http://{HOST}:{}
        get --noproxy '*' http://{HOST}:{0}
        test $(get https://{HOST}:{}) = $KEY
        for url in $URL https://{HOST}:{1}; do
            curl -sv $url 2>&1 | grep -o 'issuer:.*'
        done",
        plain.port, other.port
    );
    let session = rig.run(&script);

    let expected =
        "S\nS\n2 S\nS\nS\nS\nS\nS\nissuer: CN=agentd gateway\nissuer: CN=agentd test authority\n";
    assert_eq!(session.output(), expected.replace('S', &"*".repeat(KEY.len())));
    assert_eq!(secure.requests().concat().matches(KEY).count(), 5);
    assert_eq!(plain.requests().concat().matches(KEY).count(), 2);
    assert_eq!(other.requests().concat().matches(KEY).count(), 0);
    assert!(secure.requests()[0].contains("HTTP/2.0"));
    assert_eq!(rig.files_with(KEY), "./key\n");
}

#[test]
fn the_target_the_sni_and_the_host_header_must_agree_and_the_server_must_be_trusted() {
    let authority = Authority::default();
    let server = Server::start(echo(), Some(&authority));
    let impostor = Server::start(echo(), Some(&Authority::default()));
    let rig = rig(Rig::default(), &authority, &[&server, &impostor], 2);

    let script = format!(
        "get() {{ curl -sS -o /dev/null -w '%{{http_code}} ' -H \"x-key: $KEY\" \"$@\"; }}
        get --http1.1 -H 'Host: other.agentd.test' $URL
        get --http2 -H 'Host: other.agentd.test' $URL
        get -H 'Host: {HOST}:1' $URL
        get -k --connect-to ::{HOST}:{0} -H 'Host: {HOST}:{0}' https://other.agentd.test:{0}
        get https://{HOST}:{1}",
        server.port, impostor.port
    );
    let session = rig.run(&script);

    assert_eq!(session.output(), "403 403 403 403 502 ");
    assert!(server.requests().is_empty());
    assert!(impostor.requests().is_empty());
}

#[test]
fn git_pushes_with_a_brokered_token() {
    let base = Rig::default();
    let authority = Authority::default();
    let forge = Server::start(
        require_basic(git_backend(base.dir.clone()), &format!("oauth2:{KEY}")),
        Some(&authority),
    );
    let rig = rig(base, &authority, &[&forge], 1);

    let script = "
        url=https://oauth2:$KEY@${URL#https://}/origin
        head -c 3000000 /dev/urandom > large
        git add large
        git commit -qm large
        for n in $(seq 60); do
            git tag t$n $(git commit-tree -m $n HEAD^{tree})
        done
        git push -q --tags $url HEAD:refs/heads/pushed
        git clone -q -b pushed $url /tmp/again
        git -C /tmp/again rev-parse HEAD";
    let session = rig.run(script);

    assert_eq!(session.output(), rig.sh("git -C origin rev-parse pushed").stdout);
    assert!(forge.requests().concat().contains("\"content-encoding\": \"gzip\""));
}

#[test]
fn a_stream_is_passed_on_before_it_ends_in_either_version_of_http() {
    let authority = Authority::default();
    let gate = Arc::new(tokio::sync::Notify::new());
    let opened = Arc::clone(&gate);
    let events = async move || {
        let last = async move {
            opened.notified().await;
            "data: two\n\n"
        };
        Body::from_stream(iter(["data: s"]).chain(once(last)).map(Ok::<_, String>))
    };
    let server = Server::start(Router::new().fallback(events), Some(&authority));
    let rig = rig(Rig::default(), &authority, &[&server], 1);

    for version in ["--http1.1", "--http2"] {
        let id = rig.detach("dev", &format!("curl -fsSN {version} $URL"));
        until("the first event", || rig.cli(&["logs", &id]).stdout == "data: s");
        gate.notify_one();
        assert_eq!(rig.wait(&id).ended("success").output(), "data: sdata: two\n\n");
    }
}

#[test]
fn a_websocket_gets_the_value_and_its_echo_is_masked() {
    let authority = Authority::default();
    let upgrade = async |mut request: Request| {
        let key = given(request.headers());
        tokio::spawn(async move {
            let mut socket =
                hyper_util::rt::TokioIo::new(hyper::upgrade::on(&mut request).await.unwrap());
            let heard = socket.read_u8().await.unwrap();
            socket.write_all(&[&[heard], key.as_bytes()].concat()).await.unwrap();
            socket.shutdown().await.unwrap();
        });
        (StatusCode::SWITCHING_PROTOCOLS, [("connection", "upgrade"), ("upgrade", "websocket")])
    };
    let server = Server::start(Router::new().fallback(upgrade), Some(&authority));
    let rig = rig(Rig::default(), &authority, &[&server], 1);

    let client = r#"node -e "
        const headers = { connection: 'upgrade', upgrade: 'websocket', 'x-key': process.env.KEY }
        require('https').get(process.env.URL, { headers }).on('upgrade', (_, socket) => {
            socket.write('>')
            socket.pipe(process.stdout)
        })""#;
    let session = rig.run(client);

    assert_eq!(session.output(), format!(">{}", "*".repeat(KEY.len())));
    assert!(server.requests()[0].contains(KEY));
}

#[test]
fn after_a_restart_the_session_still_trusts_the_gateway_and_gets_the_current_value() {
    let authority = Authority::default();
    let server = Server::start(echo(), Some(&authority));
    let mut rig = rig(Rig::default(), &authority, &[&server], 1);

    let script = "
        pause
        curl -fsS -H \"x-key: $KEY\" $URL
        grep -rl 'PRIVATE KEY' /agentd/*.pem /agentd/guest/*.pem || true";
    let session = rig.paused("dev", script);
    rig.end(Signal::SIGKILL);
    fs::write(rig.dir.join("key"), "rotated-value").unwrap();
    rig.start().release(&session);

    assert_eq!(rig.wait(&session.id).ended("success").output(), "*************\n");
    assert!(server.requests()[0].contains("rotated-value"));
}

/// Takes only the key that is in the rig's file `valid`, and answers with the request's body and
/// the first key.
fn guarded_server(rig: &Rig, authority: &Authority) -> Server {
    let valid = rig.dir.join("valid");
    fs::write(&valid, KEY).unwrap();
    let answer = async move |headers: HeaderMap, body: String| {
        if given(&headers) == fs::read_to_string(&valid).unwrap() {
            (StatusCode::OK, format!("{:.4} {KEY}\n", body))
        } else {
            (StatusCode::UNAUTHORIZED, "expired\n".to_owned())
        }
    };
    Server::start(Router::new().fallback(answer), Some(authority))
}

fn rotate(rig: &Rig, value: &str) {
    for file in ["key", "valid"] {
        fs::write(rig.dir.join(file), value).unwrap();
    }
}

#[test]
fn after_a_401_the_value_is_read_again_and_the_request_repeated_and_old_values_stay_masked() {
    let base = Rig::default();
    let authority = Authority::default();
    let server = guarded_server(&base, &authority);
    let rig = rig(base, &authority, &[&server], 1);
    // The session learns of both values, as it might through a mount.
    let script = format!(
        "{TALK}
        pause
        curl -sS -H \"x-key: $KEY\" $URL -d body
        agentd tell \"$(cat .runa/told)\""
    );
    let session = rig.paused("dev", &script);

    rotate(&rig, "the-second-value");
    fs::write(session.record.join("runa/told"), format!("{KEY} the-second-value")).unwrap();
    rig.release(&session);
    let session = rig.wait(&session.id).ended("success");

    assert_eq!(session.output(), format!("body {}\n", "*".repeat(KEY.len())));
    assert_eq!(session.events("note")[0]["text"], "[masked:KEY] [masked:KEY]");
    assert_eq!(session.read("runa/told"), "[masked:KEY] [masked:KEY]");
}

#[test]
fn a_streamed_request_gets_its_401_and_the_next_one_the_new_value() {
    let base = Rig::default();
    let authority = Authority::default();
    let server = guarded_server(&base, &authority);
    let rig = rig(base, &authority, &[&server], 1);
    let upload =
        "echo body | curl -sS -o /dev/null -w '%{http_code} ' -H \"x-key: $KEY\" -T - $URL";
    let session = rig.paused("dev", &format!("pause; {upload}; {upload}"));

    rotate(&rig, "the-second-value");
    rig.release(&session);

    assert_eq!(rig.wait(&session.id).output(), "401 200 ");
}

#[test]
fn a_value_that_stays_wrong_is_sent_once() {
    let base = Rig::default();
    let authority = Authority::default();
    let server = guarded_server(&base, &authority);
    let rig = rig(base, &authority, &[&server], 1);
    fs::write(rig.dir.join("valid"), "another").unwrap();

    assert_eq!(rig.run("curl -sS -H \"x-key: $KEY\" $URL").output(), "expired\n");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn after_a_reload_the_value_is_read_from_its_new_source() {
    let authority = Authority::default();
    let server = Server::start(echo(), Some(&authority));
    let mut rig = rig(Rig::default(), &authority, &[&server], 1);
    let session = rig.paused("dev", "pause; curl -fsS -H \"x-key: $KEY\" $URL");

    fs::write(rig.dir.join("moved"), "the-second-value").unwrap();
    rig.profiles = rig.profiles.replace("file = \"key\"", "file = \"moved\"");
    rig.write_config();
    rig.cli(&["reload"]).exits(0);
    rig.release(&session);

    rig.wait(&session.id).ended("success");
    assert!(server.requests()[0].contains("the-second-value"));
}

#[test]
fn a_value_that_could_not_be_read_after_a_restart_is_logged_and_read_when_it_is_needed() {
    let authority = Authority::default();
    let server = Server::start(echo(), Some(&authority));
    let mut rig = rig(Rig::default(), &authority, &[&server], 1);
    let get = "curl -sS -o /dev/null -w '%{http_code} ' -H \"x-key: $KEY\" $URL";
    let wait = "until [ -e .runa/mended ]; do sleep 0.02; done";
    let session = rig.paused("dev", &format!("pause; {get}; {wait}; {get}"));

    rig.end(Signal::SIGKILL);
    fs::remove_file(rig.dir.join("key")).unwrap();
    rig.start().release(&session);
    until("the failure", || rig.cli(&["logs", &session.id]).stdout == "502 ");

    fs::write(rig.dir.join("key"), KEY).unwrap();
    fs::write(session.record.join("runa/mended"), "").unwrap();
    assert_eq!(rig.wait(&session.id).output(), "502 200 ");
    assert!(rig.log().contains("cannot read the credential KEY"));
}

#[test]
fn a_model_key_is_brokered_by_default_and_opens_no_host() {
    let mut rig = Rig::default();
    let server = Server::start(echo(), None);
    let host = format!("{HOST}:{}", server.port);
    rig.env.insert("KEY", KEY.into());
    for (name, allow, hosts) in [
        ("dev", format!("'{host}'"), ""),
        ("closed", String::new(), ""),
        ("holder", format!("'{host}'"), ", hosts = []"),
    ] {
        let more = format!(
            "env = {{ ANTHROPIC_BASE_URL = 'http://{host}' }}
            network = {{ mode = 'allowlist', allow = [{allow}] }}
            credentials = [{{ name = 'ANTHROPIC_API_KEY', source = 'KEY'{hosts} }}]"
        );
        rig.profile(name, Image::Host, &more);
    }
    rig.start();

    let script = "printf '%s ' ${ANTHROPIC_API_KEY%%ANTHROPIC*}
        curl -sS -o /dev/null -w '%{http_code}' \
            -H \"x-key: $ANTHROPIC_API_KEY\" $ANTHROPIC_BASE_URL";
    let run = |profile| rig.cli(&["run", profile, "--request", script]).text();
    assert_eq!(run("dev"), "agentd-placeholder- 200");
    assert!(server.requests()[0].contains(KEY));

    assert_eq!(run("closed"), "agentd-placeholder- 403");
    assert_eq!(server.requests().len(), 1);

    assert_eq!(run("holder"), "[masked:ANTHROPIC_API_KEY] 200");
}

/// Gives sessions the machine's settings of Java and Chromium, and the rig's folder `own` at
/// `target`.
fn mount_settings(rig: &mut Rig, target: &str) {
    let settings =
        rig.sh("mkdir -p own; ls -d /etc/java* /etc/chromium.d /etc/fonts || true").stdout;
    for (source, target) in settings.lines().map(|folder| (folder, folder)).chain([("own", target)])
    {
        rig.profiles += &format!("[[profiles.mounts]]\nsource = '{source}'\ntarget = '{target}'\n");
    }
    rig.write_config();
    rig.cli(&["reload"]).exits(0);
}

#[test]
fn java_trusts_the_gateway_and_still_what_its_own_store_holds() {
    const GET: &str = r#"class Get {
        public static void main(String[] urls) throws Exception {
            for (String url : urls) {
                var connection = java.net.URI.create(url).toURL().openConnection();
                connection.setRequestProperty("x-key", System.getenv("KEY"));
                connection.getInputStream().transferTo(System.out);
            }
        }
    }"#;
    let authority = Authority::default();
    let javas_own = Authority::default();
    let brokered = Server::start(echo(), Some(&authority));
    let tunnelled = Server::start(Router::new().fallback(async || "hello\n"), Some(&javas_own));
    let mut rig = rig(Rig::default(), &authority, &[&brokered, &tunnelled], 1);

    fs::write(rig.dir.join("own.pem"), javas_own.pem()).unwrap();
    let setup = "
        mkdir own
        keytool -importcert -noprompt -file own.pem \
            -keystore own/cacerts -storetype JKS -storepass changeit";
    rig.sh(setup).exits(0);
    mount_settings(&mut rig, "/etc/ssl/certs/java");

    let session = rig.run(&format!(
        "echo '{GET}' > /tmp/Get.java
        java /tmp/Get.java $URL https://{HOST}:{} 2>/tmp/errors || cat /tmp/errors",
        tunnelled.port
    ));
    assert_eq!(session.output(), format!("{}\nhello\n", "*".repeat(KEY.len())));
    assert!(brokered.requests()[0].contains(KEY));
}

#[test]
fn chromium_trusts_the_gateway_also_with_a_database_of_the_operators() {
    let authority = Authority::default();

    let server =
        Server::start(Router::new().fallback(async || "from the server"), Some(&authority));
    for own in ["/elsewhere", "/home/dev/.pki"] {
        let mut rig = rig(Rig::default(), &authority, &[&server], 1);
        mount_settings(&mut rig, own);

        let session = rig.run(
            "$(command -v chromium chromium-browser) --headless --no-sandbox --disable-gpu \
             --dump-dom $URL 2>/dev/null",
        );
        assert!(session.output().contains("from the server"), "{own}: {:.500}", session.output());
    }
}
