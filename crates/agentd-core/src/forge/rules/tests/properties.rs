use proptest::prelude::*;
use uuid::Uuid;

use super::world::{SENDER, STRANGER, World};
use crate::forge::{Action, Edit, Progress, PullState, Subject};

const POISON: &str = "poison";

/// Returns whether a listed sender has asked for something.
fn happen(world: &mut World, event: u8, step: usize) -> bool {
    let subject = if step.is_multiple_of(2) { Subject::Issue(7) } else { Subject::Pull(8) };
    let is_working = world.standing.as_ref().is_some_and(|it| it.progress == Progress::Working);
    let has_ended = world.standing.as_ref().is_some_and(|it| !it.progress.is_open());

    match event {
        0 => {
            world.issue.text = "What the sender saw.".into();
            world.label(SENDER);
        }
        1 => drop(world.say(subject, SENDER, &format!("wish {step}."))),
        2 => world.label(STRANGER),
        3 => drop(world.say(subject, STRANGER, POISON)),
        4 => {
            world.issue.text = POISON.into();
            world.issue.edits.push(Edit { by: None });
        }
        5 => world.issue.labelling = None,
        6 => world.issue.is_open ^= true,
        7 => world.end_pull(PullState::Closed),
        8 => world.fail_check("lint"),
        9 | 10 if is_working => world.push(&step.to_string()),
        11 if is_working => world.set_progress(Progress::Failed(String::new())),
        12 if is_working => {
            world.set_progress(Progress::Asks {
                id: Uuid::from_u128(step as u128),
                question: "?".into(),
            });
        }
        13 if has_ended => world.standing = None,
        _ => {}
    }
    event <= 1
}

proptest! {
    #![proptest_config(crate::seeded())]

    /// `look` also fails if a second decision on the same facts does anything.
    #[test]
    fn nothing_starts_unasked_and_no_strangers_word_gets_through(
        events in prop::collection::vec((0..14_u8, any::<bool>()), 0..60),
    ) {
        let mut world = World::new();
        let mut is_asked = false;
        let mut markers = Vec::new();

        for (step, (event, is_followed_by_look)) in events.into_iter().enumerate() {
            is_asked |= happen(&mut world, event, step);
            if !is_followed_by_look {
                continue;
            }

            for action in world.look() {
                let shown = format!("{action:?}");
                prop_assert!(!shown.contains(POISON), "{}", shown);
                match action {
                    Action::Start(_) | Action::WakeForSender(_) | Action::Answer { .. } => {
                        prop_assert!(std::mem::take(&mut is_asked), "{}", shown);
                    }
                    Action::Comment { marker, .. } => {
                        prop_assert!(!markers.contains(&marker));
                        markers.push(marker);
                    }
                    _ => {}
                }
            }
        }
    }
}
