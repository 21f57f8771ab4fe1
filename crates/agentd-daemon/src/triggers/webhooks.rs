//! Turns a forge's genuine delivery into a run.

use std::sync::{Arc, Mutex};

use agentd_config::Profile;
use agentd_core::names::{ProfileName, SessionId};
use agentd_core::repo::RepoUrl;
use agentd_core::summary::Trigger;
use agentd_core::text::shorten;
use agentd_core::webhook::{Delivery, Excess, INPUT_NAME, Pace, Webhook};
use agentd_protocol::api::{Input, RunRequest, SkippedFire};

use super::gitea::{self, LabelMemory};
use super::skipped::note_skipped;
use crate::clock::now;
use crate::forges::Forges;
use crate::queue::Intake;
use crate::refusal::Refusal;
use crate::store::ledger::Ledger;
use crate::store::pauses::Pauses;
use crate::store::state_dir::StateDir;

pub struct Webhooks {
    ledger: Ledger,
    pauses: Arc<Pauses>,
    intake: Arc<Intake>,
    forges: Arc<Forges>,
    pace: Mutex<Pace>,
    labels: LabelMemory,
}

pub enum Verdict {
    Started(SessionId),
    /// With the reason.
    Ignored(String),
}

impl Webhooks {
    pub fn new(
        state: &StateDir,
        ledger: Ledger,
        pauses: Arc<Pauses>,
        intake: Arc<Intake>,
        forges: Arc<Forges>,
    ) -> Self {
        let labels = LabelMemory::at(state.root().join("labelled"));
        Self { ledger, pauses, intake, forges, pace: Mutex::default(), labels }
    }

    /// `webhook` and `repo` are the profile's.
    pub async fn deliver(
        &self,
        profile: &Profile,
        webhook: &Webhook,
        repo: &RepoUrl,
        mut delivery: Delivery,
    ) -> Result<Verdict, Refusal> {
        if profile.forge.is_some() {
            self.forges.look_soon(&profile.name);
            return Ok(Verdict::Ignored(
                "it has brought the next look at the forge forward".into(),
            ));
        }
        if webhook.check_repository(&delivery, repo).is_ok() {
            gitea::clarify(&self.labels, profile, webhook, &mut delivery).await?;
        }
        match webhook.judge(&delivery, repo) {
            Ok(work_unit) => self.start(&profile.name, webhook, delivery, work_unit).await,
            Err(reason) => {
                let reason = shorten(&reason, 300).into_owned();
                let profile = &profile.name;
                tracing::info!(event = "webhook.ignored", %profile, reason, "delivery ignored");
                Ok(Verdict::Ignored(reason))
            }
        }
    }

    async fn start(
        &self,
        profile: &ProfileName,
        webhook: &Webhook,
        delivery: Delivery,
        work_unit: Option<String>,
    ) -> Result<Verdict, Refusal> {
        let session_id = delivery.session_id(profile);
        if self.ledger.get(session_id).await?.is_some() {
            return Ok(Verdict::Started(session_id));
        }
        // Not an error, since GitLab turns off a hook that keeps failing.
        if self.pauses.holds(profile) {
            let reason = "the profile is paused";
            self.note_refused(profile, reason).await;
            return Ok(Verdict::Ignored(reason.into()));
        }

        let admitted = self.pace.lock().unwrap().admit((profile, webhook), &delivery, now());
        let submitted = match admitted {
            Ok(()) => {
                let request = request_for(session_id, profile, delivery, work_unit);
                self.intake.submit(request, Trigger::Webhook).await
            }
            Err(echo @ Excess::Echo) => return Ok(Verdict::Ignored(echo.to_string())),
            Err(excess) => Err(Refusal::TooMany(excess.to_string())),
        };
        if let Err(refusal) = &submitted {
            self.note_refused(profile, &refusal.to_string()).await;
        }
        submitted.map(|_| Verdict::Started(session_id))
    }

    /// No forge tries again by itself for long, so the operator must be able to find these.
    async fn note_refused(&self, profile: &ProfileName, cause: &str) {
        let cause = format!("a webhook's delivery was refused: {cause}");
        let fire = SkippedFire { profile: profile.clone(), timestamp: now(), cause };
        note_skipped(&self.ledger, fire).await;
    }
}

fn request_for(
    session_id: SessionId,
    profile: &ProfileName,
    delivery: Delivery,
    work_unit: Option<String>,
) -> RunRequest {
    let name = INPUT_NAME.parse().expect("it is a file's name");
    RunRequest {
        session_id: Some(session_id),
        profile: profile.to_string(),
        inputs: vec![Input { name, content: delivery.json }],
        work_unit,
        ..RunRequest::default()
    }
}
