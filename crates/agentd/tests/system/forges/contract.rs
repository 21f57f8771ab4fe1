//! What the `Forge` trait promises, on every forge.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use agentd_core::forge::{CheckState, Issue, Kind, Location, Place, PullState, Subject, Verdict};
use agentd_core::secret::Secret;
use agentd_forge::{Error, Forge, NewPull, Result};
use agentd_testkit::forges::{BOT, Fault, MAINTAINER, READER, Review, STRANGER, TestForge};
use agentd_testkit::until;
use chrono::{SubsecRound, Utc};
use tokio::runtime::Runtime;

on_every_forge!(
    the_repository_says_what_the_token_lacks,
    an_issue_tells_who_labelled_it_and_who_edited_it_since,
    open_blockers_are_named_and_a_deleted_issue_is_gone,
    a_branch_has_one_pull_request,
    comments_and_submitted_reviews_come_in_order,
    only_the_latest_run_of_a_check_counts,
    every_deed_shows_as_a_change_and_a_quiet_look_is_cheap,
    lists_are_whole,
    a_failure_is_never_taken_for_an_answer,
);

pub const BRANCH: &str = "agentd/dev/a+1";
pub const PULL: NewPull =
    NewPull { branch: BRANCH, base: "main", title: "Mend", description: "Why", is_draft: false };

pub fn attempt<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(call)
}

#[track_caller]
pub fn ask<T>(call: impl Future<Output = Result<T>>) -> T {
    attempt(call).unwrap()
}

pub fn connect(kind: Kind, repo: &str, token: &str) -> Arc<dyn Forge> {
    let location = Location::new(&repo.to_owned().try_into().unwrap(), kind, None).unwrap();
    agentd_forge::connect(&location, &Secret::new(token.into()).unwrap()).unwrap()
}

pub fn connect_to(site: &TestForge) -> Arc<dyn Forge> {
    connect(site.kind, &site.repo_url(), &site.token())
}

fn start(kind: Kind) -> (TestForge, Arc<dyn Forge>) {
    let site = TestForge::start(kind);
    let forge = connect_to(&site);
    (site, forge)
}

#[track_caller]
pub fn issue(forge: &dyn Forge, number: u64) -> Issue {
    ask(forge.issue(number, "AGENT")).unwrap()
}

fn the_repository_says_what_the_token_lacks(kind: Kind) {
    let (site, forge) = start(kind);

    until("the first push to be noticed", || ask(forge.repository()).default_branch.is_some());
    let repository = ask(forge.repository());
    assert_eq!(repository.default_branch.as_deref(), Some("main"));
    assert_eq!(repository.missing_rights, [""; 0]);
    assert!(ask(forge.has_label("Agent")) && !ask(forge.has_label("agen")));

    let reader = connect(kind, &site.repo_url(), &site.token_of(READER));
    assert!(ask(reader.repository()).missing_rights.concat().contains("may not push"));
    assert!(!site.front.requests().iter().any(|asked| asked.is_write()));

    let elsewhere = site.repo_url().replace(".git", "-not.git");
    for (repo, token) in [(site.repo_url(), "0".repeat(40)), (elsewhere, site.token())] {
        let forge = connect(kind, &repo, &token);
        for error in [attempt(forge.repository()).err(), attempt(forge.issue(1, "agent")).err()] {
            let Some(Error::ShutOut(words)) = error else { panic!("{error:?}") };
            assert!(!words.contains(&token));
        }
    }
}

