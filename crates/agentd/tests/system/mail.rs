//! Mail answers tasks and starts them, through a real Dovecot.

use std::fs;
use std::time::Duration;

use agentd_testkit::{
    Authority, Dovecot, Image, Output, Rig, SentMail, Signal, Smtp, eventually, until,
};
use serde_json::Value;

const ME: &str = "me@agentd.test";
const VOUCHED: &str =
    "Authentication-Results: mx.agentd.test;\n dmarc=pass header.from=agentd.test";
const TAKES_MAIL: &str = "mail = { from = [\"me@agentd.test\"] }";

fn inbox(imap: &str) -> String {
    format!(
        r#"[inbox]
        imap = "{imap}"
        user = "{}"
        password_source = "IMAP_PASSWORD"
        authserv_id = "mx.agentd.test"
        poll = "1s"
        "#,
        Dovecot::USER
    )
}

fn rig_and_dovecot() -> (Rig, Dovecot) {
    let authority = Authority::default();
    let mut rig = Rig::default();
    rig.trust(&authority).env.insert("IMAP_PASSWORD", Dovecot::PASSWORD.into());
    (rig, Dovecot::new(&authority))
}

/// `top` is the first lines of its header.
fn new_mail(top: &str, title: &str) -> String {
    format!(
        "{top}\nFrom: Me <{ME}>\nSubject: [dev] {title}\nMessage-ID: <{title}@agentd.test>\n\n\
         echo {title}\n-- \nexit 1\n"
    )
}

fn reply(notice: &SentMail, from: &str, text: &str) -> String {
    format!(
        "From: {from}\nSubject: Re: {}\nIn-Reply-To: {}\nMessage-ID: <{text}@agentd.test>\n\n\
         {text}\n\nOn Mon, Jan 4, 2027 at 9:00 AM <\nbot@agentd.test> wrote:\n> The notice\n",
        notice.header("Subject"),
        notice.header("Message-ID"),
    )
}

#[track_caller]
fn logged(rig: &Rig, text: &str, times: usize) {
    until(&format!("{text} in the log"), || rig.log().matches(text).count() >= times);
}

fn tasks(rig: &Rig) -> Vec<Value> {
    rig.cli(&["tasks", "--all", "--json"]).json().as_array().unwrap().clone()
}

/// Waits for the task with this title, and returns its id.
#[track_caller]
fn started(rig: &Rig, title: &str) -> String {
    let task = eventually(title, || tasks(rig).into_iter().find(|task| task["title"] == title));
    task["task_id"].as_str().unwrap().to_owned()
}

