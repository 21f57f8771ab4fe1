//! The budgets that a session draws on with others: its task's, and each ancestor's.

use std::sync::Arc;

use agentd_config::Profile;
use agentd_core::metering::Usage;
use agentd_core::sequel::allowance_of;
use agentd_core::summary::Summary;
use agentd_core::task::TaskId;
use agentd_gateway::SharedBudget;
use futures_util::future::BoxFuture;

use crate::background::keep_trying;
use crate::live::Presenter;
use crate::store::ledger::{Entry, Ledger, TaskIndex};

/// It keeps no sums of its own, so a restart loses none.
pub struct TreeBudget {
    ledger: Ledger,
    presenter: Arc<Presenter>,
    session: Summary,
}

impl TreeBudget {
    /// `None` if the session shares no budget.
    pub fn of(
        session: &Summary,
        profile: Option<&Profile>,
        ledger: &Ledger,
        presenter: &Arc<Presenter>,
    ) -> Option<Box<dyn SharedBudget>> {
        let may_spawn = profile.is_some_and(|profile| !profile.spawn.is_empty());
        let shares_its_own = may_spawn || allowance_of(session).wakes > 0;
        if !(session.task.has_budget_above || (shares_its_own && session.budget.limits_a_task())) {
            return None;
        }
        let (ledger, presenter) = (ledger.clone(), Arc::clone(presenter));
        Some(Box::new(Self { ledger, presenter, session: session.clone() }))
    }

    fn exhaustion(&self, task: TaskId, tree: &[Entry]) -> Option<String> {
        let sessions = || tree.iter().map(|entry| &entry.summary);
        let owner = sessions().rfind(|summary| summary.task_id() == task)?;
        let since = allowance_of(owner).since;

        let mut usage = Usage::default();
        for summary in sessions() {
            let is_below = summary.task_id() == task || summary.task.ancestors.contains(&task);
            let is_recent = summary.result.as_ref().is_none_or(|it| it.end_timestamp >= since);
            if is_below && is_recent {
                usage.merge(&self.presenter.usage(summary));
            }
        }

        let subject = match task == self.session.task_id() {
            true => "the task".to_owned(),
            false => format!("the task {:.8}, above this one,", task.to_string()),
        };
        owner.budget.exhaustion(&subject, usage.tokens.total(), usage.usd)
    }
}

impl SharedBudget for TreeBudget {
    fn objection(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(async {
            let tree = match keep_trying(|| TaskIndex(&self.ledger).tree(self.session.root())).await
            {
                Ok(tree) => tree,
                Err(error) => return Some(format!("the budget cannot be enforced: {error:#}")),
            };
            let own = self.exhaustion(self.session.task_id(), &tree);
            let mut above = self.session.task.ancestors.iter();
            own.or_else(|| above.find_map(|task| self.exhaustion(*task, &tree)))
        })
    }
}
