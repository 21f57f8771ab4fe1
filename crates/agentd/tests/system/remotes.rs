//! Servers, and where the clone token goes.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use agentd_testkit::{
    Authority, Image, Output, Rig, Server, Session, Signal, git_backend, require_basic, until,
};
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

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
    let mut rig = Rig::default();
    let authority = Authority::default();
    let forge = forge(&rig, Some(&authority));
    rig.trust(&authority);
    rig.env.insert("GIT_TRACE_CURL", rig.dir.join("trace").display().to_string());
    let url = format!("https://localhost:{}/origin", forge.port);
    add_profile(&mut rig, "dev", &url, "TOKEN");
    add_profile(&mut rig, "wrong", &url, "WRONG");

    let seen = rig.start().run("env; cat .git/config").output();

    assert!(seen.contains(&url));
    assert!(!seen.to_lowercase().contains("token"));
    assert!(!seen.contains("Basic"));
    assert_eq!(rig.files_with(TOKEN), "");
    assert_eq!(rig.files_with("Authorization"), "");
    rig.cli(&["run", "wrong"]).exits(6).says("Authentication failed").says("WRONG");
}

#[test]
fn no_other_host_gets_the_token() {
    let mut rig = Rig::default();
    let forge = forge(&rig, None);
    let other = Server::start(git_backend(rig.dir.clone()), None);
    let elsewhere = format!("http://127.0.0.1:{}", other.port);
    let target = elsewhere.clone();
    let redirector = Server::start(
        Router::new()
            .fallback(async move |uri: Uri| Redirect::temporary(&format!("{target}{uri}"))),
        None,
    );
    let setup = format!(
        "git clone -q origin library
        cd origin
        git submodule -q add {elsewhere}/library lib
        git commit -qm lib"
    );
    rig.sh(&setup).exits(0);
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
    assert!(!other.requests().is_empty());
    assert!(!other.requests().concat().contains("authorization"));
}

