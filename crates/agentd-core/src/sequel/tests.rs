use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::outage::{Obstacle, Outage};
use crate::outcome::Ending;
use crate::summary::Masking;
use crate::talk::{Conversation, TalkEvent};

fn now() -> Timestamp {
    Timestamp::from(chrono::DateTime::UNIX_EPOCH).plus(Duration::from_secs(60))
}

pub fn first() -> Summary {
    Summary {
        session_id: SessionId::from_u128(1),
        profile: "dev".parse().unwrap(),
        repo_url: serde_json::from_str("\"/origin\"").unwrap(),
        git_ref: None,
        work_unit: None,
        request: Some("\n  Mend it\nand more".into()),
        inputs: Vec::new(),
        trigger: Trigger::Schedule,
        parent: None,
        attempt: 1,
        retry_of: None,
        task: Membership::default(),
        command: Vec::new(),
        agent: None,
        image: "image".parse().unwrap(),
        credentials: Vec::new(),
        timeout_seconds: 1000.0,
        limits: Default::default(),
        network: Default::default(),
        budget: Default::default(),
        publish: Default::default(),
        queued_timestamp: now(),
        start_timestamp: None,
        commit: None,
        branch: None,
        image_digest: None,
        methodology_digest: None,
        result: None,
        seal: None,
    }
}

/// It has run for three seconds.
pub fn ended(
    summary: Summary,
    outcome: Outcome,
    adjust: impl FnOnce(&mut SessionResult),
) -> Summary {
    let mut result = SessionResult {
        end_timestamp: now(),
        ending: Ending::because(outcome, "why"),
        answer: None,
        retried_as: None,
        awaits: None,
        proposal: None,
        verified_by: None,
        verify_output: None,
        seconds_used: Some(3.0),
        output: Default::default(),
        changes: Default::default(),
        activity: Default::default(),
        masking: Masking::Complete,
        left_out: Default::default(),
    };
    adjust(&mut result);
    Summary { image_digest: Some("digest".into()), result: Some(result), ..summary }
}

fn parked(summary: Summary, wait: Wait) -> Summary {
    ended(summary, Outcome::Parked, |result| result.awaits = Some(wait))
}

fn question() -> Wait {
    Wait::Answer { question: "Which?".into() }
}

fn message(text: &str, answers: Option<Uuid>) -> TalkEvent {
    let id = derived_id(text.as_bytes());
    TalkEvent::Message(Message {
        text: text.into(),
        uid: 0,
        answers,
        id,
        from: None,
        to_inbox: text == "aside",
        is_aside: false,
    })
}

fn follow(sealed: &Summary) -> Option<Sequel> {
    after(sealed, 3, &Leftovers::default(), now())
}

#[test]
fn a_session_that_simply_ends_has_no_sequel() {
    for outcome in [Outcome::Success, Outcome::WorkFailed, Outcome::Blocked, Outcome::Cancelled] {
        assert!(follow(&ended(first(), outcome, |_| {})).is_none());
    }
}

#[test]
fn verify_gets_its_attempts_and_no_more() {
    let fail =
        |summary| ended(summary, Outcome::WorkFailed, |it| it.verify_output = Some("red".into()));
    let second = follow(&fail(first())).unwrap().summary;
    assert!(second.task.wake.as_ref().unwrap().text.ends_with("red"));

    let third = follow(&fail(second)).unwrap().summary;
    assert_eq!(third.timeout_seconds, 994.0);
    assert!(follow(&fail(third)).is_none());
}

#[test]
fn a_task_that_keeps_waking_itself_asks_the_operator_whose_answer_starts_it_afresh() {
    let mut summary = first();
    let mut wakes = 0;
    loop {
        let sequel = follow(&parked(summary, Wait::Time { until: now() })).unwrap();
        summary = sequel.summary;
        if sequel.hold.unwrap().question().is_some() {
            break;
        }
        wakes += 1;
    }
    assert_eq!(wakes, MAX_WAKES);

    start_afresh(&mut summary, now());
    assert_eq!((summary.timeout_seconds, allowance_of(&summary).wakes), (1000.0, 0));
}

