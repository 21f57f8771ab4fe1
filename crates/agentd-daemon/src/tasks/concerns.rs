//! Brings a child's question, failure or stall to its parent, or else to the operator.

use std::sync::Arc;

use agentd_core::concern::{Action, Concern, ParentIs, Stage};
use agentd_core::lifecycle::Phase;
use agentd_core::notice::Occasion;
use agentd_core::publish::{left_behind, work_for_parent};
use agentd_core::summary::Summary;
use agentd_core::task::{Cause, TaskId, Wait, WaitKind, Wake};
use agentd_core::units::Timestamp;
use agentd_protocol::talk::{ChildNews, LeftBehind};
use anyhow::Result;
use tokio::sync::Mutex;

use super::history::{History, state_of};
use super::mailbox::Mailbox;
use crate::clock::now;
use crate::live::Presenter;
use crate::notify::Notifier;
use crate::queue::Intake;
use crate::store::ledger::{Change, Entry, Ledger, TaskIndex};

pub struct Concerns {
    pub ledger: Ledger,
    pub presenter: Arc<Presenter>,
    pub notifier: Arc<Notifier>,
    pub intake: Arc<Intake>,
    pub mailbox: Arc<Mailbox>,
    /// Held from reading concerns to changing them.
    pub deciding: Mutex<()>,
}

impl Concerns {
    /// Does what each calls for. Returns when the next parent's time is up.
    pub async fn review(&self) -> Result<Option<Timestamp>> {
        let _deciding = self.deciding.lock().await;
        let mut deadlines = Vec::new();
        for concern in TaskIndex(&self.ledger).concerns().await? {
            deadlines.extend(self.act_on(concern).await?);
        }
        Ok(deadlines.into_iter().min())
    }

    async fn act_on(&self, mut concern: Concern) -> Result<Option<Timestamp>> {
        loop {
            let turn = self.intake.turn().await;
            let parent = TaskIndex(&self.ledger).latest(concern.parent).await?;
            let action = concern.action(
                self.still_holds(&concern).await?,
                self.situation(parent.as_ref()),
                now(),
            );

            match (action, parent) {
                (Action::Wait(deadline), _) => return Ok(deadline),
                (Action::Mention, Some(parent)) => {
                    self.mailbox.mention(&parent, concern.child, concern.id, concern.hint())?;
                    concern.stage = Stage::Mentioned;
                    self.ledger.commit(storing(&concern)).await?;
                }
                (Action::WakeParent, Some(mut parent)) => {
                    let mut children = parent.wait().map_or(&[][..], Wait::tasks).to_vec();
                    children.push(concern.child);
                    parent.summary.task.wake = Some(self.wake_about(&children).await?);
                    concern.stage = Stage::Woken;
                    self.intake.release(turn, vec![parent], storing(&concern)).await?;
                }
                (Action::Forget, _) => {
                    return self.ledger.commit(settling(&concern)).await.map(|()| None);
                }
                _ => return self.tell_operator(&concern).await.map(|()| None),
            }
        }
    }

    /// Whether there is anything that the parent's `wait` has not returned yet. It is about to go
    /// on waiting if not, so what it has left unanswered goes to the operator.
    pub async fn has_news_for(&self, parent: TaskId, is_attentive: bool) -> Result<bool> {
        let _deciding = self.deciding.lock().await;
        let concerns = self.open(parent).await?;
        if is_attentive && concerns.iter().any(|concern| concern.stage < Stage::Shown) {
            return Ok(true);
        }
        for concern in concerns.iter().filter(|concern| concern.occasion != Occasion::Failure) {
            self.tell_operator(concern).await?;
        }
        Ok(false)
    }

    /// How `children` stand, for their parent. One that is attentive also hears of any other child
    /// that needs it.
    pub async fn show(
        &self,
        parent: TaskId,
        children: &[TaskId],
        is_attentive: bool,
    ) -> Result<Vec<ChildNews>> {
        let _deciding = self.deciding.lock().await;
        let mut concerns = self.open(parent).await?;
        concerns
            .retain(|it| it.stage < Stage::Shown && (is_attentive || children.contains(&it.child)));

        let mut children = children.to_vec();
        children.extend(concerns.iter().map(|concern| concern.child));
        let news = self.news(&children).await?;

        if !concerns.is_empty() {
            let shown =
                concerns.into_iter().map(|concern| Concern { stage: Stage::Shown, ..concern });
            self.ledger.commit(Change { concerns: shown.collect(), ..Change::default() }).await?;
        }
        Ok(news)
    }

