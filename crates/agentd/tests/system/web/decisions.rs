//! What waits for a person, in Chromium.

use agentd_testkit::{Browser, ENTER, Image, until};
use serde_json::json;

use super::Site;

#[track_caller]
fn push_status(site: &Site, id: &str) -> String {
    site.rig.session(&["show", id]).json["publication"]["status"].as_str().unwrap().into()
}

/// The button in the row of a session.
fn button_of(id: &str, label: &str) -> String {
    format!("//li[.//a='{}']//button[.='{label}']", &id[..8])
}

#[track_caller]
fn row_says(browser: &Browser, number: usize, text: &str) {
    let row = format!("document.querySelectorAll('main .list > li')[{number}]?.innerText ?? ''");
    until(text, || browser.evaluate(&row).as_str().unwrap().contains(text));
}

#[test]
fn a_decided_row_keeps_its_place_so_a_second_click_decides_nothing() {
    let site = Site::with(Image::Busybox, "publish = \"approve\"");
    let [first, second, third] =
        ["a", "b", "c"].map(|name| site.rig.run(&format!("touch {name}")).id);
    let browser = site.logged_in();
    let last_place = browser.position_of(&button_of(&third, "Approve"));

    let position = browser.position_of(&button_of(&first, "Approve"));
    browser.click_at(position, 1);
    row_says(&browser, 0, "pushed");
    browser.click_at(position, 1);

    let position = browser.position_of(&button_of(&second, "Deny"));
    browser.click_at(position, 1);
    row_says(&browser, 1, "denied");
    browser.click_at(position, 1);

    assert_eq!(browser.position_of(&button_of(&third, "Approve")), last_place);
    assert_eq!(push_status(&site, &first), "published");
    assert_eq!(push_status(&site, &second), "denied");
    assert_eq!(push_status(&site, &third), "waiting");
}

#[test]
fn a_double_click_on_pause_pauses_and_moves_no_button() {
    let site = Site::with(Image::Busybox, "schedule = \"0 0 29 2 *\"");
    let browser = site.logged_in();

    for (label, next_label) in [("Pause", "Unpause"), ("Pause all", "Unpause all")] {
        let position = browser.position_of(&format!("//button[.='{label}']"));
        browser.click_at(position, 1);
        let next_position = browser.position_of(&format!("//button[.='{next_label}']"));
        browser.click_at(position, 2);
        assert_eq!(next_position.y, position.y, "{label}");
    }

    // A later action is answered after any that a second click has sent.
    browser.click("New run").sees("Work unit");
    assert_eq!(site.call("GET /v1/pause", "").json(), json!({ "all": true, "profiles": ["dev"] }));
    assert!(!site.rig.log().contains("unpause"));
}

#[test]
fn a_rejected_push_waits_with_its_error_until_it_is_made_or_given_up() {
    let site = Site::with(Image::Busybox, "publish = \"approve\"");
    let hook = "origin/.git/hooks/pre-receive";
    let refuse =
        format!("printf '#!/bin/sh\\necho Frozen today; exit 1' > {hook}; chmod +x {hook}");
    site.rig.sh(&refuse).exits(0);
    let wanted = site.rig.run("touch a").id;
    let browser = site.logged_in();

    browser.click("Approve").sees("could not push");
    row_says(&browser, 0, "pre-receive hook declined");
    browser.click("History").sees("push failed");

    let unwanted = site.rig.run("touch b").id;
    browser.click("Overview").click("Approve");
    row_says(&browser, 1, "could not push");
    browser.click_at(browser.position_of(&button_of(&unwanted, "Give up")), 1);
    row_says(&browser, 1, "given up");
    assert_eq!(push_status(&site, &unwanted), "denied");

    site.rig.sh(&format!("rm {hook}")).exits(0);
    browser.click("Push again");
    row_says(&browser, 0, "pushed");
    assert_eq!(push_status(&site, &wanted), "published");
    site.call(&format!("DELETE /v1/sessions/{wanted}/publish"), "").is(400);
}

#[test]
fn a_draft_stays_with_its_question_even_if_the_next_has_the_same_words() {
    let site = Site::with(Image::Busybox, "");
    let id = site.rig.detach("dev", "agentd ask 'Go on?'; agentd ask 'Go on?'");
    let browser = site.logged_in();
    browser.type_into("//input[@required]", "a draft");

    site.rig.cli(&["say", &id, "first"]).exits(0);
    row_says(&browser, 0, "You wrote: a draft");
    row_says(&browser, 1, "Go on?");
    browser.press(ENTER);
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('input')].map(it => it.value)"),
        json!([""])
    );

    browser.type_into("//input[@required]", &format!("second{ENTER}"));
    row_says(&browser, 1, "answered");
    assert_eq!(site.rig.wait(&id).ended("success").output(), "first\nsecond\n");
}

#[test]
fn a_text_that_is_meant_for_something_else_answers_no_question() {
    let site = Site::with(Image::Busybox, "");
    let id = site.rig.detach("dev", "agentd ask Again; agentd ask Again; agentd inbox");
    let say = |body: serde_json::Value| site.call("POST /v1/sessions/last/say", &body.to_string());
    let waiting = || site.call("GET /v1/sessions/last", "").json()["question_ids"][0].clone();

    until("the first question", || waiting().is_string());
    let first = waiting();
    assert_eq!(
        say(json!({ "text": "a note", "to_inbox": true })).is(200).json(),
        json!({ "answers": null, "woke": null })
    );
    say(json!({ "text": "one", "question_id": first })).is(200);

    until("the second question", || waiting().is_string());
    say(json!({ "text": "one", "question_id": first })).is(400);
    say(json!({ "text": "two", "question_id": waiting() })).is(200);
    assert_eq!(site.rig.wait(&id).ended("success").output(), "one\ntwo\na note\n");
}

#[test]
fn a_parked_task_is_answered_from_the_overview_and_leads_to_its_successor() {
    let site = Site::with(Image::Busybox, "");
    let script = r#"cat "${AGENTD_WAKE:-/absent}" || agentd park --ask 'Which colour?'"#;
    let parked = site.rig.session(&["run", "dev", "--session", "--request", script]);
    let browser = site.logged_in();

    row_says(&browser, 0, "Which colour?");
    browser.type_into("//input[@required]", &format!("blue{ENTER}"));
    row_says(&browser, 0, "answered");
    let woken = site.rig.wait(&parked.id).ended("success");
    assert_eq!(woken.output().trim(), "blue");

    browser.open(&format!("{}#/sessions/{}", site.url, parked.id));
    browser.sees("The task goes on as session").click(&woken.id[..8]).sees("answer: blue");
    assert_eq!(browser.complaints(), [""; 0]);
}
