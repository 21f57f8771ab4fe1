//! The daemon as a whole.

use agentd_config::Profile;
use agentd_core::lifecycle;
use agentd_protocol::api::{Overview, ProfileView, SkippedFire, Spending, SpendingQuery};
use axum::Json;
use axum::extract::State;

use super::approvals;
use crate::clock::now;
use crate::config::CurrentConfig;
use crate::forges::Forges;
use crate::http::replies::{Answer, ApiError, Prometheus, Streamed};
use crate::http::requests::Query;
use crate::http::state::Part;
use crate::live::Presenter;
use crate::metrics::Metrics;
use crate::publish::Publisher;
use crate::queue::Queue;
use crate::store::ledger::{Ledger, TaskIndex};
use crate::store::pauses::Pauses;

const QUEUED_SHOWN: usize = 50;

pub async fn overview(
    State(config): State<CurrentConfig>,
    State(ledger): State<Ledger>,
    State(pauses): Part<Pauses>,
    State(queue): Part<Queue>,
    State(forges): Part<Forges>,
    State(publisher): Part<Publisher>,
    State(presenter): Part<Presenter>,
) -> Answer<Overview> {
    let mut entries = ledger.started();
    let queued = queue.waiting().into_iter().take(QUEUED_SHOWN).map(|(id, _)| id);
    entries.extend(ledger.get_all(queued.collect()).await?);
    entries.extend(TaskIndex(&ledger).asking(QUEUED_SHOWN as u32).await?);

    Ok(Json(Overview {
        sessions: entries.into_iter().map(|entry| presenter.present(entry)).collect(),
        queued: queue.length(),
        approvals: approvals::waiting(&presenter.gateway, &publisher).await?,
        profiles: config
            .get()
            .profiles
            .iter()
            .map(|profile| view(profile, &pauses, &forges))
            .collect(),
        paused: pauses.current(),
    }))
}

fn view(profile: &Profile, pauses: &Pauses, forges: &Forges) -> ProfileView {
    let schedule = profile.schedule.as_ref();
    let next_fire = schedule.and_then(|schedule| schedule.next_after(now().utc()));
    ProfileView {
        name: profile.name.clone(),
        repo: profile.repo.clone(),
        request: profile.request.clone(),
        schedule: schedule.map(|schedule| schedule.expression().into()),
        next_fire: next_fire.map(|time| time.to_utc().into()),
        has_webhook: profile.webhook.is_some(),
        paused: pauses.holds(&profile.name),
        forge_trouble: forges.trouble(&profile.name),
    }
}

pub async fn skipped_fires(State(ledger): State<Ledger>) -> Answer<Vec<SkippedFire>> {
    Ok(Json(ledger.skipped().await?))
}

pub async fn spending(
    State(ledger): State<Ledger>,
    Query(query): Query<SpendingQuery>,
) -> Answer<Vec<Spending>> {
    let since = query.since.unwrap_or_else(|| now().utc().date_naive() - chrono::Days::new(29));
    Ok(Json(ledger.spending(since).await?))
}

pub async fn metrics(
    State(config): State<CurrentConfig>,
    State(ledger): State<Ledger>,
    State(metrics): Part<Metrics>,
    State(queue): Part<Queue>,
) -> Result<Streamed<Prometheus>, ApiError> {
    let mut states = ledger.states();
    states.extend(std::iter::repeat_n(lifecycle::State::Queued, queue.length()));
    Ok(axum::body::Body::from(metrics.text(&states, &config.get())?).into())
}
