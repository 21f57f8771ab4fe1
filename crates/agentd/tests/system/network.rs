//! Where sessions can connect. Every server here is the test's own, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use agentd_testkit::{
    Authority, Image, Rig, Server, Signal, connect_proxy, eventually, git_backend, until,
};
use axum::response::Html;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

pub const HOST: &str = "host.containers.internal";

/// Defines `agentd` in a script. [`Image::Host`] has a mount where that command would be.
pub const TALK: &str = "agentd() { $(cut -c3- /agentd/guest/agent) /usr/local/bin/agentd \"$@\"; }";

fn greeter(tls: Option<&Authority>) -> Server {
    Server::start(Router::new().fallback(async || "hello\n"), tls)
}

fn allowing(mode: &str, ports: &[u16]) -> String {
    let allow: Vec<String> = ports.iter().map(|port| format!("{HOST}:{port}")).collect();
    format!("network = {{ mode = \"{mode}\", allow = {allow:?} }}")
}

#[test]
fn the_container_has_only_a_loopback_and_none_has_no_gateway() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "")
        .profile("offline", Image::Busybox, "network = { mode = \"none\" }")
        .start();

    let look = "
        ip -o addr | cut -d' ' -f2 | sort -u
        ip route
        netstat -ltun | grep -c 127.0.0 || true
        echo ${HTTPS_PROXY:-none}";
    assert_eq!(rig.run(look).output(), "lo\n2\nhttp://127.0.0.1:808\n");
    assert_eq!(rig.cli(&["run", "offline", "--request", look]).text(), "lo\n0\nnone");
}

#[test]
fn public_refuses_this_machine_but_for_what_is_listed_and_the_profiles_repo() {
    let mut rig = Rig::default();
    let listed = greeter(None);
    let hidden = greeter(None);
    let forge = Server::start(git_backend(rig.dir.clone()), None);
    let repo = format!("repo = \"http://127.0.0.1:{}/origin\"", forge.port);
    let network = allowing("public", &[listed.port]);
    rig.profile("dev", Image::Host, &format!("{repo}\n{network}")).start();

    let port = hidden.port;
    let script = format!(
        "git fetch -q origin
        curl -fsS http://{HOST}:{}
        for host in {HOST} localhost 127.0.0.1 2130706433 0.0.0.0 '[::1]' '[::ffff:127.0.0.1]'; do
            curl -s --noproxy '' -o /tmp/refusal -w '%{{http_code}} ' http://$host:{port}
            curl -s --noproxy '' -o /dev/null -w '%{{http_connect}} ' https://$host:{port} || true
        done
        echo
        cat /tmp/refusal",
        listed.port
    );
    let session = rig.run(&script);

    let output = session.output();
    assert!(output.starts_with(&format!("hello\n{}\n", "403 ".repeat(14))), "{output}");
    assert!(
        output.contains(&format!("allow = [\"{HOST}:{}\", \"127.0.0.1:{port}\"]", listed.port))
    );
    assert_eq!(hidden.requests(), [""; 0]);

    let connections = session.events("connection");
    let is_refusal = |event: &&Value| event["allowed"] == false && event["port"] == port;
    assert_eq!(connections.iter().filter(is_refusal).count(), 14);

    let greeted = connections.iter().find(|event| event["port"] == listed.port).unwrap();
    assert_eq!(greeted["host"], HOST);
    assert!(greeted["bytes_sent"].as_u64() > Some(0));
    assert!(greeted["bytes_received"].as_u64() > Some(6));
    rig.cli(&["show", "last"])
        .says(&format!("allow = [\"127.0.0.1:{}\", \"{HOST}:{}\"] }}", forge.port, listed.port));
}

#[test]
fn an_unlisted_host_gets_a_403_inside_tls_with_or_without_the_proxy() {
    let rig = Rig::with(Image::Host, &allowing("allowlist", &[]));

    let script = "
        curl -sS -w '%{http_code}\\n' https://unlisted.agentd.test
        curl -sS --noproxy '*' -w '%{http_code}\\n' https://unlisted.agentd.test
        curl -sS --noproxy '*' -w '%{http_code}\\n' http://unlisted.agentd.test";
    let session = rig.run(script);

    let output = session.output();
    let refusals = output.matches("allow = [\"unlisted.agentd.test\"]\n403\n").count();
    assert_eq!(refusals, 3, "{output}");
}

