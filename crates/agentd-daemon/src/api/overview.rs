//! The daemon as a whole.

use agentd_config::Profile;
use agentd_protocol::api::{Overview, ProfileView, SkippedFire, Spending, SpendingQuery};
use axum::Json;
use axum::extract::State;

use super::replies::{Answer, Prometheus, Streamed};
use super::{ApiError, Query, Shared};
use crate::now;

const QUEUED_SHOWN: usize = 50;

pub async fn overview(State(daemon): Shared) -> Answer<Overview> {
    let view = |profile: &Profile| {
        let schedule = profile.schedule.as_ref();
        ProfileView {
            name: profile.name.clone(),
            repo: profile.repo.clone(),
            request: profile.request.clone(),
            schedule: schedule.map(|schedule| schedule.expression().into()),
            next_fire: schedule
                .and_then(|schedule| Some(schedule.next_after(now().utc())?.to_utc().into())),
            has_webhook: profile.webhook.is_some(),
            paused: daemon.is_paused(&profile.name),
        }
    };
    let entries = daemon.ledger.front(QUEUED_SHOWN);
    Ok(Json(Overview {
        sessions: entries.into_iter().map(|entry| daemon.present(entry)).collect(),
        queued: daemon.board.queued(),
        approvals: daemon.approvals().await?,
        profiles: daemon.config().profiles.iter().map(view).collect(),
        paused: daemon.pauses.current(),
    }))
}

pub async fn skipped_fires(State(daemon): Shared) -> Answer<Vec<SkippedFire>> {
    Ok(Json(daemon.ledger.skipped().await?))
}

pub async fn spending(
    State(daemon): Shared,
    Query(query): Query<SpendingQuery>,
) -> Answer<Vec<Spending>> {
    let since = query.since.unwrap_or_else(|| now().utc().date_naive() - chrono::Days::new(29));
    Ok(Json(daemon.ledger.spending(since).await?))
}

pub async fn metrics(State(daemon): Shared) -> Result<Streamed<Prometheus>, ApiError> {
    Ok(axum::body::Body::from(daemon.metrics_text()?).into())
}
