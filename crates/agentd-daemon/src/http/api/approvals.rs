//! What waits for the operator's leave: connections and pushes.

use agentd_gateway::Gateway;
use agentd_protocol::api::{Approval, Session};
use axum::extract::{Path, State};
use axum::{Extension, Json};

use crate::http::replies::Answer;
use crate::http::requests::{Caller, Named};
use crate::http::state::Part;
use crate::live::Presenter;
use crate::publish::Publisher;
use crate::refusal::Refusal;
use crate::store::ledger::Ledger;

pub async fn waiting(gateway: &Gateway, publisher: &Publisher) -> anyhow::Result<Vec<Approval>> {
    let mut approvals = gateway.approvals.list();
    approvals.extend(publisher.waiting().await?);
    approvals.sort_by_key(|approval| approval.number);
    Ok(approvals)
}

pub async fn list(
    State(gateway): Part<Gateway>,
    State(publisher): Part<Publisher>,
) -> Answer<Vec<Approval>> {
    Ok(Json(waiting(&gateway, &publisher).await?))
}

pub async fn answer<const APPROVES: bool>(
    State(gateway): Part<Gateway>,
    State(publisher): Part<Publisher>,
    Extension(caller): Extension<Caller>,
    Path(number): Path<String>,
) -> Answer<Approval> {
    let unknown = || {
        Refusal::Unknown(format!(
            "nothing waits under the number {number}; agentd approvals lists what does"
        ))
    };
    let number = number.parse().map_err(|_| unknown())?;
    let approval = match gateway.approvals.answer(number, APPROVES, caller.uid).await {
        Some(approval) => approval,
        None => publisher.answer(number, APPROVES, caller.uid).await?.ok_or_else(unknown)?,
    };

    let action = if APPROVES { "approve" } else { "deny" };
    caller.log(action, Some(approval.session_id.to_string()), Some(approval.profile.as_str()));
    Ok(Json(approval))
}

pub async fn publish(
    State(publisher): Part<Publisher>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Answer<Session> {
    caller.did_to("publish", &entry.summary);
    let entry = publisher.push_again(entry.summary.session_id, caller.uid).await?;
    Ok(Json(presenter.present(entry)))
}

pub async fn give_up_push(
    State(publisher): Part<Publisher>,
    State(presenter): Part<Presenter>,
    Extension(caller): Extension<Caller>,
    Named(entry): Named,
) -> Answer<Session> {
    let entry = publisher.give_up(entry.summary.session_id, caller.uid).await?;
    caller.did_to("give_up_push", &entry.summary);
    Ok(Json(presenter.present(entry)))
}

pub async fn unpublished(
    State(ledger): State<Ledger>,
    State(presenter): Part<Presenter>,
) -> Answer<Vec<Session>> {
    let entries = ledger.unpublished().await?;
    Ok(Json(entries.into_iter().map(|entry| presenter.present(entry)).collect()))
}
