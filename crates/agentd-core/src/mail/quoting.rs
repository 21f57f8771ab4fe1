//! Tells what a person has written from what their mail program has put around it.

/// How an attribution starts, such as "On Monday at 9:00, Ann wrote:", and its verbs.
const OPENERS: [&str; 14] =
    ["on", "am", "le", "el", "il", "op", "em", "den", "på", "w", "dne", "dnia", "在", "at"];
const VERBS: [&str; 16] = [
    "wrote",
    "writes",
    "schrieb",
    "a écrit",
    "escribió",
    "ha scritto",
    "schreef",
    "escreveu",
    "skrev",
    "kirjoitti",
    "napisał",
    "pisze",
    "napsal",
    "писал",
    "пишет",
    "写道",
];
const MAX_ATTRIBUTION_LINES: usize = 3;

/// The labels of the header that Outlook, and every program's forwarding, puts above the old mail.
const FROM_LABELS: [&str; 11] =
    ["from", "von", "de", "da", "van", "från", "fra", "od", "от", "发件人", "差出人"];
const SUBJECT_LABELS: [&str; 14] = [
    "subject",
    "betreff",
    "objet",
    "asunto",
    "oggetto",
    "assunto",
    "onderwerp",
    "ämne",
    "emne",
    "temat",
    "předmět",
    "тема",
    "主题",
    "件名",
];

const ADVERTISEMENTS: [&str; 12] = [
    "sent from my ",
    "sent from outlook",
    "sent from mail for ",
    "sent from yahoo mail",
    "sent from proton mail",
    "sent with proton mail",
    "get outlook for ",
    "von meinem iphone gesendet",
    "von meinem ipad gesendet",
    "envoyé de mon ",
    "enviado desde mi ",
    "inviato da i",
];

/// Without quotes, their attributions and the signature. Words above, between and below quotes stay.
pub fn own_words(text: &str) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim_end).collect();

    let mut kept: Vec<&str> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        if *line == "--" {
            break;
        }
        if starts_old_header(&lines[index..]) {
            drop_last_if(&mut kept, is_separator);
            break;
        }
        if is_quote(line) {
            continue;
        }
        // A quote that is gone leaves one gap, not two.
        if line.is_empty() && index > 0 && is_quote(lines[index - 1]) && kept.last() == Some(&"") {
            continue;
        }
        kept.push(line);

        if !line.ends_with([':', '：']) {
            continue;
        }
        let next = lines[index + 1..].iter().find(|line| !line.is_empty());
        let is_before_quote = next.is_some_and(|line| is_quote(line));
        if let Some(length) = attribution_length(&kept, is_before_quote) {
            kept.truncate(kept.len() - length);
            // Without marks, nothing says where the old mail ends.
            if !is_before_quote {
                break;
            }
        }
    }

    drop_last_if(&mut kept, is_advertisement);
    kept.join("\n").trim().to_owned()
}

fn is_quote(line: &str) -> bool {
    line.starts_with('>')
}

fn drop_last_if(lines: &mut Vec<&str>, is_unwanted: fn(&str) -> bool) {
    let Some(last) = lines.iter().rposition(|line| !line.is_empty()) else { return };
    if is_unwanted(lines[last].trim()) {
        lines.truncate(last);
    }
}

fn is_separator(line: &str) -> bool {
    line.starts_with("---") || line.starts_with("___") || line == "Begin forwarded message:"
}

fn is_advertisement(line: &str) -> bool {
    let line = line.to_lowercase();
    let is_short = line.split_whitespace().count() <= 7;
    is_short && ADVERTISEMENTS.iter().any(|start| line.starts_with(start))
}

fn starts_old_header(lines: &[&str]) -> bool {
    let has_label = |line: &str, labels: &[&str]| {
        let Some((label, _)) = line.split_once([':', '：']) else { return false };
        labels.contains(&label.trim().trim_matches('*').to_lowercase().as_str())
    };
    let is_announced = lines[0].starts_with("---") && lines[0].contains("Original Message");
    let mut following = lines[1..].iter().take(8);
    is_announced
        || has_label(lines[0], &FROM_LABELS)
            && following.any(|line| has_label(line, &SUBJECT_LABELS))
}

