//! Notices a model that makes the same calls, and gets the same results, round after round.

use std::time::Duration;

use agentd_core::agent::{Call, ToolResult};

const ROUNDS_TO_A_WARNING: usize = 5;
const MOST_ROUNDS: usize = 25;
/// Calls that take this long are waiting for something, which may rightly go on for hours.
const WAITING: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq)]
pub enum Repetition {
    Harmless,
    Suspect { times: usize },
    Stuck { times: usize },
}

#[derive(Default)]
pub struct LoopGuard {
    last_round: Vec<(Call, ToolResult)>,
    /// How many times in a row that round was made.
    times: usize,
}

impl LoopGuard {
    /// `taken` is the time that the round's calls took.
    pub fn observe(&mut self, mut round: Vec<(Call, ToolResult)>, taken: Duration) -> Repetition {
        // Ids differ even between equal calls.
        for (call, result) in &mut round {
            call.id.clear();
            result.call_id.clear();
        }

        let is_repeat = !round.is_empty() && round == self.last_round && taken < WAITING;
        self.times = if is_repeat { self.times + 1 } else { 1 };
        self.last_round = round;

        match self.times {
            times @ MOST_ROUNDS.. => Repetition::Stuck { times },
            times if times % ROUNDS_TO_A_WARNING == 0 => Repetition::Suspect { times },
            _ => Repetition::Harmless,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Round {
        arguments: usize,
        result: usize,
        seconds: u64,
    }

    /// What was not harmless, among the rounds that `round` makes of their numbers.
    fn alarms(round: impl Fn(usize) -> Round) -> Vec<Repetition> {
        let mut guard = LoopGuard::default();
        let verdicts = (0..MOST_ROUNDS).map(|number| {
            let Round { arguments, result, seconds } = round(number);
            let id = number.to_string();
            let call =
                Call { id: id.clone(), name: "bash".into(), arguments: arguments.to_string() };
            let result = ToolResult { call_id: id, text: result.to_string(), ..Default::default() };
            guard.observe(vec![(call, result)], Duration::from_secs(seconds))
        });
        verdicts.filter(|verdict| *verdict != Repetition::Harmless).collect()
    }

    #[test]
    fn only_quick_rounds_with_the_same_calls_and_results_are_a_loop() {
        let mut expected = Vec::from([5, 10, 15, 20].map(|times| Repetition::Suspect { times }));
        expected.push(Repetition::Stuck { times: 25 });
        assert_eq!(alarms(|_| Round { seconds: 4, ..Round::default() }), expected);

        assert_eq!(alarms(|number| Round { arguments: number / 4, ..Round::default() }), []);
        assert_eq!(alarms(|number| Round { result: number / 4, ..Round::default() }), []);
        assert_eq!(alarms(|_| Round { seconds: 5, ..Round::default() }), []);
    }
}
