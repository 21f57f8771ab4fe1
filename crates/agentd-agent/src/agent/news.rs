//! What happens beside the conversation: jobs end, and the operator writes.

use agentd_core::agent::Speaker;
use anyhow::Result;

use crate::conversation::Conversation;
use crate::tools::{Jobs, operator};

/// Tells the model what it has not heard yet, and says whether there was anything.
pub async fn deliver(conversation: &mut Conversation, jobs: &mut Jobs) -> Result<bool> {
    let had_queued = conversation.tell_queued()?;

    let reports = jobs.take_news().await;
    for report in &reports {
        conversation.tell(Speaker::Agentd, report)?;
    }

    let messages = if conversation.is_main() { operator::inbox().await } else { Vec::new() };
    for message in &messages {
        conversation.tell(Speaker::Operator, &from_operator(message))?;
    }

    Ok(had_queued || !reports.is_empty() || !messages.is_empty())
}

pub fn from_operator(message: &str) -> String {
    format!("The operator says: {message}")
}