#[test]
fn ssh_uses_the_daemon_users_own_settings() {
    let mut rig = Rig::default();
    let setup = "
        printf '#!/bin/sh\\necho \"$1\" > %s/asked; exec sh -c \"$2\"' \"$PWD\" > ssh
        chmod +x ssh";
    rig.sh(setup).exits(0);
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

    let session = rig.session(&["run", "dev", &url, "--request", "echo ran"]);
    assert_eq!(session.ended("infrastructure_failure").output(), "");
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

/// A forge whose one LFS object is `large\n`. As on GitLab, a download has a pass of its own, and
/// as behind nginx, a request with two `Authorization` headers is refused.
fn forge_with_lfs(rig: &Rig) -> Server {
    let batch = async |headers: HeaderMap, body: String| {
        let mut object = serde_json::from_str::<Value>(&body).unwrap()["objects"][0].take();
        let href = format!("http://{}/download", headers["host"].to_str().unwrap());
        object["actions"] =
            json!({ "download": { "href": href, "header": { "Authorization": "Bearer pass" } } });
        Json(json!({ "objects": [object] }))
    };
    let download = async |headers: HeaderMap| match headers
        .get_all("authorization")
        .iter()
        .eq(["Bearer pass"])
    {
        true => Ok("large\n"),
        false => Err(StatusCode::BAD_REQUEST),
    };

    let private = git_backend(rig.dir.clone()).route("/{repo}/info/lfs/objects/batch", post(batch));
    let routes =
        require_basic(private, &format!("oauth2:{TOKEN}")).route("/download", get(download));
    Server::start(routes, None)
}

#[test]
fn lfs_files_come_with_the_token_also_in_a_submodule() {
    let mut rig = Rig::default();
    let forge = forge_with_lfs(&rig);
    let setup = "
        cd origin
        git lfs install --local
        git lfs track '*.bin'
        echo large > a.bin
        git add .
        git commit -qm lfs
        git clone -q . ../library
        git -c protocol.file.allow=always submodule -q add ../library lib
        git commit -qm lib";
    rig.sh(setup).exits(0);
    add_profile(&mut rig, "dev", &format!("http://localhost:{}/origin", forge.port), "TOKEN");
    add_profile(&mut rig, "top", &format!("http://localhost:{}/library", forge.port), "TOKEN");
    rig.start();

    assert_eq!(rig.cli(&["run", "top", "--request", "cat a.bin"]).text(), "large");
    let session = rig.paused("dev", "cat a.bin lib/a.bin; pause");
    assert_eq!(rig.files_with(TOKEN), "");
    rig.release(&session);
    assert_eq!(rig.wait(&session.id).output(), "large\nlarge\n");
}

/// Adds the submodule `name`, which is beside `origin`, and says that it is at `url`.
fn add_submodule(rig: &Rig, repo: &str, name: &str, url: &str) {
    let setup = format!(
        "cd {repo}
        git -c protocol.file.allow=always submodule -q add ../{name} {name}
        git config -f .gitmodules submodule.{name}.url {url}
        git commit -qam {name}"
    );
    rig.sh(&setup).exits(0);
}

#[test]
fn submodules_with_ssh_urls_on_the_tokens_forge_come_over_https() {
    let mut rig = Rig::default();
    let authority = Authority::default();
    let forge = forge(&rig, Some(&authority));
    rig.trust(&authority).env.insert("GIT_SSH_COMMAND", "false".into());
    rig.sh("git clone -q origin library; git clone -q origin inner").exits(0);
    add_submodule(&rig, "library", "inner", "ssh://gitea@localhost:2222/inner");
    add_submodule(&rig, "origin", "library", "git@localhost:library");
    add_profile(&mut rig, "dev", &format!("https://localhost:{}/origin", forge.port), "TOKEN");

    assert_eq!(rig.start().run("cat library/inner/README").output(), "hello\n");
}

#[derive(Clone, Copy)]
enum Transfers {
    Work,
    Fail,
    Hang,
}

/// A session has worked on a branch, which the remote has since deleted and forgotten.
struct Orphan {
    rig: Rig,
    session: Session,
    transfers: Arc<Mutex<Transfers>>,
    forge: Server,
}

impl Orphan {
    fn new() -> Self {
        let mut rig = Rig::default();
        let transfers = Arc::new(Mutex::new(Transfers::Work));
        let shared = Arc::clone(&transfers);
        let trouble = from_fn(move |request: Request, next: Next| {
            let transfers = *shared.lock().unwrap();
            async move {
                match transfers {
                    _ if request.method() == Method::GET => next.run(request).await,
                    Transfers::Work => next.run(request).await,
                    Transfers::Fail => StatusCode::SERVICE_UNAVAILABLE.into_response(),
                    Transfers::Hang => std::future::pending().await,
                }
            }
        });
        let forge = Server::start(git_backend(rig.dir.clone()).layer(trouble), None);
        let repo = format!("repo = \"http://127.0.0.1:{}/origin\"", forge.port);
        rig.profile("dev", Image::Busybox, &repo).profile("idle", Image::Busybox, &repo).start();

        let setup = "
            cd origin
            git switch -qc topic
            echo topic > README
            git commit -qam topic
            git switch -q main";
        rig.sh(setup).exits(0);
        let session =
            rig.session(&["run", "dev", "--ref", "topic", "--request", "echo work > work"]);
        let change = "
            cd origin
            git branch -D topic
            git reflog expire --expire=all --all
            git gc -q --prune=now
            git commit -q --allow-empty -m newer";
        rig.sh(change).exits(0);
        Self { rig, session, transfers, forge }
    }

    fn set(&self, transfers: Transfers) {
        *self.transfers.lock().unwrap() = transfers;
    }

    #[track_caller]
    fn can_be_resumed(&self) {
        let resume = ["resume", &self.session.id, "--request", "cat README work"];
        assert_eq!(self.rig.cli(&resume).text(), "topic\nwork");
    }
}

#[test]
fn a_fetch_that_fails_loses_no_starting_commit() {
    let orphan = Orphan::new();
    orphan.set(Transfers::Fail);
    orphan.rig.cli(&["run", "dev"]).exits(6).says("503");

    orphan.set(Transfers::Work);
    orphan.can_be_resumed();
}

#[test]
fn a_fetch_that_is_stopped_loses_no_starting_commit() {
    let orphan = Orphan::new();
    let posts = || orphan.forge.requests().iter().filter(|head| head.starts_with("POST")).count();
    let before = posts();
    orphan.set(Transfers::Hang);

    let stopped = orphan.rig.detach("dev", "true");
    until("the fetch to begin", || posts() > before);
    orphan.rig.session(&["stop", &stopped]).ended("cancelled");
    // A moment later, the killed git would have held this.
    orphan.rig.sh("cd state/cache/dev-*/mirror; touch refs/heads/main.lock").exits(0);

    orphan.set(Transfers::Work);
    orphan.can_be_resumed();
}

#[test]
fn a_checkout_that_fails_loses_no_starting_commit() {
    let orphan = Orphan::new();
    let setup = "
        cd origin
        name=$(printf '%0300d' 0)
        tree=$(printf '100644 blob %s\\t%s\\n' $(git rev-parse HEAD:README) $name | git mktree)
        git branch unfit $(git commit-tree -m unfit $tree)";
    orphan.rig.sh(setup).exits(0);
    orphan.rig.cli(&["run", "dev", "--ref", "unfit"]).exits(6).says("too long");

    orphan.can_be_resumed();
}

#[test]
fn a_mirror_that_is_cloned_anew_loses_no_starting_commit() {
    let orphan = Orphan::new();
    orphan.rig.sh("cd state/cache/dev-*/mirror; printf '%040d\\n' 1 > refs/heads/main").exits(0);

    orphan.can_be_resumed();
}

#[test]
fn no_starting_commit_is_swept_while_a_session_cannot_be_read() {
    let mut orphan = Orphan::new();
    orphan.rig.run("true");
    let rig = &mut orphan.rig;
    let ledger = rusqlite::Connection::open(rig.dir.join("state/ledger.sqlite")).unwrap();
    let set_trigger = |trigger: &str| {
        let sql =
            "UPDATE sessions SET entry = json_set(entry, '$.summary.trigger', ?) WHERE id = ?";
        ledger.execute(sql, [trigger, &orphan.session.id]).unwrap();
    };

    rig.end(Signal::SIGTERM);
    set_trigger("unheard of");
    rig.sh("cd state/cache; rm -f */mirror/agentd-swept; touch -d '1 year ago' */mirror/HEAD")
        .exits(0);
    rig.start();
    until("the sweep to be refused", || rig.log().contains("which commits its work needs"));

    set_trigger("manual");
    orphan.can_be_resumed();
}

#[test]
fn a_starting_commit_is_kept_as_long_as_its_record_and_no_longer() {
    let mut orphan = Orphan::new();
    let start = orphan.session.json["commit"].as_str().unwrap().to_owned();
    let grow_old_and_restart = |rig: &mut Rig, paths: &str| {
        rig.end(Signal::SIGTERM);
        rig.sh(&format!(
            "cd state/cache; rm -f */mirror/agentd-swept; touch -d '1 year ago' {paths}"
        ))
        .exits(0);
        rig.start();
    };

    // So many old packs that git's own gc would prune them at the next fetch.
    let setup = "
        cd state/cache/dev-*/mirror
        for n in $(seq 51); do
            echo $n | git hash-object -w --stdin | git pack-objects -q objects/pack/pack
        done
        git prune-packed
        touch -d '1 year ago' objects/pack/*";
    orphan.rig.sh(setup).exits(0);
    orphan.rig.run("true");
    orphan.rig.cli(&["run", "idle"]).exits(0);

    grow_old_and_restart(&mut orphan.rig, "* */mirror/HEAD");
    let has = |rig: &Rig, id: &str| {
        rig.sh(&format!("git -C state/cache/dev-*/mirror cat-file -e {id}")).code == 0
    };
    until("the trim", || {
        orphan.rig.sh("ls -d state/cache/idle-*").code != 0
            && !has(&orphan.rig, "$(echo 1 | git hash-object --stdin)")
    });
    orphan.can_be_resumed();

    orphan.rig.sh("git clone -q --no-local origin mine").exits(0);
    let mut apply = orphan.rig.command(&["apply", &orphan.session.id]);
    Output::of(apply.current_dir(orphan.rig.dir.join("mine"))).exits(0);

    orphan.rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    grow_old_and_restart(&mut orphan.rig, "*/mirror/HEAD");
    until("the commit to go", || !has(&orphan.rig, &start));
    orphan.rig.run("true");
}