#[test]
fn an_answer_at_the_moment_of_parking_wakes_the_task_whichever_side_of_it_it_falls() {
    let id = Uuid::from_u128(7);
    let asked = [message("older", None), TalkEvent::Question { id, text: "Which?".into() }];
    let [kept, park] = [TalkEvent::QuestionKept { id }, TalkEvent::Park { awaits: question() }];
    let withdrawn = TalkEvent::QuestionWithdrawn { id };

    for rest in [
        vec![message("That", Some(id)), kept.clone(), park.clone()],
        vec![kept.clone(), park.clone(), message("That", Some(id))],
        vec![withdrawn.clone(), message("That", None), kept.clone(), park.clone()],
        vec![kept, park, withdrawn, message("That", None)],
    ] {
        let leftovers = Conversation::recall(asked.iter().cloned().chain(rest)).leftovers(true);
        let sequel = after(&parked(first(), question()), 1, &leftovers, now()).unwrap();
        let wake = sequel.summary.task.wake.unwrap();

        assert_eq!((sequel.hold, wake.cause, wake.text.as_str()), (None, Cause::Answer, "That"));
        assert_eq!(sequel.summary.timeout_seconds, 1000.0);
        assert_eq!(leftovers.unread.iter().map(|it| &it.text).collect::<Vec<_>>(), ["older"]);
    }
}

#[test]
fn a_message_for_the_inbox_wakes_a_parking_task_and_answers_nothing() {
    let events = [TalkEvent::Park { awaits: question() }, message("aside", None)];
    let leftovers = Conversation::recall(events.into_iter()).leftovers(true);
    let sequel = after(&parked(first(), question()), 1, &leftovers, now()).unwrap();
    assert_eq!(sequel.summary.task.wake.unwrap().cause, Cause::Message);
}

#[test]
fn an_answer_is_passed_on_until_a_session_has_heard_it() {
    let mut woken = first();
    woken.task.wake =
        Some(Wake { message_id: Some(Uuid::nil()), ..Wake::new(Cause::Answer, "That") });
    let obstacle = Obstacle::Remote(woken.repo_url.clone());
    let outage = Wait::Outage(Outage { obstacle, cause: "away".into(), until: None });
    let retried = |result: &mut SessionResult| result.retried_as = Some(Uuid::max());

    for sealed in
        [parked(woken.clone(), outage), ended(woken, Outcome::InfrastructureFailure, retried)]
    {
        for image_digest in [None, sealed.image_digest.clone()] {
            let mut last = Summary { image_digest, ..sealed.clone() };
            for _ in 0..3 {
                let Sequel { summary, hold, .. } = follow(&last).unwrap();
                assert_eq!(
                    (&summary.task.wake, hold),
                    (&Some(Wake::new(Cause::Answer, "That")), None)
                );
                last = Summary { task: summary.task, ..last };
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_task_keeps_its_identity_and_never_gains_time_by_itself(steps in prop::collection::vec(0u8..3, 1..20)) {
        let mut last = first();
        for (number, step) in steps.into_iter().enumerate() {
            let sealed = match step {
                0 => parked(last.clone(), question()),
                1 => parked(last.clone(), Wait::Children { tasks: Vec::new() }),
                _ => ended(last.clone(), Outcome::InfrastructureFailure, |result| {
                    result.retried_as = Some(SessionId::from_u128(100 + number as u128));
                }),
            };
            let next = follow(&sealed).unwrap().summary;

            prop_assert_eq!(&next, &follow(&sealed).unwrap().summary);
            prop_assert_eq!(next.previous(), Some(last.session_id));
            prop_assert_eq!((next.task_id(), next.origin()), (first().session_id, Trigger::Schedule));
            prop_assert_eq!(next.title(), "Mend it");
            prop_assert_eq!(next.timeout_seconds, last.timeout_seconds - 3.0);
            prop_assert!(next.queued_timestamp > last.queued_timestamp);
            last = next;
        }
    }
}

fn with_pull_request(state: PullState) -> Summary {
    let pull_request = Some(crate::forge::PullRequest { number: 8, url: "url".into(), state });
    let task = Membership { pull_branch: Some("first".into()), pull_request, ..Default::default() };
    Summary { task, ..first() }
}

#[test]
fn a_follow_up_without_changes_leaves_its_task_waiting_only_for_an_open_pull_request() {
    let awaits =
        |state, outcome| awaits_review(&with_pull_request(state), outcome, &Default::default());

    assert!(awaits(PullState::Open, Outcome::Success));
    assert!(awaits(PullState::Open, Outcome::NothingReady));
    assert!(!awaits(PullState::Open, Outcome::WorkFailed));
    assert!(!awaits(PullState::Merged, Outcome::Success));
}

#[test]
fn work_after_a_merge_gets_one_new_branch() {
    let woken = next(&with_pull_request(PullState::Merged), SessionId::from_u128(2), now());
    let branch = format!("agentd/dev/{}", woken.session_id);
    assert_eq!(woken.task.pull_branch.as_ref(), Some(&branch));

    let later = follow(&parked(woken, question())).unwrap().summary.task;
    assert_eq!((later.pull_branch, later.pull_request), (Some(branch), None));
}
