//! The dashboard in Chromium.

use agentd_testkit::{Browser, ENTER, Image, Rig, Server, Signal, TAB, Turn, model, until};
use serde_json::json;

use super::Site;

const MARKUP: &str = "<img src=x onerror=alert(1)><b id=injected>";

/// No markup took effect, no rule of the content security policy was hit, and a phone needs no
/// scrolling sideways.
#[track_caller]
fn assert_sound(browser: &Browser) {
    assert_eq!(browser.evaluate("document.querySelectorAll('#injected, main img').length"), 0);
    assert_eq!(browser.complaints(), [""; 0]);
    browser.emulate(360, "dark");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(
        browser.evaluate("getComputedStyle(document.body).backgroundColor"),
        "rgb(15, 18, 23)"
    );
    browser.emulate(1280, "light");
}

#[test]
fn logging_in_and_out_and_the_empty_and_error_states() {
    let mut site = Site::with(Image::Busybox, "");
    let browser = Browser::at(&site.url);
    browser.type_into("//input", &format!("wrong{ENTER}")).sees("That token is wrong");
    browser.open(&site.rig.cli(&["web"]).text());
    browser
        .sees("Nothing is running or queued.")
        .sees("No profile has a schedule")
        .sees("No model call");

    assert_eq!(browser.evaluate("location.href + document.cookie"), site.url.clone() + "#/");

    browser.click("History").sees("No session has run yet.");
    browser.open(&format!("{}#/sessions/abc", site.url));
    browser.sees("There is no such session.").click("Overview");

    site.rig.end(Signal::SIGTERM);
    browser.sees("The daemon does not answer.");
    site.rig.start();
    until("the banner to go", || !browser.text().contains("does not answer"));

    browser.click("Log out").sees("Link or token");
    browser.type_into("//input", &format!("{}{ENTER}", site.token)).sees("Spent today");

    site.rig.cli(&["web", "--new-token"]).exits(0);
    browser.sees("Link or token");
}

#[test]
fn another_port_of_the_host_gets_no_credential_and_downloads_work_without_one() {
    let site = Site::with(Image::Busybox, "");
    let session = site.rig.run("seq 100000; echo new > file");
    let browser = site.logged_in();

    let neighbour = Server::start(axum::Router::new().fallback(async || "A neighbour"), None);
    browser.open(&format!("http://127.0.0.1:{}/v1/sessions", neighbour.port));
    browser.sees("A neighbour");
    let heard = neighbour.requests().concat();
    assert!(!heard.contains("cookie"), "{heard}");
    assert!(!heard.contains("authorization"), "{heard}");
    assert_eq!(browser.evaluate("localStorage.length + sessionStorage.length"), 0);

    let downloads = site.rig.dir.join("downloads");
    let has_saved = |extension: &str, content: String| {
        let path = downloads.join(format!("{}.{extension}", session.id));
        until("the download", || std::fs::read_to_string(&path).is_ok_and(|it| it == content));
    };
    browser.open(&format!("{}#/sessions/{}", site.url, session.id));
    browser.save_downloads_in(&downloads);
    browser.sees("99999\n").click("Download all of it");
    has_saved("log", session.output());
    browser.click("Diff").click("download the patch");
    has_saved("patch", session.read("agentd/changes.patch"));
}

