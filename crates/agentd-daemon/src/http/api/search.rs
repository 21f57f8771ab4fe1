//! Finding tasks by their words.

use std::collections::HashMap;

use agentd_core::search;
use agentd_protocol::api::{FoundTask, SearchQuery};
use axum::Json;
use axum::extract::State;

use crate::http::replies::Answer;
use crate::http::requests::Query;
use crate::http::state::Part;
use crate::refusal::Refusal;
use crate::store::search::Search;
use crate::tasks::TaskViews;

pub async fn find(
    State(search): Part<Search>,
    State(views): Part<TaskViews>,
    Query(SearchQuery { text, limit }): Query<SearchQuery>,
) -> Answer<Vec<FoundTask>> {
    let query = search::Query::parse(&text).map_err(Refusal::Invalid)?;
    let limit = limit.unwrap_or(SearchQuery::DEFAULT_LIMIT);
    if !(1..=SearchQuery::MAX_LIMIT).contains(&limit) {
        let problem = format!("the limit of a search is from 1 to {}", SearchQuery::MAX_LIMIT);
        return Err(Refusal::Invalid(problem).into());
    }

    let hits = search.find(query, limit as usize).await?;
    let ids: Vec<_> = hits.iter().map(|hit| hit.task_id).collect();
    let mut hits: HashMap<_, _> = hits.into_iter().map(|hit| (hit.task_id, hit)).collect();

    let found = views.get_all(&ids).await?.into_iter().filter_map(|task| {
        let hit = hits.remove(&task.task_id)?;
        Some(FoundTask { task, session_id: hit.session_id, matches: hit.excerpts })
    });
    Ok(Json(found.collect()))
}
