//! The text of a mail that has only HTML.

use mail_parser::decoders::html::html_to_text;

const BLOCKS: [&str; 13] =
    ["div", "p", "li", "tr", "ul", "ol", "table", "pre", "h1", "h2", "h3", "h4", "hr"];
/// How Gmail, Thunderbird, Outlook and Apple Mail mark a signature.
const SIGNATURES: [&str; 5] = [
    "class=\"gmail_signature",
    "class=\"moz-signature",
    "id=\"signature\"",
    "id=\"ms-outlook-mobile-signature",
    "id=\"applemailsignature",
];

/// Quotes and signatures get the marks that they have in plain text.
pub fn to_text(html: &str) -> String {
    html_to_text(&with_breaks(html)).replace('\u{a0}', " ")
}

/// The library knows entities, styles and comments, but breaks a line only at a bare `<br>`.
fn with_breaks(html: &str) -> String {
    let mut page = Page::default();
    let mut rest = html;
    while let Some((text, tag, after)) = split_at_tag(rest) {
        page.add_text(text);
        page.add_tag(tag);
        rest = after;
    }
    page.add_text(rest);
    page.html
}

fn split_at_tag(html: &str) -> Option<(&str, &str, &str)> {
    let (text, rest) = html.split_once('<')?;
    let (tag, after) = rest.split_once('>')?;
    Some((text, tag, after))
}

#[derive(Default)]
struct Page {
    html: String,
    quote_depth: usize,
    is_preformatted: bool,
    is_line_begun: bool,
}

impl Page {
    fn add_text(&mut self, text: &str) {
        if self.quote_depth > 0 {
            return;
        }
        self.is_line_begun |= !text.trim_ascii().is_empty();
        if self.is_preformatted {
            self.html += &text.replace(' ', "&nbsp;").replace('\n', "<br>");
        } else {
            self.html += text;
        }
    }

    fn add_tag(&mut self, tag: &str) {
        let lower = tag.to_ascii_lowercase();
        let is_end = lower.starts_with('/');
        let mut words = lower.trim_start_matches('/').split(|c: char| !c.is_ascii_alphanumeric());

        match words.next().unwrap_or_default() {
            "blockquote" if is_end => self.quote_depth = self.quote_depth.saturating_sub(1),
            "blockquote" => {
                self.add_line("&gt;");
                self.quote_depth += 1;
            }
            _ if self.quote_depth > 0 => {}
            _ if SIGNATURES.iter().any(|mark| lower.contains(mark)) => self.add_line("--"),
            "br" => self.break_line(),
            name if BLOCKS.contains(&name) => {
                self.is_preformatted = name == "pre" && !is_end;
                self.end_line();
            }
            "td" | "th" => self.html += " ",
            // The library knows these only without attributes.
            name @ ("head" | "style" | "script") => {
                self.html += &format!("<{}{name}>", if is_end { "/" } else { "" });
            }
            _ => self.html += &format!("<{tag}>"),
        }
    }

    fn add_line(&mut self, line: &str) {
        self.end_line();
        self.html += line;
        self.break_line();
    }

    fn end_line(&mut self) {
        if self.is_line_begun {
            self.break_line();
        }
    }

    fn break_line(&mut self) {
        self.html += "<br>";
        self.is_line_begun = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mail::quoting::own_words;

    #[test]
    fn each_programs_html_gives_the_same_words() {
        for html in [
            // Gmail.
            "<div dir=\"ltr\">Tea &amp; cake<div>for <b>two</b></div></div><br><div \
             class=\"gmail_quote\"><div class=\"gmail_attr\">On Mon, Jan 4, 2027 at 5:53 PM &lt;<a \
             href=\"mailto:b@a.test\">b@a.test</a>&gt; wrote:<br></div><blockquote \
             class=\"gmail_quote\">Which?<blockquote>Older</blockquote>Old</blockquote></div>",
            "<div>Tea &amp; cake<br clear=\"all\">for two</div><div class=\"gmail_signature\">Ann</div>",
            // Outlook.
            "<html><head><style type=\"text/css\"><!-- p > a {margin:0} --></style></head><body>\r\n\
             <p class=MsoNormal>Tea&nbsp;&amp; cake<o:p></o:p></p>\r\n<p>for\r\ntwo</p><hr \
             tabindex=\"-1\"><div id=\"divRplyFwdMsg\"><b>From:</b> b@a.test<br><b>Sent:</b> \
             Monday<br><b>Subject:</b> a</div><div>Which?</div></body></html>",
            // Apple Mail.
            "<body>Tea &#38; cake<br class=\"\">for two<br/><div><BLOCKQUOTE type=\"cite\"><div>On 4 \
             Jan 2027, b@a.test wrote:</div>Which?</BLOCKQUOTE></div></body>",
            // Thunderbird, with the reply below.
            "<div class=\"moz-cite-prefix\">On 1/4/27 17:53, b@a.test wrote:<br></div><blockquote \
             type=\"cite\"><pre>Which?</pre></blockquote><pre>Tea &amp; cake\nfor two</pre><pre \
             class=\"moz-signature\">Ann</pre>",
        ] {
            assert_eq!(own_words(&to_text(html)), "Tea & cake\nfor two", "{html}");
        }
    }
}
