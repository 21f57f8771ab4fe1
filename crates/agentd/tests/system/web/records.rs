//! Sealed records that someone has edited.

use agentd_testkit::{Browser, Image, Rig, Server, Session, Turn, model, until};
use serde_json::Value;

use super::Site;

/// A session of the built-in agent, which has every part that a record can have.
fn sealed_session() -> (Site, Session) {
    let script = |request: &Value| match request["messages"].as_array().unwrap().len() {
        2 => Turn::bash("echo honest > file"),
        _ => Turn::say("An honest answer."),
    };
    let model = Server::start(model(script), None);
    let mut rig = Rig::default();
    let agent =
        format!("[profiles.agent]\nmodel = \"m\"\nbase_url = \"http://localhost:{}\"", model.port);
    rig.profile("dev", Image::Busybox, &agent);

    let site = Site::of(rig);
    let session = site.rig.run("Write a file");
    site.rig.sh("cp -a audit sealed").exits(0);
    (site, session)
}

fn edit(site: &Site, session: &Session, script: &str) {
    site.rig.sh(&format!("cd {}; chmod -R u+w .; {script}", session.record.display())).exits(0);
}

#[test]
fn every_route_refuses_a_part_that_is_not_as_it_was_sealed() {
    let (site, session) = sealed_session();
    let all = ["diff", "conversation", "events", "output", "stream", "feed?from=0"];
    let output = ["output", "stream", "feed?from=0"];
    let mend_sums = "
        sed -i s/honest/forged/ agentd/changes.patch
        sed -i /changes.patch/d agentd/SHA256SUMS
        sha256sum agentd/changes.patch >> agentd/SHA256SUMS";

    for (script, refused) in [
        ("true", &[][..]),
        ("sed -i s/honest/forged/ agentd/changes.patch", &["diff"]),
        ("rm agentd/changes.patch", &["diff"]),
        ("ln -s output.log agentd/changes.other.patch", &["diff"]),
        ("sed -i s/honest/forged/ runa/agent-transcript.jsonl", &["conversation"]),
        ("rm -r runa", &["conversation"]),
        ("echo {} >> agentd/events.jsonl", &["events"]),
        ("echo forged >> agentd/output.log", &output),
        ("echo 000000000000001 >> agentd/output.streams", &output),
        (mend_sums, &all),
        ("echo >> agentd/session.json", &all),
    ] {
        edit(&site, &session, script);
        for route in all {
            let reply = site.call(&format!("GET /v1/sessions/last/{route}"), "");
            let expected = if refused.contains(&route) { 409 } else { 200 };
            assert_eq!(reply.status, expected, "{route} after {script}: {}", reply.body);
        }
        site.rig.sh("chmod -R u+w audit; rm -r audit; cp -a sealed audit").exits(0);
    }

    edit(&site, &session, "echo forged >> agentd/output.log");
    site.rig.cli(&["logs", "last"]).exits(2).says("agentd/output.log was edited");
    site.rig.cli(&["wait", "last"]).exits(0);
}

#[test]
fn the_page_hides_an_edit_and_says_so_at_the_top() {
    let (site, session) = sealed_session();
    let browser = site.logged_in();
    let warns_of = |browser: &Browser, file: &str| {
        let first_note = "document.querySelector('main .note:not([hidden])')?.innerText ?? ''";
        let warning = format!("This record does not verify: {file} was edited");
        until(&warning, || browser.evaluate(first_note).as_str().unwrap().contains(&warning));
    };
    browser.click("History").click(&session.id[..8]).sees("An honest answer.").sees("verifies");

    edit(&site, &session, "sed -i s/honest/forged/ agentd/changes.patch");
    browser.click("Diff").sees("Not shown");
    warns_of(&browser, "agentd/changes.patch");
    assert!(!browser.text().contains("forged"));
    assert!(!browser.text().contains("verifies"));

    let restore = "sed -i s/forged/honest/ agentd/changes.patch";
    edit(
        &site,
        &session,
        &format!("{restore}; sed -i s/honest/forged/ runa/agent-transcript.jsonl"),
    );
    browser.click("History").click(&session.id[..8]).sees("Not shown");
    warns_of(&browser, "runa/agent-transcript.jsonl");
    assert!(!browser.text().contains("forged"));

    // An edit after the diff is shown is caught when it is downloaded.
    browser.click("Diff").sees("+honest");
    edit(&site, &session, "sed -i s/forged/honest/ runa/*.jsonl; echo >> agentd/changes.patch");
    browser.click("download the patch");
    warns_of(&browser, "agentd/changes.patch");
}
