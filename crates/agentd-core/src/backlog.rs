//! The order among a backlog's tasks.

/// `after[task]` are the tasks that it follows. Returns a cycle among them, if there is one, with
/// its first task at both ends.
pub fn find_cycle(after: &[Vec<usize>]) -> Option<Vec<usize>> {
    let blocked = never_ready(after);
    let mut task = blocked.iter().position(|is_blocked| *is_blocked)?;

    // Each of these follows another, so a walk along them must come back on itself.
    let mut path = Vec::new();
    let mut place_in_path = vec![None; after.len()];
    while place_in_path[task].is_none() {
        place_in_path[task] = Some(path.len());
        path.push(task);
        task = *after[task].iter().find(|predecessor| blocked[**predecessor])?;
    }
    path.push(task);
    Some(path.split_off(place_in_path[task]?))
}

/// For each task, whether it is in a cycle or follows one.
fn never_ready(after: &[Vec<usize>]) -> Vec<bool> {
    let mut followers = vec![Vec::new(); after.len()];
    for (task, predecessors) in after.iter().enumerate() {
        for predecessor in predecessors {
            followers[*predecessor].push(task);
        }
    }

    let mut missing: Vec<usize> = after.iter().map(Vec::len).collect();
    let mut ready: Vec<usize> = (0..after.len()).filter(|task| missing[*task] == 0).collect();
    while let Some(task) = ready.pop() {
        for follower in &followers[task] {
            missing[*follower] -= 1;
            if missing[*follower] == 0 {
                ready.push(*follower);
            }
        }
    }
    missing.into_iter().map(|count| count > 0).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_cycle_is_named_without_what_merely_follows_it() {
        assert_eq!(find_cycle(&[vec![1], vec![2], vec![1]]), Some(vec![1, 2, 1]));
        assert_eq!(find_cycle(&[vec![0]]), Some(vec![0, 0]));
        assert_eq!(find_cycle(&[vec![1, 2], vec![2], vec![]]), None);
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let mut chain: Vec<Vec<usize>> = (1..=100_000).map(|next| vec![next]).collect();
        chain.push(vec![0]);
        assert_eq!(find_cycle(&chain).unwrap().len(), 100_002);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cycle_is_found_exactly_when_a_task_follows_itself(
            after in prop::collection::vec(prop::collection::vec(0usize..6, 0..2), 6)
        ) {
            let follows_itself = |task: usize| {
                let mut reached = after[task].clone();
                for _ in 0..6 {
                    reached.extend(reached.clone().iter().flat_map(|other| &after[*other]));
                }
                reached.contains(&task)
            };
            let cycle = find_cycle(&after);
            prop_assert_eq!(cycle.is_some(), (0..6).any(follows_itself));
            for step in cycle.unwrap_or_default().windows(2) {
                prop_assert!(after[step[0]].contains(&step[1]));
            }
        }
    }
}
