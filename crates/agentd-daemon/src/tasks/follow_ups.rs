//! Wakes a task for what its forge says.

use std::sync::Arc;

use agentd_core::forge::within;
use agentd_core::lifecycle::Phase;
use agentd_core::names::SessionId;
use agentd_core::sequel;
use agentd_core::summary::Summary;
use agentd_core::talk::{MAX_TEXT_BYTES, Say};
use agentd_core::task::{TaskId, Wait, Wake};

use super::history::History;
use super::mailbox::{Mailbox, own_uid};
use crate::clock::now;
use crate::queue::{Intake, Turn};
use crate::refusal::Refusal;
use crate::store::ledger::Change;

pub struct FollowUps {
    pub intake: Arc<Intake>,
    pub mailbox: Arc<Mailbox>,
}

impl FollowUps {
    /// For a person's word. A task that has gone on meanwhile gets it as a message.
    pub async fn for_sender(&self, task: TaskId, wake: Wake) -> Result<(), Refusal> {
        let Some((turn, history, wake)) = self.unless_repeated(task, wake).await? else {
            return Ok(());
        };
        let mut latest = history.latest().clone();

        if latest.phase == Phase::Sealed {
            let mut next = sequel::next(&latest.summary, SessionId::new_v4(), now());
            sequel::start_afresh(&mut next, now());
            give(&mut next, wake);
            self.mailbox.restarter.carry_on(turn, &history, next).await?;
        } else if matches!(latest.wait(), Some(Wait::Review | Wait::Time { .. })) {
            sequel::start_afresh(&mut latest.summary, now());
            give(&mut latest.summary, wake);
            self.intake.release(turn, vec![latest], Change::default()).await?;
        } else {
            drop(turn);
            let text = within(wake.text, MAX_TEXT_BYTES);
            let say = Say { text, message_id: wake.message_id, to_inbox: true, ..Say::default() };
            self.mailbox.say(task, say, own_uid()).await?;
        }
        Ok(())
    }

    /// For a check or a conflict. It is out of date if the task has gone on meanwhile.
    pub async fn for_trouble(&self, task: TaskId, wake: Wake) -> Result<(), Refusal> {
        let Some((turn, history, wake)) = self.unless_repeated(task, wake).await? else {
            return Ok(());
        };
        let mut latest = history.latest().clone();

        if latest.wait() == Some(&Wait::Review) {
            sequel::count_followup(&mut latest.summary);
            give(&mut latest.summary, wake);
            self.intake.release(turn, vec![latest], Change::default()).await?;
        }
        Ok(())
    }

    /// The wake comes back masked.
    async fn unless_repeated(
        &self,
        task: TaskId,
        mut wake: Wake,
    ) -> Result<Option<(Turn, History, Wake)>, Refusal> {
        let ledger = &self.intake.ledger;
        let latest = History::read(ledger, task).await?.latest().clone();
        wake.text = self.mailbox.masked(&latest.summary, &wake.text).await;

        let turn = self.intake.turn().await;
        let history = History::read(ledger, task).await?;
        let mut earlier = history.sessions().iter().flat_map(|entry| &entry.summary.task.wake);
        let is_repeated = earlier.any(|earlier| earlier.message_id == wake.message_id);
        Ok((!is_repeated).then_some((turn, history, wake)))
    }
}

fn give(next: &mut Summary, wake: Wake) {
    next.task.is_under_way = true;
    next.task.wake = Some(wake.after(next.task.wake.take()));
}
