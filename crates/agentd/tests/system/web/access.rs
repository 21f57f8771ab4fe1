//! Who gets in.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use agentd_testkit::{Image, Process, Rig, Signal, until};
use sha2::{Digest, Sha256};

use super::Site;

#[test]
fn there_is_no_port_unless_the_config_asks_for_one() {
    let listening = |rig: &Rig| {
        let script = format!(
            "for inode in $(awk '$4 == \"0A\" {{ print $10 }}' /proc/net/tcp /proc/net/tcp6); do
                ls -l /proc/{}/fd | grep -F \"socket:[$inode]\" || true
            done",
            rig.pid()
        );
        rig.sh(&script).text().lines().count()
    };
    let rig = Rig::with(Image::Busybox, "");

    rig.cli(&["web"]).exits(2).says("set listen");
    assert_eq!(listening(&rig), 0);
    assert_eq!(listening(&Site::with(Image::Busybox, "").rig), 1);
}

#[test]
fn every_path_but_the_page_and_the_hooks_needs_the_token() {
    let site = Site::with(Image::Busybox, "");
    let description = site.call("GET /v1/openapi.json", "").is(200).json();

    let mut requests = Vec::from(
        ["GET /v1/openapi.json", "GET /nothing", "DELETE /v1/sessions"].map(String::from),
    );
    for (path, methods) in description["paths"].as_object().unwrap() {
        if path.starts_with("/hooks/") {
            continue;
        }
        let path = path.replace("{id}", "last").replace("{number}", "1");
        for method in methods.as_object().unwrap().keys() {
            requests.push(format!("{} {path}", method.to_uppercase()));
        }
    }

    let almost = site.bearer() + "0";
    let cookie = format!("Cookie: agentd={}", site.token);
    for request in requests {
        for headers in
            [&[][..], &[almost.as_str()], &["Authorization: Bearer "], &[cookie.as_str()]]
        {
            site.send(&request, headers, "").is(401);
        }
    }

    site.send(&format!("GET /v1/sessions?token={}", site.token), &[], "").is(401);

    let page = site.send("GET /", &[], "").is(200);
    assert!(page.head.contains("default-src 'none'"));
    assert!(page.head.contains("nosniff"));
    assert!(!page.head.contains("unsafe-"));
    assert!(!page.head.contains("access-control"));
}

#[test]
fn the_token_counts_only_from_the_page_and_only_under_our_own_names() {
    let mut rig = Rig::default();
    rig.daemon_keys.insert("public_url", "https://agentd.test".into());
    rig.profile("dev", Image::Busybox, "");

    let site = Site::of(rig);
    assert_eq!(site.rig.cli(&["web"]).text(), format!("https://agentd.test/#token={}", site.token));

    site.send("POST /v1/pause", &[&site.bearer(), "Origin: http://127.0.0.1:1"], "").is(403);

    let own = format!("Origin: {}", site.url.trim_end_matches('/'));
    for (request, header, status) in [
        ("GET /v1/sessions", "Accept: */*", 200),
        ("POST /v1/pause", &own, 200),
        ("POST /v1/pause", "Origin: https://agentd.test", 200),
        ("GET /v1/sessions", "Origin: http://127.0.0.1:1", 403),
        ("GET /metrics", "Host: any-name.test", 200),
        ("GET /v1/sessions", "Sec-Fetch-Site: same-site", 403),
        ("GET /v1/sessions", "Host: agentd.test", 200),
        ("GET /v1/sessions", "Host: rebound.test", 403),
        ("GET /", "Host: rebound.test", 403),
        ("GET /", "Sec-Fetch-Site: cross-site", 200),
    ] {
        let reply = site.send(request, &[&site.bearer(), header], "");
        assert_eq!(reply.status, status, "{request} {header}");
    }
}

#[test]
fn a_cookie_that_the_first_release_left_in_a_browser_reads_nothing() {
    let site = Site::with(Image::Busybox, "");
    let port = site.url.trim_end_matches('/').rsplit(':').next().unwrap();
    let pass = hex::encode(Sha256::digest(format!("agentd cookie {}", site.token)));

    site.send("GET /v1/sessions", &[&format!("Cookie: agentd-{port}={pass}")], "").is(401);
}

#[test]
fn the_token_is_private_lasts_and_can_be_replaced() {
    let mut site = Site::with(Image::Busybox, "");
    let file = site.rig.dir.join("state/web-token");
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(site.token.len(), 64);

    site.rig.end(Signal::SIGTERM);
    site.rig.start();
    let session = site.rig.paused("dev", "echo first; pause");
    let follow = format!(
        "exec curl -sN -H '{}' {}v1/sessions/last/stream > followed",
        site.bearer(),
        site.url
    );
    let mut follower = Process::spawn(
        std::process::Command::new("sh")
            .current_dir(&site.rig.dir)
            .args(["-c", &follow])
            .stderr(Stdio::null()),
    );
    until("the stream", || site.rig.sh("grep -s first followed").code == 0);

    let new = site.rig.cli(&["web", "--token", "--new-token"]).text();
    assert_ne!(follower.exit_code(), 0, "the old token's stream is cut");

    site.call("GET /v1/sessions", "").is(401);
    assert_eq!(site.rig.files_with(&site.token), "");
    assert_eq!(site.rig.files_with(&new), "./state/web-token\n");

    site.token = new;
    site.call(&format!("POST /v1/sessions/{}/stop", session.id), "").is(202);
    site.rig.wait(&session.id).ended("cancelled");
    assert!(site.rig.log().contains(r#""via":"web""#));

    site.rig.end(Signal::SIGTERM);
    std::fs::write(file, "\n").unwrap();
    assert_eq!(site.rig.start().cli(&["web", "--token"]).text().len(), 64);
}

#[test]
fn the_port_cannot_name_another_repository_or_reach_the_host() {
    let site = Site::with(Image::Busybox, "");
    let run = |repo: &str| {
        site.call("POST /v1/sessions", &format!(r#"{{"profile": "dev", "repo": "{repo}"}}"#))
    };
    for other in [
        "/etc",
        "http://127.0.0.1:1/other.git",
        &format!("{}/origin/../state", site.rig.dir.display()),
    ] {
        run(other).is(403);
    }

    run(&format!("{}/origin", site.rig.dir.display())).is(202);

    site.rig.wait("last").ended("success");
    site.rig.sh("git clone -q origin private").exits(0);
    site.rig.cli(&["run", "dev", &format!("{}/private", site.rig.dir.display())]).exits(0);
    site.call("POST /v1/sessions/last/resume", "").is(403);

    for request in [
        "POST /v1/sessions/last/shell",
        "POST /v1/prune",
        "POST /v1/reload",
        "GET /v1/web",
        "POST /v1/web",
    ] {
        site.call(request, "").is(404);
    }
}
