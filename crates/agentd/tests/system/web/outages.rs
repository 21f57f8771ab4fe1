//! The dashboard in Chromium, while the daemon or the network fails.

use agentd_testkit::{Browser, Image, Signal, until};

use super::Site;
use super::relay::{Network, Relay};

const BANNER: &str = "The daemon does not answer. Trying again";

#[test]
fn a_connection_that_hangs_raises_the_banner_and_the_page_and_its_stream_recover() {
    let site = Site::with(Image::Busybox, "");
    let session = site.rig.paused("dev", "seq 2 | xargs; pause; seq 3 4 | xargs; sleep 600");
    let relay = Relay::to(&site);
    let browser = Browser::at(&relay.link);
    browser.click(&session.id[..8]).sees("1 2\n");

    relay.set(Network::Hangs);
    site.rig.release(&session);
    until("the second line", || session.output().contains("3 4"));
    browser.sees(BANNER);

    relay.set(Network::Works);
    browser.sees("3 4\n");
    until("the banner to go", || !browser.text().contains(BANNER));
    assert_eq!(browser.evaluate("document.querySelector('pre').innerText"), "1 2\n3 4\n");
}

#[test]
fn logging_out_needs_no_daemon() {
    let mut site = Site::with(Image::Busybox, "");
    let browser = site.logged_in();

    site.rig.end(Signal::SIGTERM);
    browser.click("Log out").sees("Link or token");
    assert_eq!(browser.evaluate("localStorage.length"), 0);

    site.rig.start();
    browser.open("about:blank");
    browser.open(&site.url);
    browser.sees("Link or token");
}

#[test]
fn a_run_or_a_resume_whose_reply_is_lost_starts_once() {
    let site = Site::with(Image::Busybox, "request = 'seq 3 | xargs'");
    let relay = Relay::to(&site);
    let browser = Browser::at(&relay.link);
    let submit_unheard = |verb: &str| {
        relay.set(Network::LosesReplies);
        browser.click(verb);
        until("the dialog to say so", || {
            browser.evaluate("document.querySelector('dialog .note').hidden") == false
        });
        relay.set(Network::Works);
    };

    browser.sees("Spent today").click("New run").sees("Work unit");
    submit_unheard("Run");
    browser.click("Run").sees("verifies");
    assert_eq!(site.rig.sessions().len(), 1);

    browser.click("Resume").sees("A new session starts");
    submit_unheard("Resume");
    browser.click("Cancel").click("Resume").sees("A new session starts");
    browser.click("Resume").sees("Resumes").sees("verifies");
    assert_eq!(site.rig.sessions().len(), 2);

    // The same request after an answer is another run.
    browser.click("New run").click("Run");
    until("a third session", || site.rig.sessions().len() == 3);
}
