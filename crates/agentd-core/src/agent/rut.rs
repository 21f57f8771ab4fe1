//! Notices a model that makes the same calls, and gets the same results, round after round.

use std::time::Duration;

use super::{Call, ToolResult};

const ROUNDS_TO_A_WARNING: usize = 5;
const MOST_ROUNDS: usize = 25;
/// Calls that take this long are waiting for something, which may rightly go on for hours.
const WAITING: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq)]
pub enum Depth {
    Harmless,
    Suspect(usize),
    Stuck(usize),
}

#[derive(Default)]
pub struct Rut {
    last: Vec<(Call, ToolResult)>,
    rounds: usize,
}

impl Rut {
    /// `taken` is the time that the round's calls took.
    pub fn after(&mut self, mut round: Vec<(Call, ToolResult)>, taken: Duration) -> Depth {
        for (call, result) in &mut round {
            call.id.clear();
            result.call_id.clear();
        }
        let is_repeat = !round.is_empty() && round == self.last && taken < WAITING;
        *self = Self { last: round, rounds: if is_repeat { self.rounds + 1 } else { 1 } };
        match self.rounds {
            rounds @ MOST_ROUNDS.. => Depth::Stuck(rounds),
            rounds if rounds % ROUNDS_TO_A_WARNING == 0 => Depth::Suspect(rounds),
            _ => Depth::Harmless,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `round` gives the arguments, the result and the seconds. Returns what was not harmless.
    fn play(round: impl Fn(usize) -> (usize, usize, u64)) -> Vec<Depth> {
        let mut rut = Rut::default();
        let depths = (0..MOST_ROUNDS).map(|number| {
            let ((arguments, text, seconds), id) = (round(number), number.to_string());
            let call =
                Call { id: id.clone(), name: "bash".into(), arguments: arguments.to_string() };
            let result = ToolResult { call_id: id, text: text.to_string(), ..Default::default() };
            rut.after(vec![(call, result)], Duration::from_secs(seconds))
        });
        depths.filter(|depth| *depth != Depth::Harmless).collect()
    }

    #[test]
    fn only_quick_rounds_with_the_same_calls_and_results_are_a_rut() {
        use Depth::{Stuck, Suspect};
        assert_eq!(
            play(|_| (0, 0, 4)),
            [Suspect(5), Suspect(10), Suspect(15), Suspect(20), Stuck(25)]
        );
        assert_eq!(play(|number| (number / 4, 0, 0)), []);
        assert_eq!(play(|number| (0, number / 4, 0)), []);
        assert_eq!(play(|_| (0, 0, 5)), []);
    }
}
