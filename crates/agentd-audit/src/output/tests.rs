use std::fs;

use agentd_core::output::{Chunk, Stream};
use agentd_core::summary::OutputSize;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::layout::{LOG, omission_note};
use super::log::OutputLog;
use super::view::OutputView;
use crate::record::Record;

#[derive(Debug, PartialEq)]
struct Byte {
    position: u64,
    stream: Stream,
    value: u8,
}

fn bytes_of(chunk: &Chunk) -> impl Iterator<Item = Byte> {
    let numbered = (chunk.position..).zip(chunk.bytes.iter());
    numbered.map(|(position, &value)| Byte { position, stream: chunk.stream, value })
}

fn everything(view: &OutputView) -> Vec<Byte> {
    let mut bytes = Vec::new();
    let mut position = 0;
    while let Some(chunk) = view.read(position).unwrap() {
        bytes.extend(bytes_of(&chunk));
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

        let mut log = reopen();
        let mut expected = Vec::new();
        for (text, [is_stdout, restarts, repeats]) in writes {
            let stream = if is_stdout { Stream::Stdout } else { Stream::Stderr };
            let chunk = Chunk { stream, position: expected.len() as u64, bytes: text.into() };
            expected.extend(bytes_of(&chunk));
            for _ in 0..=usize::from(repeats) {
                if restarts {
                    log = reopen();
                }
                log.append(&chunk).unwrap();
            }
        }

        let total = expected.len() as u64;
        expected.retain(|byte| byte.position < half || byte.position + half >= total);
        let size = log.finish().unwrap();
        prop_assert_eq!(reopen().finish().unwrap(), size);
        prop_assert_eq!(size, OutputSize { bytes: total, omitted_bytes: total - expected.len() as u64 });
        let text = fs::read_to_string(record.own(LOG)).unwrap().replace(&omission_note(size.omitted_bytes), "");
        prop_assert_eq!(text.into_bytes(), expected.iter().map(|byte| byte.value).collect::<Vec<_>>());
        prop_assert_eq!(everything(&OutputView::finished(&record, half * 2, size).unwrap()), expected);
    }
}
