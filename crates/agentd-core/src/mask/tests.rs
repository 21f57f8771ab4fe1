use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::prelude::*;

use super::*;
use crate::secret::{NamedSecret, Secret};

const KEY: &str = "sk-live/9fQ+x7\"Lm&é 2Zr8Tq1Vw4Yb6Nc3Hd5Jg0KpUa~Se?Xi>Ro";

fn masker(values: &[&str]) -> Masker {
    let secret = |value: &&str| NamedSecret {
        name: "KEY".parse().unwrap(),
        value: Secret::new(value.as_bytes().into()).unwrap(),
    };
    Masker::new(&values.iter().map(secret).collect::<Vec<_>>())
}

fn in_pieces<'a>(masker: &Masker, pieces: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut stream = masker.stream();
    let mut masked: Vec<u8> = pieces.into_iter().flat_map(|piece| stream.push(piece)).collect();
    masked.extend(stream.finish());
    String::from_utf8(masked).unwrap()
}

#[test]
fn a_value_split_at_any_offset_is_masked() {
    let masker = masker(&[KEY]);
    let text = format!("a {KEY} b\n");
    for offset in 0..text.len() {
        let (head, tail) = text.as_bytes().split_at(offset);
        assert_eq!(in_pieces(&masker, [head, tail]), "a [masked:KEY] b\n");
    }
}

#[test]
fn a_stream_learns_a_value_in_the_middle_of_another() {
    const LATER: &str = "a-value-that-came-later";
    let first = masker(&[KEY]);
    let both = first.with(masker(&[LATER]).secrets());
    let text = format!("a {KEY} b ");

    for offset in 0..text.len() {
        let (head, tail) = text.as_bytes().split_at(offset);
        let mut stream = first.stream();
        let mut masked = stream.push(head);
        both.take_over(&mut stream);
        for piece in [tail].into_iter().chain(LATER.as_bytes().chunks(5)) {
            masked.extend(stream.push(piece));
        }
        masked.extend(stream.finish());
        assert_eq!(masked, b"a [masked:KEY] b [masked:KEY]");
    }
}

#[test]
fn json_and_url_escapes_are_masked() {
    let masker = masker(&["a/b+c\"d é<~1234"]);
    for escaped in [
        r#"a/b+c\"d é<~1234"#,
        r#"a/b+c\"d \u00e9<~1234"#,
        r#"a\/b+c\"d \u00e9<~1234"#,
        r#"a/b+c\"d é\u003c~1234"#,
        "a%2Fb%2Bc%22d%20%C3%A9%3C~1234",
        "a%2fb%2bc%22d+%c3%a9%3c~1234",
        "a/b%2Bc%22d%20%C3%A9%3C~1234",
        "a%2Fb%2Bc%22d+%C3%A9%3C%7E1234",
    ] {
        assert_eq!(masker.text(&format!("({escaped})")), "([masked:KEY])", "{escaped}");
    }
}

#[test]
fn base64_is_masked_at_every_alignment_and_width() {
    let masker = masker(&[KEY]);
    for (engine, before) in
        [STANDARD, URL_SAFE].iter().flat_map(|e| ["", "u", "u:"].map(|b| (e, b)))
    {
        let encoded = engine.encode(format!("{before}{KEY}\n"));
        for width in [20, 64, 76, 500] {
            let wrapped = encoded.as_bytes().chunks(width).collect::<Vec<_>>().join(&b"\r\n"[..]);
            let masked = String::from_utf8(masker.bytes(&wrapped)).unwrap();
            let (head, tail) = masked.split_once("[masked:KEY]").expect(&masked);
            assert!(head.len() <= 3 && tail.trim().len() <= 7, "{masked}");
        }
    }
}

#[test]
fn a_key_of_several_lines_is_masked_whole_and_line_by_line() {
    let masker =
        masker(&["-----BEGIN KEY-----\nMIIEvQIBADANBgkq\nhkiG9w0BAQEFAASC\n-----END KEY-----\n"]);
    let indented =
        "  -----BEGIN KEY-----\r\n  MIIEvQIBADANBgkq\r\n  hkiG9w0BAQEFAASC\r\n  -----END KEY-----";
    assert_eq!(masker.text(indented), "  [masked:KEY]");
    assert_eq!(masker.text("3: hkiG9w0BAQEFAASC;"), "3: [masked:KEY];");
}