fn an_issue_tells_who_labelled_it_and_who_edited_it_since(kind: Kind) {
    let (site, forge) = start(kind);
    let number = site.open_issue(STRANGER, "Title", "First");
    site.edit_text(STRANGER, number, "Second");
    let plain = issue(&*forge, number);
    assert_eq!((&*plain.title, &*plain.text, &*plain.author), ("Title", "Second", STRANGER));
    assert!(plain.is_open && plain.labelling.is_none());

    site.next_second();
    site.label(MAINTAINER, number, "agent");
    let labelled = issue(&*forge, number);
    let first = labelled.labelling.unwrap();
    assert_eq!((&*first.by, labelled.edits), (MAINTAINER, vec![]));

    site.next_second();
    site.comment(STRANGER, Subject::Issue(number), "Thanks");
    site.label(STRANGER, number, "bug");
    let commented = issue(&*forge, number);
    assert_eq!((commented.labelling.as_ref(), commented.edits), (Some(&first), vec![]));

    // A comment after the edit must not hide it, also from a daemon that has just started.
    site.edit_text(STRANGER, number, "Third");
    site.comment(STRANGER, Subject::Issue(number), "Nothing to see");
    for forge in [&forge, &connect_to(&site)] {
        let editors: Vec<_> = issue(&**forge, number).edits.into_iter().map(|it| it.by).collect();
        assert_eq!(editors, [(kind != Kind::Gitea).then(|| STRANGER.to_owned())]);
    }

    site.unlabel(MAINTAINER, number, "agent");
    assert_eq!(issue(&*forge, number).labelling, None);
    site.next_second();
    site.label(STRANGER, number, "agent");
    let again = issue(&*forge, number);
    let second = again.labelling.unwrap();
    assert!(second.id != first.id && second.at > first.at && second.by == STRANGER);
    assert_eq!(again.edits, []);

    site.edit_title(STRANGER, number, "Other");
    let editors: Vec<_> = issue(&*forge, number).edits.into_iter().map(|it| it.by).collect();
    assert_eq!(editors, [Some(STRANGER.to_owned())]);
}

fn open_blockers_are_named_and_a_deleted_issue_is_gone(kind: Kind) {
    let (site, forge) = start(kind);
    let [blocked, open, closed] = ["a", "b", "c"].map(|it| site.open_issue(MAINTAINER, it, ""));
    site.block(blocked, open);
    site.block(blocked, closed);
    site.close(MAINTAINER, Subject::Issue(closed));

    assert_eq!(ask(forge.blockers(blocked)), [format!("#{open}")]);
    assert_eq!(ask(forge.blockers(open)), [""; 0]);
    assert!(!issue(&*forge, closed).is_open);

    site.delete_issue(blocked);
    assert_eq!(ask(forge.issue(blocked, "agent")), None);
}

fn a_branch_has_one_pull_request(kind: Kind) {
    let (site, forge) = start(kind);
    let commit = site.clone.push(BRANCH, "file", "one\n");
    assert_eq!(ask(forge.head_of(BRANCH)), Some(commit));
    assert_eq!(ask(forge.head_of("agentd/dev")), None);
    assert_eq!(ask(forge.find_pull(BRANCH, "main")), None);

    let bad_base = attempt(forge.open_pull(&NewPull { base: "nowhere", ..PULL }));
    assert!(matches!(&bad_base, Err(Error::Refused(it)) if it.contains("nowhere")), "{bad_base:?}");

    site.front.spoil(|asked| asked.is_write().then_some(Fault::LostAnswer));
    let lost = attempt(forge.open_pull(&NewPull { is_draft: true, ..PULL }));
    assert!(matches!(lost, Err(Error::Away { .. })), "{lost:?}");
    site.front.mend();

    let first = ask(forge.open_pull(&PULL));
    site.clone.push("other", "other", "two\n");
    assert_eq!(ask(forge.open_pull(&NewPull { base: "other", ..PULL })), first);
    let [seen] = &site.pulls()[..] else { panic!("{:?}", site.pulls()) };
    assert!(seen.is_draft && seen.title.ends_with("Mend") && seen.description == "Why");
    assert_eq!((first.number, &first.url, &*first.base), (seen.number, &seen.url, "main"));
    assert_eq!(ask(forge.issue(first.number, "agent")), None);

    site.close(MAINTAINER, Subject::Pull(first.number));
    let closed = ask(forge.find_pull(BRANCH, "main")).unwrap();
    assert!(closed.state == PullState::Closed && closed.closed_at.is_some());
    assert_eq!(ask(forge.reopen_pull(first.number)), first);

    site.close(MAINTAINER, Subject::Pull(first.number));
    let second = ask(forge.open_pull(&PULL));
    assert_ne!(second.number, first.number);
    site.merge(second.number);
    let merged = ask(forge.pull(second.number)).unwrap();
    assert!(merged.state == PullState::Merged && merged.closed_at.is_some());
    assert_eq!(ask(forge.find_pull(BRANCH, "main")), Some(merged));
    assert!(matches!(attempt(forge.reopen_pull(second.number)), Err(Error::Refused(_))));
    assert_eq!(ask(forge.pull(99)), None);
}

