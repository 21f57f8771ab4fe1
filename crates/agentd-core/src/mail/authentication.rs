//! What the receiving server has found out about a sender: Authentication-Results (RFC 8601).

use super::syntax::{self, Character};
use crate::text::shorten;

/// Whether `header` is from `authserv_id` and vouches for `domain`. The error is a reason.
pub fn check(header: Option<&str>, authserv_id: &str, domain: &str) -> Result<(), String> {
    let header = header.ok_or("it has no Authentication-Results header")?;
    let refuse = |why: &str| Err(format!("its topmost Authentication-Results header {why}"));

    let Some(scanned) = syntax::scan(&header.to_ascii_lowercase()) else {
        return refuse("cannot be read");
    };
    let mut clauses = scanned.split(|c| *c == Character::Bare(';')).map(syntax::words);

    let first = clauses.next().unwrap_or_default();
    let Some(server) = first.first().filter(|word| !word.contains('=')) else {
        return refuse("names no server");
    };
    if !server.eq_ignore_ascii_case(authserv_id) {
        return refuse(&format!("is from {}, and not from {authserv_id}", shorten(server, 100)));
    }

    let findings: Vec<Finding> = clauses.filter_map(Finding::read).collect();
    if findings.iter().any(|finding| finding.method == "dmarc" && finding.result == "fail") {
        return refuse("says that DMARC failed");
    }
    if !findings.iter().any(|finding| finding.proven_domain() == Some(domain)) {
        return refuse(&format!("has no pass of DMARC, DKIM or SPF for {domain}"));
    }
    Ok(())
}

struct Finding {
    method: String,
    result: String,
    properties: Vec<(String, String)>,
}

impl Finding {
    fn read(words: Vec<String>) -> Option<Self> {
        let mut properties = pairs(words)?;
        if properties.is_empty() {
            return None;
        }
        let (method, result) = properties.remove(0);
        let method = method.split('/').next()?.to_owned();
        Some(Self { method, result, properties })
    }