    pub async fn wake_about(&self, children: &[TaskId]) -> Result<Wake> {
        let lines: Vec<String> =
            self.news(children).await?.iter().map(ChildNews::headline).collect();
        let advice = "agentd wait ID gives a child's answer, and its work as the branch agentd/ID.";
        Ok(Wake::new(Cause::Tasks, format!("{}\n{advice}", lines.join("\n"))))
    }

    async fn news(&self, children: &[TaskId]) -> Result<Vec<ChildNews>> {
        let histories = History::read_all(&self.ledger, children).await?;
        Ok(histories.iter().map(|history| self.news_of(history)).collect())
    }

    fn news_of(&self, child: &History) -> ChildNews {
        let session = self.presenter.present(child.current().clone());
        let summary = &session.summary;
        let result = child.result();

        let with_work = child.sessions().iter().rfind(|entry| entry.summary.was_prepared());
        let with_work = with_work.filter(|_| result.is_some()).map(|entry| &entry.summary);
        let rest_of = |it: &Summary| {
            left_behind(it).map(|text| LeftBehind { session_id: it.session_id, text })
        };
        ChildNews {
            task_id: summary.task_id(),
            title: summary.title(),
            state: state_of(child.latest()),
            ending: result.map(|result| result.ending.clone()),
            answer: result.and_then(|result| result.answer.clone()),
            question: session.questions.first().cloned(),
            is_stalled: session.stalled,
            has_work: with_work.and_then(work_for_parent).is_some(),
            left_behind: with_work.and_then(rest_of),
        }
    }

    async fn open(&self, parent: TaskId) -> Result<Vec<Concern>> {
        let mut open = Vec::new();
        for concern in TaskIndex(&self.ledger).concerns().await? {
            if concern.parent == parent && self.still_holds(&concern).await? {
                open.push(concern);
            }
        }
        Ok(open)
    }

    async fn still_holds(&self, concern: &Concern) -> Result<bool> {
        let Some(entry) = self.ledger.get(concern.session_id).await? else { return Ok(false) };
        let has_successor = entry.next.is_some();
        // Until it has been adopted, nothing says that it no longer asks.
        let is_unknown =
            entry.phase != Phase::Sealed && !self.presenter.live.is_connected(concern.session_id);

        let session = self.presenter.present(entry);
        Ok(match concern.occasion {
            Occasion::Question => is_unknown || !session.questions.is_empty(),
            Occasion::Stalled => session.stalled,
            _ => !has_successor,
        })
    }

    fn situation(&self, parent: Option<&Entry>) -> ParentIs {
        let Some(parent) = parent.filter(|parent| parent.phase != Phase::Sealed) else {
            return ParentIs::Away;
        };
        match self.presenter.waits_for(parent).map(|waits_for| waits_for.kind) {
            Some(WaitKind::Answer) => ParentIs::AskingOperator,
            Some(WaitKind::Tasks) if parent.hold.is_some() => match parent.wait() {
                Some(Wait::Children { .. }) => ParentIs::ParkedForChildren,
                _ => ParentIs::Away,
            },
            Some(WaitKind::Tasks) | None => ParentIs::AtWork,
            Some(_) => ParentIs::Away,
        }
    }

    async fn tell_operator(&self, concern: &Concern) -> Result<()> {
        let mut change = settling(concern);
        if let Some(entry) = self.ledger.get(concern.session_id).await? {
            change.notices = self.notifier.notices(concern.occasion, &concern.text, &entry);
        }
        self.ledger.commit(change).await?;
        self.notifier.wake();
        Ok(())
    }
}

fn storing(concern: &Concern) -> Change {
    Change { concerns: vec![concern.clone()], ..Change::default() }
}

fn settling(concern: &Concern) -> Change {
    Change { settled_concerns: vec![concern.id], ..Change::default() }
}