fn comments_and_submitted_reviews_come_in_order(kind: Kind) {
    let (site, forge) = start(kind);
    site.clone.push(BRANCH, "file", "one\ntwo\n");
    let number = site.open_pull(BOT, BRANCH, "Mend");
    let (pull, issue) = (Subject::Pull(number), Subject::Issue(site.open_issue(BOT, "Title", "")));

    for subject in [issue, pull] {
        let id = ask(forge.add_comment(subject, "Working"));
        assert!(ask(forge.edit_comment(subject, &id, "Done")));
        let [only] = &ask(forge.comments(subject))[..] else { panic!("not one comment") };
        assert_eq!((&only.id, &*only.author, &*only.text), (&id, BOT, "Done"));

        site.delete_comment(subject, id.parse().unwrap());
        assert!(!ask(forge.edit_comment(subject, &id, "Again")));
    }

    let lines = &[("file", 2, "Here")];
    let verdict = Some(Verdict::ChangesRequested);
    site.review(MAINTAINER, number, Review { verdict, text: "Not yet", lines });
    site.draft_review(BOT, number, "file", "Unsent");
    site.next_second();
    site.comment(STRANGER, pull, "Last");

    let comments = ask(forge.comments(pull));
    let mut texts: Vec<_> =
        comments.iter().map(|it| &*it.text).filter(|it| !it.is_empty()).collect();
    assert_eq!(texts.pop(), Some("Last"));
    texts.sort();
    assert_eq!(texts, ["Here", "Not yet"]);

    let verdicts = comments.iter().filter_map(|it| Some((&*it.author, it.verdict?)));
    assert_eq!(Vec::from_iter(verdicts), [(MAINTAINER, Verdict::ChangesRequested)]);
    let places = comments.iter().filter_map(|it| it.place.clone());
    assert_eq!(Vec::from_iter(places), [Place { path: "file".into(), line: Some(2) }]);
}

fn only_the_latest_run_of_a_check_counts(kind: Kind) {
    let (site, forge) = start(kind);
    let commit = site.clone.push(BRANCH, "file", "one\n");
    let checks = || {
        let mut checks = ask(forge.checks(&commit));
        checks.sort_by_key(|check| check.name.clone());
        <[_; 2]>::try_from(checks).unwrap()
    };
    assert_eq!(ask(forge.checks(&commit)), []);

    let log = "é\n".repeat(50_000) + "It broke";
    site.set_check(&commit, "build", CheckState::Failed, &log);
    site.set_status(&commit, "outside", CheckState::Pending, "Queued");
    let [failed, outside] = checks();
    assert_eq!((failed.state, outside.state), (CheckState::Failed, CheckState::Pending));
    assert_eq!(outside.description, "Queued");

    if kind != Kind::Gitea {
        let end = ask(forge.log_end(failed.job.unwrap())).unwrap();
        assert!((65_000..=65_536).contains(&end.len()) && end.trim_end().ends_with("It broke"));
    }
    assert_eq!(ask(forge.log_end(999_999)), None);

    site.set_check(&commit, "build", CheckState::Passed, "");
    let [passed, _] = checks();
    assert!(passed.state == CheckState::Passed && passed.id != failed.id);
}

fn every_deed_shows_as_a_change_and_a_quiet_look_is_cheap(kind: Kind) {
    let (site, scripted) = match kind {
        Kind::Gitea => (TestForge::start(kind), None),
        _ => {
            let (site, scripted) = TestForge::scripted(kind);
            (site, Some(scripted))
        }
    };
    let forge = connect_to(&site);
    let cursor_past_everything = || match &scripted {
        Some(scripted) => {
            scripted.move_clock(100);
            ask(forge.labelled(None)).cursor
        }
        None => {
            site.next_second();
            Utc::now().trunc_subsecs(0).into()
        }
    };
    let shows = |subject: Subject, is_open: bool, deed: &dyn Fn()| {
        let cursor = cursor_past_everything();
        deed();
        until("the change", || {
            let changed = ask(forge.changes(cursor)).changed;
            changed.iter().any(|it| it.subject == subject && it.is_open == is_open)
        });
    };

    let number = site.open_issue(STRANGER, "Title", "");
    let commit = site.clone.push(BRANCH, "file", "one\n");
    let cursor = cursor_past_everything();
    let before = site.front.requests().len();
    let quiet = ask(forge.changes(cursor));
    assert_eq!((quiet.changed, quiet.cursor), (vec![], cursor));
    ask(forge.head_of(BRANCH));
    ask(forge.checks(&commit));
    assert_eq!(site.front.requests().len() - before, if kind == Kind::Gitea { 3 } else { 4 });

    let issue = Subject::Issue(number);
    shows(issue, true, &|| site.label(MAINTAINER, number, "agent"));

    // GitLab does not count a comment as a change this soon after another.
    let seen = ask(forge.changes(cursor));
    assert_eq!(seen.changed[0].labels, ["agent"]);
    scripted.iter().for_each(|scripted| scripted.move_clock(50));
    let cursor = ask(forge.changes(seen.cursor)).cursor;
    site.comment(MAINTAINER, issue, "Soon after");
    assert_eq!(ask(forge.changes(cursor)).changed, seen.changed);

    shows(issue, true, &|| site.comment(MAINTAINER, issue, "Hello"));
    shows(issue, true, &|| site.unlabel(MAINTAINER, number, "agent"));
    shows(issue, false, &|| site.close(MAINTAINER, issue));

    let number = site.open_pull(BOT, BRANCH, "Mend");
    let pull = Subject::Pull(number);
    let approval = Review { verdict: Some(Verdict::Approved), ..Review::default() };
    shows(pull, true, &|| site.review(MAINTAINER, number, approval));
    shows(pull, true, &|| drop(site.clone.push(BRANCH, "file", "two\n")));
    shows(pull, false, &|| site.merge(number));
}