#[test]
fn a_reply_answers_its_own_question_and_only_from_whom_we_asked() {
    let (mut rig, mut dovecot) = rig_and_dovecot();
    let smtp = Smtp::default();
    dovecot.start();
    rig.profiles = inbox(&format!("imaps://127.0.0.1:{}", dovecot.tls_port));
    rig.profiles += &format!(
        "[[notify]]\nemail = {{ to = '{ME}', smtp = 'smtp://127.0.0.1:{}' }}\n\
         on = ['question', 'success']\n",
        smtp.port
    );
    rig.profile("dev", Image::Busybox, "").start();

    let script = r#"
        if [ -n "$AGENTD_WAKE" ]; then echo "$AGENTD_WAKE_CAUSE: $(cat $AGENTD_WAKE)"; exit; fi
        echo "1: $(agentd ask Proceed?)"
        echo "2: $(agentd ask Proceed?)"
        echo "inbox: $(agentd inbox)"
        agentd park --ask Colour?"#;
    let run = ["run", "dev", "--detach", "--title", "Paint the shed", "--request", script];
    let id = rig.cli(&run).text();
    let first = smtp.mail_with("Proceed?");
    assert!(first.header("Subject").ends_with("Paint the shed"), "{first:?}");
    assert_eq!(first.header("Reply-To"), Dovecot::USER);
    assert!(first.0.contains("Reply to this mail to answer"), "{first:?}");

    let guessed = format!("<{id}@agentd.invalid>");
    dovecot.deliver(&first.0);
    dovecot.deliver(&reply(&first, "you@agentd.test", "stranger"));
    dovecot.deliver(&reply(&first, ME, "guess").replace(first.header("Message-ID"), &guessed));
    dovecot.deliver(&format!("Auto-Submitted: auto-replied\n{}", reply(&first, ME, "away")));
    dovecot.deliver(&reply(&first, ME, "yes"));
    logged(&rig, "inbox.replied", 1);
    assert_eq!(rig.log().matches("inbox.ignored").count(), 4);

    // The same words are another question, and a second reply to the first does not answer it.
    let second = eventually("the second question", || {
        smtp.mails().into_iter().find(|it| it.header("Message-ID") != first.header("Message-ID"))
    });
    dovecot.deliver(&reply(&first, ME, "late"));
    dovecot.deliver(&reply(&second, "ME@agentd.test", "again"));
    let third = smtp.mail_with("Colour?");
    let asker = rig.session(&["show", &id]);
    assert_eq!(asker.output(), "1: yes\n2: again\ninbox: late\n");

    // Without its cursor the daemon reads every reply again, as it would the last after a kill.
    rig.end(Signal::SIGKILL);
    rig.sh("rm state/inbox.json state/ledger.sqlite*").exits(0);
    dovecot.deliver_read(&reply(&third, ME, "green"), Duration::ZERO);
    rig.start();
    let done = smtp.mail_with("success");
    assert_eq!(rig.wait(&id).ended("success").output(), "answer: green\n");
    assert_eq!(rig.sessions().len(), 2);

    for name in ["Subject", "References"] {
        assert_eq!(done.header(name), first.header(name));
    }
    dovecot.deliver(&reply(&done, ME, "more"));
    until("the ended task to wake", || rig.sessions().len() == 3);
    assert_eq!(rig.wait(&id).ended("success").output(), "message: more\n");
}

#[test]
fn only_mail_that_is_vouched_for_starts_a_task_and_a_pause_holds_it() {
    let (mut rig, mut dovecot) = rig_and_dovecot();
    dovecot.start();
    dovecot.deliver_read(&new_mail(VOUCHED, "old"), Duration::from_secs(3600));
    rig.profiles = inbox(&format!("imap://127.0.0.1:{}", dovecot.port));
    rig.profile("dev", Image::Busybox, TAKES_MAIL).start();
    logged(&rig, "before the inbox's first use", 1);

    let failed = "Authentication-Results: mx.agentd.test; dmarc=fail header.from=agentd.test";
    dovecot.deliver(&new_mail(&format!("{failed}\n{VOUCHED}"), "forged"));
    dovecot.deliver(&new_mail(&VOUCHED.replace("mx.", "other."), "relayed"));
    dovecot.deliver(&new_mail(VOUCHED, "unlisted").replace(ME, "you@agentd.test"));
    dovecot.deliver(&(new_mail(VOUCHED, "huge") + &format!("{:1023}\n", "a").repeat(33 << 10)));
    dovecot.deliver(&format!(
        "{VOUCHED}\nFrom: {ME}\nSubject: =?utf-8?q?[Dev]_Gr=C3=BC=C3=9Fe?=\n\
         Content-Type: multipart/mixed; boundary=a\n\n\
         --a\nContent-Type: text/html\n\n<div>cd /agentd/input</div><div>cat a.txt</div>\n\
         --a\nContent-Disposition: attachment; filename=a.txt\n\nattached\n--a--\n"
    ));
    let session = rig.wait(&started(&rig, "Grüße")).ended("success");
    assert_eq!(session.json["trigger"], "mail");
    assert_eq!(session.output(), "attached");

    rig.cli(&["pause", "dev"]).exits(0);
    dovecot.deliver(&new_mail(VOUCHED, "held"));
    let skipped = || rig.cli(&["ps", "--skipped"]);
    until("the mail to be held", || skipped().stdout.contains("the profile is paused"));
    let skipped = skipped().says("DMARC failed").says("other.agentd.test").says("larger than");
    assert!(!skipped.stdout.contains("unlisted"));
    assert!(rig.log().contains("not in mail.from of profile dev"));

    rig.end(Signal::SIGKILL);
    rig.start();
    logged(&rig, "inbox.connected", 2);
    assert_eq!(tasks(&rig).len(), 1);
    rig.cli(&["unpause"]).exits(0);
    assert_eq!(rig.wait(&started(&rig, "held")).ended("success").output(), "held\n");

    assert_eq!(tasks(&rig).len(), 2);
    let names = dovecot.file_names();
    assert_eq!(names.len(), 7);
    assert_eq!(names.iter().filter(|name| name.ends_with('S')).count(), 1, "{names:?}");
}