/// How many of the last lines are an attribution.
fn attribution_length(lines: &[&str], is_before_quote: bool) -> Option<usize> {
    let is_wrapped = |line: &&&str| !line.is_empty() && !line.ends_with(['.', '!', '?']);
    let most = lines.iter().rev().take(MAX_ATTRIBUTION_LINES).take_while(is_wrapped).count();
    let last = |length: usize| lines[lines.len() - length..].join(" ").to_lowercase();
    let first_of = |length: usize| lines[lines.len() - length].to_lowercase();
    let has_verb = |text: &str| VERBS.iter().any(|verb| text.contains(verb));

    let opens = |length: &usize| {
        let first = first_of(*length);
        let word = first.split_whitespace().next().unwrap_or_default();
        OPENERS.contains(&word) && has_date(&first) && has_verb(&last(*length))
    };
    if let Some(length) = (1..=most).find(opens) {
        let names_sender = last(length).contains('@');
        return (is_before_quote || names_sender).then_some(length);
    }
    if !is_before_quote {
        return None;
    }

    // In any language, Gmail's has a date and an address.
    let is_dated = |length: &usize| {
        let text = last(*length);
        has_date(&first_of(*length)) && text.contains('<') && text.contains('@')
    };
    let undated = has_verb(&last(1)).then_some(1);
    (1..=most.min(2)).find(is_dated).or(undated)
}

/// Whether there is a year or a time of day.
fn has_date(text: &str) -> bool {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    let has_year = numbers.any(|number| number.len() == 4 && number.starts_with("20"));
    let is_time = |it: &[u8]| it[0].is_ascii_digit() && it[1] == b':' && it[2].is_ascii_digit();
    has_year || text.as_bytes().windows(3).any(is_time)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OLD_MAIL: [&str; 19] = [
        "> Which?",
        "On Mon, Jan 4, 2027 at 5:53 PM <bot@a.test> wrote:\n\n> Which?\n>",
        "On Mon, Jan 4, 2027 at 5:53\u{202f}PM The Bot <\nbot@a.test> wrote:\n> Which?",
        "On Mon, Jan 4, 2027 at 5:53 PM The Bot <bot@a.test>\nwrote:\n\n> Which?",
        "On 1/4/27 17:53, bot@a.test wrote:\n> Which?",
        "On Monday, January 4, 2027, 5:53 PM, Bot <bot@a.test> wrote:\n\nWhich?",
        "Sent from my iPhone\n\n> On 4 Jan 2027, at 17:53, bot@a.test wrote:\n> \n> Which?",
        "Am 04.01.27 um 17:53 schrieb bot@a.test:\n> Which?",
        "Le lun. 4 janv. 2027 à 17:53, <bot@a.test> a\nécrit\u{a0}:\n\n> Which?",
        "пн, 4 янв. 2027 г. в 17:53, Bot <\nbot@a.test>:\n\n> Which?",
        "2027年1月4日(月) 17:53 <bot@a.test>:\n\n> Which?",
        "bot@a.test writes:\n\n> Which?",
        "________________________________\nFrom: bot@a.test\nSent: Monday\nTo: me\nSubject: a\n\nWhich?",
        "Get Outlook for iOS<https://a.test>\n____\nFrom: bot\nSent: Monday\nSubject: a\n\nWhich?",
        "-----Original Message-----\nWhich?",
        "-----Ursprüngliche Nachricht-----\nVon: bot\nGesendet: Montag\nBetreff: a\n\nWhich?",
        "*De :* bot\n*Envoyé :* lundi\n*Objet :* a\n\nWhich?",
        "---------- Forwarded message ---------\nFrom: bot\nDate: Monday\nSubject: a\n\nWhich?",
        "-- \nAnn Doe\n\nOn 1/4/27 17:53, bot@a.test wrote:\n> Which?",
    ];

    #[test]
    fn what_mail_programs_add_below_a_reply_is_left_out() {
        for old in OLD_MAIL {
            for gap in ["\n", "\n\n"] {
                let words = "The second.\nOn 2027-02-01 we ship.";
                let mail = format!("{words}{gap}{old}\n").replace('\n', "\r\n");
                assert_eq!(own_words(&mail), words, "{old}");
            }
            assert_eq!(own_words(old), "", "{old}");
        }
    }

    #[test]
    fn words_between_and_below_quotes_stay() {
        let mail =
            "On 1/4/27 17:53, bot wrote:\n> Which?\n\nThe second.\n\n> When?\n\nNow.\n--\nAnn";
        assert_eq!(own_words(mail), "The second.\n\nNow.");
        assert_eq!(own_words("About this:\n> Which?\nAny."), "About this:\nAny.");
    }

    #[test]
    fn what_only_resembles_them_stays() {
        for words in [
            "Do this:\n\n- a > b\n\n\n---\n\n    indented",
            "From: version 1\nTo: version 2",
            "On 2027-01-04 the job wrote:\nerror 7",
            "Sent from my laptop, the request fails with a timeout.",
            "--force is fine",
        ] {
            assert_eq!(own_words(words), words);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_line_is_made_up_and_no_quote_is_kept(text in "(On 2027|wrote:|From:|[>é: \n\n-]){0,30}") {
            for line in own_words(&text).lines().filter(|line| !line.is_empty()) {
                prop_assert!(text.lines().any(|it| !is_quote(it) && it.contains(line)));
            }
        }
    }
}