#[test]
fn a_run_is_started_answered_followed_across_a_kill_stopped_and_resumed() {
    let mut site = Site::with(Image::Busybox, "");
    let browser = site.logged_in();
    let script = [
        &format!("m='{MARKUP}'"),
        r#"echo "$m" | tee "$m""#,
        r#"printf 'a\r# b\nnot hidden\n' >> "$m""#,
        r#"echo got $(agentd ask "$m?")"#,
        "until [ -e .runa/go ]; do sleep 0.02; done",
        "seq 3 | xargs",
        "sleep 600",
    ]
    .join("; ");

    // By keyboard alone: past the brand, two pages and Log out; then past the profile.
    browser.press(&TAB.repeat(5)).press(ENTER).sees("Work unit");
    browser
        .press(TAB)
        .press(&script)
        .press(&TAB.repeat(4))
        .press(ENTER)
        .sees(&format!("{MARKUP}?"));
    browser.click("Overview").sees("asks:").type_into("//input[@required]", "half");

    assert_sound(&browser);

    // What was typed outlasts an update of the list.
    let other = site.rig.detach("dev", "agentd ask Other");
    browser.sees(&other[..8]).sees("Other\n").press(" and whole").press(ENTER).sees("Sent.");
    site.rig.cli(&["stop", &other]).exits(0);

    let session =
        site.rig.session(&["show", site.rig.sessions()[0]["session_id"].as_str().unwrap()]);
    browser.click(&session.id[..8]).sees("got half and whole");
    assert_sound(&browser);

    site.rig.end(Signal::SIGKILL);
    site.rig.release(&session);
    site.rig.start();
    browser.sees("1 2 3\n");

    assert_eq!(
        browser.evaluate("document.querySelector('pre').innerText"),
        format!("{MARKUP}\ngot half and whole\n1 2 3\n")
    );
    browser.complaints();

    browser
        .click("Stop")
        .sees("Stop the session?")
        .click("Stop")
        .sees("cancelled")
        .sees("verifies")
        .sees("Sealing");
    browser.click("Diff").sees(&format!("+{MARKUP}")).sees("+not hidden");
    assert_sound(&browser);
    browser
        .click("Resume")
        .type_into("//textarea", "ls | wc -l | sed s/^/files:/")
        .click("Resume")
        .sees("files:2")
        .sees("verifies");

    site.rig
        .sh(&format!(
            "cd {}; chmod u+w agentd/*; echo > agentd/output.log",
            session.record.display()
        ))
        .exits(0);
    browser.click(&session.id[..8]).sees("does not verify").sees("agentd/output.log was edited");
}

#[test]
fn the_agents_conversation_is_shown_and_its_approvals_are_answered() {
    let target = Server::start(axum::Router::new().fallback(async || "reached"), None);
    let ports = [target.port, agentd_testkit::free_port()];
    let script =
        move |request: &serde_json::Value| match request["messages"].as_array().unwrap().len() {
            length @ (2 | 4) => {
                let fetch = format!(
                    "wget -qO- http://host.containers.internal:{} > fetched-{length}",
                    ports[length / 4]
                );
                Turn { text: MARKUP.into(), ..Turn::bash(&fetch) }
            }
            _ => Turn { text: "All is done.".into(), ..Turn::end("success", "Both were tried.") },
        };
    let mut rig = Rig::default();
    let model = Server::start(model(script), None);
    rig.profiles += "[prices]\nm = { input = 1000, output = 0, cache_read = 0 }\n";
    let profile = format!(
        r#"request = "Fetch"
        schedule = "0 0 29 2 *"
        publish = "approve"
        network = {{ mode = "allowlist", ask = true }}
        [profiles.agent]
        model = "m"
        base_url = "http://localhost:{}""#,
        model.port
    );
    rig.profile("dev", Image::Busybox, &profile);

    let site = Site::of(rig);
    let browser = site.logged_in();
    browser.sees("Feb 29").click("Pause").sees("paused");
    site.rig.cli(&["ps"]).says("Paused: dev");

    browser.click("Unpause").click("New run").click("Run");
    browser.sees(&format!("internal:{}", ports[0])).sees(MARKUP).click("Approve");
    browser.sees(&format!("wants to reach host.containers.internal:{}", ports[1])).click("Deny");
    browser
        .sees("All is done.")
        .sees("1 refused")
        .sees("$0.30")
        .sees("wants to push")
        .click("Approve");
    browser.sees("agentd/dev/");

    assert_sound(&browser);
    assert_eq!(
        site.rig.sh("cd origin; git show $(git branch --list 'agentd/*'):fetched-2").text(),
        "reached"
    );

    browser.click("Overview").sees("$0.30 and 450 tokens");
    assert_eq!(browser.evaluate("document.querySelectorAll('.lane a.good').length"), 1);
    assert_sound(&browser);
}

#[test]
fn the_history_has_filters_and_pages() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "max_sessions = 1").profile("other", Image::Busybox, "");

    let site = Site::of(rig);
    site.rig.session(&["run", "other", "--request", "exit 5"]).ended("work_failed");
    let first = site.rig.paused("dev", "pause");
    for number in 0..55 {
        site.rig.detach("dev", &format!("task {number}."));
    }

    let browser = site.logged_in();
    let shows = |rows: usize| {
        until("the rows", || {
            browser.evaluate("document.querySelectorAll('tbody tr').length") == json!(rows)
        })
    };
    browser.click("History").sees("Older");
    shows(50);

    assert!(browser.text().contains("task 5."));
    assert!(!browser.text().contains("task 4."));

    browser.click("Older →").sees("task 4.").sees(&first.id[..8]);
    shows(7);
    browser.click("work failed").sees("exit 5");
    shows(1);
    assert_sound(&browser);
    browser.click("dev").sees("No session matches.");
}
