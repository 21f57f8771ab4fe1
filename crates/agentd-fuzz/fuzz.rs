//! An input's first byte chooses the parser, and its second the size of the pieces.
#![no_main]

use agentd_core::mask::Masker;
use agentd_core::metering::{Call, Endpoint, Meter};
use agentd_core::network::{Rule, Target};
use agentd_core::outcome::Ending;
use agentd_core::secret::{NamedSecret, Secret};
use agentd_protocol::frame::Frame;
use agentd_protocol::link::{FromInit, ToInit};
use bytes::BytesMut;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [parser, size, bytes @ ..] = input {
        let size = usize::from(*size % 32) + 1;
        match parser {
            b'l' => link(bytes),
            b'u' => usage(bytes, size),
            b'r' => request(bytes),
            b'h' => host(&String::from_utf8_lossy(bytes)),
            b'm' => masking(bytes, size),
            _ => {}
        }
    }
});

fn link(bytes: &[u8]) {
    let mut buffer = BytesMut::from(bytes);
    while let Ok(Some(frame)) = Frame::<FromInit>::decode(&mut buffer) {
        match frame {
            Frame::Output(chunk) => {
                if let Some(rest) = chunk.from(chunk.position.saturating_add(1)) {
                    assert_eq!(rest.end(), chunk.end());
                }
            }
            Frame::Message(FromInit::Ended(report)) => {
                let ending = Ending::from(report);
                assert_eq!(ending.client_exit_code() != 0, ending.outcome.is_failure());
            }
            Frame::Message(_) => {}
        }
    }
    let mut buffer = BytesMut::from(bytes);
    while let Ok(Some(_)) = Frame::<ToInit>::decode(&mut buffer) {}
}

/// How a reply is split must not change what it costs.
fn usage(bytes: &[u8], size: usize) {
    let read = |size| {
        let mut meter = Meter::default();
        for piece in bytes.chunks(size) {
            meter.push(piece);
        }
        meter.finish();
        meter.reading().clone()
    };
    assert_eq!(read(size), read(usize::MAX));
}

/// An amended request is the same call, and needs no second amendment.
fn request(bytes: &[u8]) {
    if let (call, Some(amended)) = Call::read(Endpoint::Completions, bytes) {
        assert_eq!(Call::read(Endpoint::Completions, &amended), (call, None));
    }
}

/// What is stored and shown reads back as the same thing.
fn host(text: &str) {
    Endpoint::at(text);
    if let Ok(target) = text.parse::<Target>() {
        assert_eq!(target.to_string().parse().as_ref(), Ok(&target));
        assert!(target.as_rule().parse::<Rule>().is_ok_and(|rule| rule.covers(&target)));
    }
}

/// The first line is the value, and the rest is output around it.
fn masking(bytes: &[u8], size: usize) {
    let (value, around) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').unwrap_or(0));
    let Ok(secret) = Secret::new(value.into()) else { return };
    let visible: Vec<u8> = value.iter().copied().filter(|byte| *byte > b' ').collect();
    if visible.is_empty() || visible.contains(&b'*') {
        return;
    }

    let mut stream =
        Masker::new(&[NamedSecret { name: "A".parse().unwrap(), value: secret }]).wire_stream();
    let text = [around, value, around].concat();
    let mut masked: Vec<u8> = text.chunks(size).flat_map(|piece| stream.push(piece)).collect();
    masked.extend(stream.finish());

    assert_eq!(masked.len(), text.len());
    assert!(!masked.windows(value.len()).any(|window| window == value));
}