#[test]
fn ordinary_tools_need_no_set_up() {
    let mut rig = Rig::default();
    let authority = Authority::default();
    let npm_package = json!({
        "name": "left",
        "dist-tags": { "latest": "1.2.3" },
        "versions": { "1.2.3": { "name": "left", "version": "1.2.3" } },
    });
    let pip_index = "<a href=\"left-4.5-py3-none-any.whl\">left</a>";
    let routes = git_backend(rig.dir.clone())
        .route("/hello", get(async || "hello\n"))
        .route("/npm/left", get(Json(npm_package)))
        .route("/pip/left/", get(Html(pip_index)));
    let server = Server::start(routes, Some(&authority));
    let sshd = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.port;
    let ssh_port = sshd.local_addr().unwrap().port();
    rig.trust(&authority)
        .profile("dev", Image::Host, &allowing("allowlist", &[port, ssh_port]))
        .start();

    let greeting = std::thread::spawn(move || {
        let (mut client, _) = sshd.accept().unwrap();
        client.write_all(b"SSH-2.0-test\r\n").unwrap();
        BufReader::new(client).lines().next().unwrap().unwrap()
    });
    let script = format!(
        "base=https://{HOST}:{port}
        curl -fsS $base/hello
        git clone -q $base/origin /tmp/clone
        cat /tmp/clone/README
        node --no-warnings \
            -e \"fetch('$base/hello').then(r => r.text()).then(t => process.stdout.write(t))\"
        npm view --no-update-notifier --registry $base/npm left version
        /usr/bin/pip3 index versions --disable-pip-version-check \
            --index-url $base/pip left 2>/dev/null | head -1
        ssh -v -p {ssh_port} {HOST} 2>&1 | grep -o 'remote software version test'
        /usr/bin/python3 -m http.server --bind 127.0.0.1 {port} >/dev/null 2>&1 &
        /usr/bin/python3 -m http.server 8080 >/dev/null 2>&1 &
        for port in {port} 8080; do
            until curl -fs http://localhost:$port/README; do sleep 0.05; done
        done"
    );
    let session = rig.run(&script);

    assert_eq!(
        session.output(),
        "hello\nhello\nhello\n1.2.3\nleft (4.5)\nremote software version test\nhello\nhello\n"
    );
    assert!(greeting.join().unwrap().starts_with("SSH-2.0-OpenSSH"));
}

#[test]
fn the_daemons_own_proxy_carries_everything_but_loopback() {
    let mut rig = Rig::default();
    let authority = Authority::default();
    let secure = greeter(Some(&authority));
    let near = greeter(None);
    let proxy = Server::start(connect_proxy(secure.port), None);
    rig.env.extend(
        ["HTTPS_PROXY", "HTTP_PROXY"]
            .map(|name| (name, format!("http://me:pass@127.0.0.1:{}", proxy.port))),
    );
    rig.env.insert("KEY", "the-real-value".into());

    let more = format!(
        r#"[profiles.network]
        mode = "allowlist"
        allow = ["plain.agentd.test", "192.0.2.7", "{HOST}:{}"]

        [[profiles.credentials]]
        name = "KEY"
        source = "KEY"
        hosts = ["api.agentd.test", "api.agentd.test:80"]"#,
        near.port
    );
    let script = format!(
        "curl -fsS https://plain.agentd.test http://plain.agentd.test http://{HOST}:{}
        curl -fsS --noproxy '*' -H \"x-key: $KEY\" https://api.agentd.test
        curl -fsSk --noproxy '*' https://192.0.2.7
        curl -sS -H \"x-key: $KEY\" http://api.agentd.test",
        near.port
    );
    let session = rig.trust(&authority).profile("dev", Image::Host, &more).start().run(&script);

    let output = session.output();
    assert!(output.starts_with("hello\nfrom the proxy\nhello\nhello\nhello\n"), "{output}");
    assert!(output.ends_with("so use https\n"), "{output}");
    assert_eq!(proxy.requests().len(), 4);
    for head in proxy.requests() {
        assert!(head.contains("Basic bWU6cGFzcw=="), "{head}");
        assert!(!head.contains("the-real-value"), "{head}");
    }
    assert!(secure.requests()[1].contains("the-real-value"));
    assert!(!secure.requests().concat().contains("bWU6cGFzcw"));
}

