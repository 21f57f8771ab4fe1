//! A session's credentials, from the removal of its container until its work is saved.

use agentd_core::names::SessionId;
use agentd_core::secret::NamedSecret;
use agentd_host::escrow::Escrow;

/// Says whether a next daemon would know the values without init.
pub fn deposit(id: SessionId, values: &[NamedSecret]) -> bool {
    if values.is_empty() || read(id).is_some() {
        return true;
    }
    serde_json::to_vec(&(id, values)).is_ok_and(|json| segment(id).deposit(&json).is_ok())
}

pub fn read(id: SessionId) -> Option<Vec<NamedSecret>> {
    let (owner, values) = content(id)?;
    (owner == id).then_some(values)
}

pub fn clear(id: SessionId) {
    // One that cannot be read was cut short by a kill.
    if content(id).is_none_or(|(owner, _)| owner == id) {
        segment(id).clear();
    }
}

/// Two ids can have the same segment, so it names its owner.
fn content(id: SessionId) -> Option<(SessionId, Vec<NamedSecret>)> {
    serde_json::from_slice(&segment(id).read()?).ok()
}

fn segment(id: SessionId) -> Escrow {
    Escrow::named(id.as_fields().0)
}