fn lists_are_whole(kind: Kind) {
    // Gitea's pages have 50 items.
    let (site, count) = match kind {
        Kind::Gitea => (TestForge::start(kind), 52),
        _ => {
            let (site, scripted) = TestForge::scripted(kind);
            scripted.shorten_pages(3);
            (site, 7)
        }
    };
    let forge = connect_to(&site);
    let cursor = ask(forge.labelled(None)).cursor;
    let commit = site.clone.head("main");

    let first = site.open_issue(STRANGER, "Unlabelled", "");
    for index in 0..count {
        site.label(MAINTAINER, site.open_issue(STRANGER, "Title", ""), "agent");
        site.comment(STRANGER, Subject::Issue(first), "Hello");
        site.set_status(&commit, &format!("check {index}"), CheckState::Passed, "");
    }

    assert_eq!(ask(forge.labelled(Some("Agent"))).changed.len(), count);
    assert_eq!(ask(forge.labelled(Some("unknown"))).changed, []);
    assert_eq!(ask(forge.changes(cursor)).changed.len(), count + 1);
    assert_eq!(ask(forge.comments(Subject::Issue(first))).len(), count);
    assert_eq!(ask(forge.checks(&commit)).len(), count);

    site.label(MAINTAINER, first, "agent");
    assert!(issue(&*forge, first).labelling.is_some());
}

fn a_failure_is_never_taken_for_an_answer(kind: Kind) {
    let (site, forge) = start(kind);
    let number = site.open_issue(STRANGER, "Title", "");
    let (cursor, commit) = (ask(forge.labelled(None)).cursor, site.clone.head("main"));
    let errors = || {
        // One with no ETags, since half of a reply without a body is whole.
        let forge = connect_to(&site);
        [
            attempt(forge.repository()).err(),
            attempt(forge.has_label("agent")).err(),
            attempt(forge.labelled(None)).err(),
            attempt(forge.changes(cursor)).err(),
            attempt(forge.issue(number, "agent")).err(),
            attempt(forge.blockers(number)).err(),
            attempt(forge.comments(Subject::Issue(number))).err(),
            attempt(forge.pull(number)).err(),
            attempt(forge.find_pull(BRANCH, "main")).err(),
            attempt(forge.head_of("main")).err(),
            attempt(forge.checks(&commit)).err(),
        ]
    };

    for fault in [Fault::Down, Fault::ServerError, Fault::Html, Fault::WrongJson, Fault::Truncated]
    {
        site.front.spoil_api(fault);
        for error in errors() {
            assert!(matches!(error, Some(Error::Away { .. })), "{fault:?}: {error:?}");
        }
    }

    site.front.spoil_api(Fault::RateLimit { seconds: 7 });
    for error in errors() {
        let Some(Error::Away { retry_after, .. }) = error else { panic!("{error:?}") };
        assert_eq!(retry_after, Some(Duration::from_secs(7)));
    }

    for status in [401, 404] {
        site.front.spoil_api(Fault::Status(status));
        for error in errors() {
            assert!(matches!(error, Some(Error::ShutOut(_))), "{status}: {error:?}");
        }
    }
}
