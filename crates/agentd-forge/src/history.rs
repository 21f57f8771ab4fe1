//! Who gave an issue its label, and who has edited it since.

use agentd_core::forge::{Edit, Labelling};
use agentd_core::units::Timestamp;

/// Stands for a user who is deleted or unknown. Every forge reserves the name.
pub const GHOST: &str = "ghost";

pub struct Event {
    pub at: Timestamp,
    pub by: Option<String>,
    pub deed: Deed,
}

pub enum Deed {
    Label { event_id: u64, name: String, is_added: bool },
    Edit,
}

pub fn is_same_label(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// Events of the same time count in the order given. So put an edit last if its place is unknown.
pub fn since_labelling(mut events: Vec<Event>, label: &str) -> (Option<Labelling>, Vec<Edit>) {
    events.sort_by_key(|event| event.at);

    let (mut labelling, mut edits) = (None, Vec::new());
    for Event { at, by, deed } in events {
        match deed {
            Deed::Label { event_id, name, is_added } if is_same_label(&name, label) => {
                let by = by.unwrap_or_else(|| GHOST.into());
                labelling = is_added.then(|| Labelling { id: event_id.to_string(), by, at });
                edits.clear();
            }
            Deed::Edit if labelling.is_some() => edits.push(Edit { by }),
            Deed::Label { .. } | Deed::Edit => {}
        }
    }
    (labelling, edits)
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    /// Each step is its second, and `+label`, `-label` or an editor.
    fn read(steps: &[(i64, &str)]) -> (Option<String>, Vec<String>) {
        let events = steps.iter().zip(0..).map(|(&(second, what), event_id)| {
            let deed = match what.strip_prefix(['+', '-']) {
                Some(name) => {
                    Deed::Label { event_id, name: name.into(), is_added: what.starts_with('+') }
                }
                None => Deed::Edit,
            };
            let at = DateTime::from_timestamp(second, 0).unwrap().into();
            Event { at, by: Some(what.into()), deed }
        });
        let (labelling, edits) = since_labelling(events.collect(), "agent");
        (labelling.map(|it| it.id), edits.into_iter().filter_map(|edit| edit.by).collect())
    }

    #[test]
    fn only_edits_since_the_latest_labelling_count() {
        let steps =
            [(1, "+agent"), (3, "-agent"), (4, "+Agent"), (6, "+bug"), (2, "ann"), (5, "bob")];
        assert_eq!(read(&steps), (Some("2".into()), vec!["bob".into()]));
    }

    #[test]
    fn within_a_second_the_order_decides() {
        assert_eq!(read(&[(1, "ann"), (1, "+agent"), (1, "bob")]).1, ["bob"]);
    }

    #[test]
    fn a_labelling_that_was_taken_back_is_none() {
        assert_eq!(read(&[(1, "+agent"), (2, "-agent"), (3, "ann")]), (None, vec![]));
    }
}