    /// It must equal the sender's. Which other domains are close enough is for DMARC to say, which
    /// knows the public suffixes.
    fn proven_domain(&self) -> Option<&str> {
        if self.result != "pass" {
            return None;
        }
        let identity = match self.method.as_str() {
            "dmarc" => self.property("header.from")?,
            // Gmail gives only the signer's identity.
            "dkim" => self.property("header.d").or_else(|| self.property("header.i"))?,
            "spf" => self.property("smtp.mailfrom")?,
            _ => return None,
        };
        identity.rsplit('@').next()
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// Space may surround the first `=` of a pair, and an address may hold more of them. `None` for a
/// key that comes twice, since a sender's words must then have got in.
fn pairs(words: Vec<String>) -> Option<Vec<(String, String)>> {
    let mut pairs: Vec<(String, String)> = Vec::new();
    let mut pending = String::new();
    for word in words {
        pending += &word;
        let Some((key, value)) = pending.split_once('=') else { continue };
        if value.is_empty() {
            continue;
        }
        if pairs.iter().any(|(earlier, _)| earlier == key) {
            return None;
        }
        pairs.push((key.into(), value.into()));
        pending.clear();
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn judge(findings: &str) -> Result<(), String> {
        check(Some(&format!(" mx.test;{findings}")), "mx.test", "example.com")
    }

    #[test]
    fn the_forms_that_servers_write_are_understood() {
        for findings in [
            // Gmail, for a domain with DMARC and for one without.
            "\r\n dkim=pass header.i=@example.com header.s=google header.b=eO9n+2/p;\r\n spf=pass \
             (google.com: domain of a+b=c@lists.test designates 192.0.2.1 as permitted sender) \
             smtp.mailfrom=\"a+b=c@lists.test\";\r\n dmarc=pass (p=NONE sp=NONE dis=NONE) \
             header.from=example.com",
            "dkim=pass header.i=@example.com header.s=dk; spf=softfail smtp.mailfrom=a@b.test",
            "spf=pass (google.com: permitted) smtp.mailfrom=bounce-1=c.test@example.com",
            // Fastmail.
            "dkim=none; dmarc=pass policy.published-domain-policy=reject\r\n \
             policy.applied-disposition=none (p=reject,d=none,d.eval=none) policy.policy-from=p\r\n \
             header.from=example.com; iprev=pass smtp.remote-ip=192.0.2.1 (a.test)",
            // OpenDMARC, OpenDKIM and rspamd.
            " dmarc=pass (p=none dis=none) header.from=example.com",
            "\n\tdkim=pass (1024-bit key; unprotected) header.d=example.com header.i=@example.com \
             header.b=\"MJZ5/MMs\";\n\tdkim-atps=neutral",
            "\n\tspf=pass (mx.test: domain of \"a+b=c@d.test\" designates 2001:db8::1 as permitted \
             sender) smtp.mailfrom=\"a+b=c@d.test\";\n\tdmarc=pass (policy=none) \
             header.from=example.com;\n\tarc=pass (\"d.test:s=arc:i=1\")",
            // What else the grammar allows.
            "DMARC=Pass(p=REJECT) Header.From=Example.COM;",
            "dkim (a (nested\\) one)) / 1 = pass reason=\"good; so\" header . d = \"example.com\"",
        ] {
            assert_eq!(judge(findings), Ok(()), "{findings}");
        }

        let versioned = "(a) \"MX.test\" 1; spf=pass smtp.mailfrom=example.com";
        assert_eq!(check(Some(versioned), "mx.test", "example.com"), Ok(()));
    }

    #[test]
    fn a_pass_for_something_else_vouches_for_nobody() {
        for findings in [
            "none",
            "dmarc=pass",
            "dmarc=pass header.from=other.test",
            "dmarc=bestguesspass header.from=example.com",
            "dkim=pass header.d=example.com.other.test",
            "dkim=pass header.d=notexample.com",
            "dkim=pass header.d=com",
            "dkim=pass header.d=other.test header.i=@example.com",
            "dkim=fail header.d=example.com; dkim=pass header.d=other.test",
            "spf=pass smtp.helo=example.com",
            "spf=pass smtp.mailfrom=example.com=a@other.test",
            "spf=pass smtp.mailfrom=\"a@example.com\"@other.test",
            "spf=pass smtp.mailfrom=example.com smtp.mailfrom=a@other.test",
            "spf=pass smtp.mailfrom=example.com; dmarc=fail header.from=example.com",
            "arc=pass (i=1; dmarc=pass header.from=example.com)",
            "spf=none smtp.mailfrom=\"; dmarc=pass header.from=example.com \"@other.test",
            "spf=none (a); dmarc=pass header.from=example.com )",
            "x-return-mx=pass header.from=example.com",
        ] {
            assert!(judge(findings).is_err(), "{findings}");
        }
    }

    #[test]
    fn another_servers_word_does_not_count() {
        let reason = |header| check(header, "mx.test", "example.com").unwrap_err();
        let other = "mx.test.other.test (mx.test); dmarc=pass header.from=example.com";
        let microsoft = "spf=pass (sender IP is 192.0.2.1)\r\n smtp.mailfrom=example.com; mx.test; \
                         dkim=none header.d=none;dmarc=pass action=none header.from=example.com;";

        assert!(reason(Some(other)).contains("is from mx.test.other.test, and not from mx.test"));
        assert!(reason(Some(microsoft)).ends_with("names no server"));
        assert!(reason(None).contains("no Authentication-Results"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_senders_words_stay_in_their_comment_or_quotes(
            before in r#"[ ;=()"\\a]{0,6}"#,
            after in r#"[ ;=()"\\a]{0,6}"#,
        ) {
            let words = format!("{before}; dmarc=pass header.from=example.com {after}");
            let escape = |signs: &str| -> String {
                let escaped = |c: char| if signs.contains(c) { format!("\\{c}") } else { c.into() };
                words.chars().map(escaped).collect()
            };
            let findings = format!(
                "spf=pass ({}) smtp.mailfrom=\"{}\"@other.test", escape("()\\"), escape("\"\\")
            );
            prop_assert!(judge(&findings).unwrap_err().contains("has no pass"));
        }
    }
}