fn next_question(rig: &Rig) -> Value {
    eventually("a question", || rig.cli(&["approvals", "--json"]).json().get(0).cloned())
}

#[test]
fn an_approval_covers_one_host_and_port_for_one_session_even_across_a_restart() {
    let wanted = greeter(None);
    let other = greeter(None);
    let mut rig = Rig::default();
    rig.profile("dev", Image::Host, "network = { mode = \"allowlist\", ask = true }");
    rig.profile(
        "hasty",
        Image::Host,
        "network = { mode = \"allowlist\", ask = true, ask_timeout = \"1s\" }",
    )
    .start();

    let [get_wanted, get_other] = [&wanted, &other].map(|server| {
        format!("curl -sS http://{HOST}:{} | cut -d: -f3 | cut -d. -f1", server.port)
    });
    let pause = "touch .runa/paused; until [ -e .runa/go ]; do sleep 0.02; done";
    let script = format!(
        "{get_wanted} &
        {get_wanted}
        wait
        {get_other}
        {pause}
        {get_wanted}
        {get_other}"
    );
    let id = rig.detach("dev", &script);

    for (port, answer) in [(wanted.port, "approve"), (other.port, "deny")] {
        let question = next_question(&rig);
        assert_eq!(question["port"], port);
        assert_eq!(question["session_id"], id);
        rig.cli(&["approvals"]).says(&format!("{HOST}:{port}"));
        rig.cli(&[answer, &question["number"].to_string()]).exits(0);
    }

    rig.cli(&["approve", "2"]).exits(2).says("nothing waits");

    let session = rig.session(&["show", &id]);
    until("the pause", || session.record.join("runa/paused").exists());
    rig.end(Signal::SIGKILL);
    rig.start().release(&session);
    let session = rig.wait(&id).ended("success");

    assert_eq!(
        session.output(),
        "hello\nhello\n the operator denied it\nhello\n the operator denied it\n"
    );

    let approval = &session.events("approval")[0];
    assert_eq!(approval["approved"], true);
    assert_eq!(approval["uid"], json!(nix::unistd::geteuid().as_raw()));

    let unanswered = rig.cli(&["run", "hasty", "--request", &get_wanted]).says("agentd approve 3");
    assert_eq!(unanswered.text(), " the operator did not approve it within 1 s");
    assert_eq!(wanted.requests().len(), 3);
    assert_eq!(other.requests().len(), 0);
}

#[test]
fn a_connection_made_while_the_daemon_is_away_waits_for_the_next() {
    let server = greeter(None);
    let mut rig = Rig::with(Image::Host, &allowing("allowlist", &[server.port]));

    let get = format!("curl -fsS http://{HOST}:{}", server.port);
    let session =
        rig.paused("dev", &format!("{get}; pause; touch .runa/asking; {get}; {get} --noproxy '*'"));
    rig.end(Signal::SIGKILL);
    rig.release(&session);
    until("the request", || session.record.join("runa/asking").exists());

    assert_eq!(rig.start().wait(&session.id).ended("success").output(), "hello\n".repeat(3));
}

#[test]
fn a_sessions_own_server_answers_to_the_containers_name() {
    let rig = Rig::with(Image::Host, &allowing("allowlist", &[]));

    let script = "
        /usr/bin/python3 -m http.server 8080 >/dev/null 2>&1 &
        until curl -fso /dev/null http://localhost:8080; do sleep 0.05; done
        url=http://$(uname -n):8080/README
        curl -sS $url
        /usr/bin/python3 -c \"import urllib.request as r; print(r.urlopen('$url').status)\"";
    let session = rig.run(script);

    assert_eq!(session.output(), "hello\n200\n");
}
