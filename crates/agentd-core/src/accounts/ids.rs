//! Chooses an id that nobody has, and maps a session's user to it.

use std::ops::Range;

/// The first lie above what shadow, systemd and SSSD give out, and below 2³¹, which some programs
/// take for a negative number. The others are a gap in systemd's plan, for a machine that is itself
/// a container with 65,536 ids.
const CANDIDATES: [Range<u32>; 2] = [2_100_000_000..2_100_000_500, 60_800..61_184];

/// One line of a user namespace's map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub inside: u32,
    pub outside: u32,
    pub count: u32,
}

/// The ids that a process has, from its `uid_map` or `gid_map`.
pub fn mapped(map: &str) -> Vec<Range<u32>> {
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [first, _, count] => range(first, count),
        _ => None,
    };
    map.lines().filter_map(parse).collect()
}

/// The ids that `/etc/subuid` or `/etc/subgid` lends to users.
pub fn subordinate(file: &str) -> Vec<Range<u32>> {
    let parse = |line: &str| match line.trim().split(':').collect::<Vec<_>>()[..] {
        [_, first, count] => range(first, count),
        _ => None,
    };
    file.lines().filter_map(parse).collect()
}

fn range(first: &str, count: &str) -> Option<Range<u32>> {
    let first: u32 = first.parse().ok()?;
    Some(first..first.saturating_add(count.parse().ok()?))
}

/// A number that can be both a uid and a gid, and that no user can take on.
pub fn spare(
    uids: &[Range<u32>],
    gids: &[Range<u32>],
    lent: &[Range<u32>],
    has_account: impl Fn(u32) -> bool,
) -> Option<u32> {
    let is_in = |ranges: &[Range<u32>], id| ranges.iter().any(|range| range.contains(&id));
    let is_spare = |id| is_in(uids, id) && is_in(gids, id) && !is_in(lent, id) && !has_account(id);
    CANDIDATES.into_iter().flatten().find(|id| is_spare(*id))
}

/// Maps every id of `ranges` to itself, but `one` and `other` to each other.
pub fn swapped(ranges: &[Range<u32>], one: u32, other: u32) -> Vec<Mapping> {
    let outside = |id| {
        if id == one {
            other
        } else if id == other {
            one
        } else {
            id
        }
    };

    let mut mappings = Vec::new();
    for range in ranges {
        let mut edges = vec![range.start, range.end];
        edges.extend([one, one + 1, other, other + 1].into_iter().filter(|id| range.contains(id)));
        edges.sort_unstable();
        edges.dedup();

        mappings.extend(edges.array_windows().map(|&[start, end]| Mapping {
            inside: start,
            outside: outside(start),
            count: end - start,
        }));
    }
    mappings
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const WHOLE_MACHINE: &str = "         0          0 4294967295\n";

    #[test]
    fn the_spare_id_is_no_accounts_and_is_lent_to_nobody() {
        let all = mapped(WHOLE_MACHINE);
        let lent = subordinate("ann:100000:65536\n# a comment\nbob:2099999990:12\n");
        let has_account = |id| id == 2_100_000_002;

        assert_eq!(spare(&all, &all, &[], |_| false), Some(2_100_000_000));
        assert_eq!(spare(&all, &all, &lent, has_account), Some(2_100_000_003));
        assert_eq!(spare(&all, &all, &[], |_| true), None);
    }

    #[test]
    fn a_machine_with_few_ids_has_a_spare_one_too() {
        let few = mapped("0 1000 1\n1 100000 65535\n");
        assert_eq!(spare(&few, &few, &[], |_| false), Some(60_800));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_swap_moves_two_ids_and_no_other(one in 0..12u32, other in 0..12u32) {
            let mappings = swapped(&[0..1, 1..12], one, other);

            let mut expected: Vec<u32> = (0..12).collect();
            expected.swap(one as usize, other as usize);
            let inside = mappings.iter().flat_map(|it| it.inside..it.inside + it.count);
            let outside = mappings.iter().flat_map(|it| it.outside..it.outside + it.count);
            prop_assert!(inside.eq(0..12));
            prop_assert_eq!(outside.collect::<Vec<_>>(), expected);
        }
    }
}