#[test]
fn a_json_secret_masks_its_fields_but_no_lone_brace() {
    let masker = masker(&["{\n  \"token\": \"f00dfeedf00dfeedf00dfeed\"\n}"]);
    assert_eq!(masker.text("fn a() {\n}\n{\n"), "fn a() {\n}\n{\n");
    assert_eq!(masker.text("is f00dfeedf00dfeedf00dfeed."), "is [masked:KEY].");
}

#[test]
fn overlapping_values_leave_nothing_of_either() {
    assert_eq!(masker(&["abcdefgh", "efghijkl"]).text("<abcdefghijkl>"), "<[masked:KEY]>");
    assert_eq!(masker(&["abcd", "abcdefgh"]).text("abcdefgh abcd."), "[masked:KEY] [masked:KEY].");
}

#[test]
fn a_finished_line_is_not_held_back_and_what_follows_is_still_masked() {
    let mut stream = masker(&["sk-0123456789abcdef"]).stream();
    assert_eq!(stream.push(b"3 tests\n"), b"3 tests\n");
    assert_eq!(stream.push(b"k-0123456789abcdef!"), b"[masked:KEY]!");
    assert_eq!(stream.seen().count(), 1);
}

#[test]
fn endless_white_space_after_a_start_is_not_hoarded() {
    let mut stream = masker(&["sk-0123456789abcdef"]).stream();
    let mut passed = stream.push(b"sk-0123456789").len();
    for _ in 0..64 {
        passed += stream.push(&[b' '; 1 << 16]).len();
    }
    assert!(passed > 2 << 20);
}

#[test]
fn the_start_of_a_value_that_was_shortened_is_masked() {
    let masker = masker(&[KEY]);
    let shortened = crate::text::shorten(&format!("model {KEY}"), 30).into_owned();
    assert_eq!(masker.text(&format!("{shortened} is unknown")), "model [masked:KEY]… is unknown");
    assert_eq!(masker.text("… a long task-list…"), "… a long task-list…");
}

#[test]
fn a_host_gives_away_a_value_or_a_piece_of_one_but_not_by_chance() {
    let masker = masker(&[
        "ghp_16C7e42F292c6912E771",
        "wJalrXUtnFEMI/K7MDENG/bPxRfiCY",
        "postgres",
        "mysql://me:Zr8Tq1Vw@db.example.com/shop",
    ]);
    for host in [
        "ghp_16c7e42f292c6912e771",
        "xghp_16c7e42f292c6912e771x.example.com",
        "wjalrxutnfemi",
        "postgres.example.com",
    ] {
        assert!(masker.credential_in_host(host).is_some(), "{host}");
    }
    for host in ["apt.postgresql.org", "db.example.com", "shop", "example.org"] {
        assert_eq!(masker.credential_in_host(host), None, "{host}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_value_is_masked_in_any_letter_case(value in "[a-zA-Z0-9_]{8,40}", size in 1usize..9) {
        let masker = masker(&[&value]);
        for spelling in [value.to_lowercase(), value.to_uppercase()] {
            let text = format!("<É{spelling}É>");
            prop_assert_eq!(in_pieces(&masker, text.as_bytes().chunks(size)), "<É[masked:KEY]É>");
        }
    }

    #[test]
    fn pieces_never_reveal_a_value(
        values in prop::collection::vec("[ab]{3,9}", 1..3),
        text in "[abc \n]{0,80}",
        size in 1usize..9,
    ) {
        let masker = masker(&values.iter().map(String::as_str).collect::<Vec<_>>());
        let masked = in_pieces(&masker, text.as_bytes().chunks(size));
        let visible: String = masked.replace("[masked:KEY]", "#").split_whitespace().collect();
        prop_assert!(values.iter().all(|value| !visible.contains(value)), "{masked:?}");
    }

    #[test]
    fn the_wire_keeps_its_length_and_loses_the_value(value in "[ab]{3,9}", text in "[abc \n]{0,80}", size in 1usize..9) {
        let mut stream = masker(&[&value]).wire_stream();
        let mut masked: Vec<u8> = text.as_bytes().chunks(size).flat_map(|piece| stream.push(piece)).collect();
        masked.extend(stream.finish());
        prop_assert_eq!(masked.len(), text.len());
        prop_assert!(!String::from_utf8(masked).unwrap().contains(&value));
    }

    #[test]
    fn other_text_passes_unchanged(text in "[a-kA-K \n]{0,200}", size in 1usize..20) {
        let masker = masker(&["abcdefghijkz"]);
        prop_assert_eq!(in_pieces(&masker, text.as_bytes().chunks(size)), text);
    }
}