#[test]
fn each_mail_acts_once_through_a_reload_an_outage_and_new_numbers() {
    let (mut rig, mut dovecot) = rig_and_dovecot();
    dovecot.settings = "imap_capability = IMAP4rev1".into();
    dovecot.start();
    rig.profile("dev", Image::Busybox, "").start();

    rig.profiles = inbox(&format!("imap://127.0.0.1:{}", dovecot.port));
    rig.profile("dev", Image::Busybox, TAKES_MAIL).write_config();
    rig.cli(&["reload"]).exits(0);
    logged(&rig, "inbox.connected", 1);
    dovecot.deliver(&new_mail(VOUCHED, "first"));
    dovecot.deliver(&new_mail(&format!("Received: again\n{VOUCHED}"), "first"));
    logged(&rig, "inbox.started", 2);
    rig.wait(&started(&rig, "first")).ended("success");
    assert_eq!(tasks(&rig).len(), 1);

    // With its record gone, only the cursor knows that the first mail has acted.
    rig.cli(&["audit", "prune", "--older-than", "0s", "--yes"]).exits(0);
    assert_eq!(tasks(&rig).len(), 0);
    let numbering = || {
        let cursor = fs::read(rig.dir.join("state/inbox.json")).unwrap();
        serde_json::from_slice::<Value>(&cursor).unwrap()["uid_validity"].take()
    };
    let before = numbering();
    dovecot.stop();
    logged(&rig, "inbox.failed", 1);

    dovecot.renumber();
    dovecot.deliver(&new_mail(&format!("{VOUCHED}\nDate: 1 Jan 2020 10:00 +0000"), "restored"));
    dovecot.deliver_read(&new_mail(VOUCHED, "second"), Duration::ZERO);
    dovecot.start();
    rig.wait(&started(&rig, "second")).ended("success");
    until("the new numbers to be stored", || numbering() != before);
    assert_eq!(tasks(&rig).len(), 1);
}

#[test]
fn doctor_logs_in_and_no_error_shows_the_password() {
    let (mut rig, mut dovecot) = rig_and_dovecot();
    dovecot.start();
    rig.profiles = inbox(&format!("imaps://127.0.0.1:{}", dovecot.tls_port));
    rig.write_config();
    rig.cli(&["check"]).exits(0).says("the inbox will not be read: the variable IMAP_PASSWORD");

    let doctor = |name: &str, value: &str| {
        Output::of(rig.command(&["doctor"]).envs(&rig.env).env(name, value))
    };
    doctor("IMAP_PASSWORD", Dovecot::PASSWORD).says("can log in at 127.0.0.1, which announces");
    let refused = doctor("IMAP_PASSWORD", "hunter2").exits(1).says("was refused");
    assert!(!format!("{refused:?}").contains("hunter2"));

    fs::write(rig.dir.join("other.pem"), Authority::default().pem()).unwrap();
    doctor("SSL_CERT_FILE", "other.pem").exits(1).says("TLS failed");
}
