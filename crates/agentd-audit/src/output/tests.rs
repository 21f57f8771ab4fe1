use agentd_core::output::Stream;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn everything(view: &OutputView) -> Vec<(u64, Stream, u8)> {
    let (mut position, mut bytes) = (0, Vec::new());
    while let Some(chunk) = view.read(position).unwrap() {
        bytes.extend(
            (chunk.position..).zip(chunk.bytes.iter()).map(|(at, byte)| (at, chunk.stream, *byte)),
        );
        position = chunk.end();
    }
    bytes
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Config::default() })]

    /// Each write may come after a restart, and be delivered twice.
    #[test]
    fn head_and_tail_are_kept_once_and_in_order(
        writes in prop::collection::vec(("[a-z]{1,12}", any::<[bool; 3]>()), 0..12),
        half in 1u64..40,
    ) {
        let scratch = tempfile::tempdir().unwrap();
        let record = Record::at(scratch.path().into());
        fs::create_dir(record.own("")).unwrap();
        let reopen = || OutputLog::open(&record, half * 2).unwrap();
        let (mut log, mut expected) = (reopen(), Vec::new());
        for (text, [is_stdout, restarts, repeats]) in writes {
            let stream = if is_stdout { Stream::Stdout } else { Stream::Stderr };
            let chunk = Chunk { stream, position: expected.len() as u64, bytes: text.clone().into() };
            expected.extend((chunk.position..).zip(text.bytes()).map(|(at, byte)| (at, stream, byte)));
            for _ in 0..=usize::from(repeats) {
                if restarts {
                    log = reopen();
                }
                log.append(&chunk).unwrap();
            }
        }
        let total = expected.len() as u64;
        expected.retain(|(at, ..)| *at < half || at + half >= total);
        let size = log.finish().unwrap();
        prop_assert_eq!(reopen().finish().unwrap(), size);
        prop_assert_eq!(size, OutputSize { bytes: total, omitted_bytes: total - expected.len() as u64 });
        let text = fs::read_to_string(record.own(LOG)).unwrap().replace(&omission_note(size.omitted_bytes), "");
        prop_assert_eq!(text.into_bytes(), expected.iter().map(|(.., byte)| *byte).collect::<Vec<_>>());
        prop_assert_eq!(everything(&OutputView::finished(&record, half * 2, size).unwrap()), expected);
    }
}
