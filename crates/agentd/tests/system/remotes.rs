//! Servers, and where the clone token goes.

use std::net::TcpListener;

use agentd_testkit::{Authority, Image, Rig, Server, git_backend, require_basic};
use axum::Router;
use axum::http::Uri;
use axum::response::Redirect;

const TOKEN: &str = "glpat-8Zr2Tq1Vw4Yb6Nc3Hd5J";

fn forge(rig: &Rig, tls: Option<&Authority>) -> Server {
    Server::start(require_basic(git_backend(rig.dir.clone()), &format!("oauth2:{TOKEN}")), tls)
}

fn add_profile(rig: &mut Rig, name: &str, url: &str, variable: &str) {
    rig.env.extend([("TOKEN", TOKEN.into()), ("WRONG", "wrong-token".into())]);
    rig.profile(
        name,
        Image::Glibc,
        &format!("repo = \"{url}\"\nrepo_token_source = \"{variable}\""),
    );
}

#[test]
fn a_forge_with_basic_auth_and_a_private_ca_works_and_the_token_stays_on_the_host() {
    let (mut rig, authority) = (Rig::default(), Authority::default());
    let forge = forge(&rig, Some(&authority));
    rig.trust(&authority);
    rig.env.insert("GIT_TRACE_CURL", rig.dir.join("trace").display().to_string());
    let url = format!("https://localhost:{}/origin", forge.port);
    add_profile(&mut rig, "dev", &url, "TOKEN");
    add_profile(&mut rig, "wrong", &url, "WRONG");
    let seen = rig.start().run("env; cat .git/config").output();
    assert!(
        seen.contains(&url) && !seen.to_lowercase().contains("token") && !seen.contains("Basic")
    );
    assert_eq!([rig.files_with(TOKEN), rig.files_with("Authorization")], ["", ""]);
    rig.cli(&["run", "wrong"]).exits(6).says("Authentication failed").says("WRONG");
}

#[test]
fn no_other_host_gets_the_token() {
    let mut rig = Rig::default();
    let (forge, other) = (forge(&rig, None), Server::start(git_backend(rig.dir.clone()), None));
    let elsewhere = format!("http://127.0.0.1:{}", other.port);
    let target = elsewhere.clone();
    let redirector = Server::start(
        Router::new()
            .fallback(async move |uri: Uri| Redirect::temporary(&format!("{target}{uri}"))),
        None,
    );
    rig.sh(&format!("git clone -q origin library; cd origin; git submodule -q add {elsewhere}/library lib; git commit -qm lib")).exits(0);
    add_profile(&mut rig, "dev", &format!("http://localhost:{}/origin", forge.port), "TOKEN");
    add_profile(
        &mut rig,
        "moved",
        &format!("http://localhost:{}/origin", redirector.port),
        "TOKEN",
    );
    assert_eq!(rig.start().run("cat lib/README").output(), "hello\n");
    rig.cli(&["run", "dev", &format!("{elsewhere}/library")]).exits(0);
    rig.cli(&["run", "moved"]).exits(6).says("redirects");
    assert!(!other.requests().is_empty() && !other.requests().concat().contains("authorization"));
}

#[test]
fn ssh_uses_the_daemon_users_own_settings() {
    let mut rig = Rig::default();
    rig.sh("printf '#!/bin/sh\\necho \"$1\" > %s/asked; exec sh -c \"$2\"' \"$PWD\" > ssh; chmod +x ssh").exits(0);
    rig.env.extend([
        ("GIT_SSH_COMMAND", rig.dir.join("ssh").display().to_string()),
        ("GIT_SSH_VARIANT", "simple".into()),
    ]);
    let url = format!("git@forge.invalid:{}/origin", rig.dir.display());
    rig.profile("dev", Image::Glibc, &format!("repo = \"{url}\"")).start();
    assert_eq!(
        rig.run("cat README; git remote get-url origin").output(),
        format!("hello\n{url}\n")
    );
    assert_eq!(rig.sh("cat asked").text(), "git@forge.invalid");
}

#[test]
fn a_remote_that_is_down_never_gives_a_stale_checkout() {
    let rig = Rig::with(Image::Busybox, "");
    let server = Server::start(git_backend(rig.dir.clone()), None);
    let url = format!("http://127.0.0.1:{}/origin", server.port);
    rig.cli(&["run", "dev", &url]).exits(0);
    drop(server);
    assert_eq!(
        rig.session(&["run", "dev", &url, "--request", "echo ran"])
            .ended("infrastructure_failure")
            .output(),
        ""
    );
}

#[test]
fn a_remote_that_hangs_fails_in_bounded_time_and_can_be_stopped() {
    let rig = Rig::with(Image::Busybox, "");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // Runs on one repository would take turns to ask it.
    let [stopped, left] = ["one", "other"].map(|name| {
        let url = format!("git://{}/{name}", silent.local_addr().unwrap());
        rig.cli(&["run", "dev", &url, "--detach"]).text()
    });
    let _held = [silent.accept().unwrap(), silent.accept().unwrap()];
    rig.session(&["stop", &stopped]).ended("cancelled");
    rig.wait(&left).ended("infrastructure_failure").because("no answer for 30 s");
    assert_eq!(rig.containers(), [""; 0]);
}
