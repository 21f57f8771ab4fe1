//! The comments and quoted strings of a header's value (RFC 5322).

#[derive(Clone, Copy, PartialEq)]
pub enum Character {
    /// It may be a separator.
    Bare(char),
    Quoted(char),
}

/// Each comment becomes a space. `None` if brackets or quotes do not pair up.
pub fn scan(value: &str) -> Option<Vec<Character>> {
    let mut scanned = Vec::new();
    let mut depth = 0_usize;
    let mut is_quoted = false;

    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' if is_quoted => scanned.push(Character::Quoted(chars.next()?)),
            '"' if depth == 0 => is_quoted = !is_quoted,
            _ if is_quoted => scanned.push(Character::Quoted(c)),
            '\\' if depth > 0 => drop(chars.next()),
            '(' => depth += 1,
            ')' => {
                depth = depth.checked_sub(1)?;
                scanned.push(Character::Bare(' '));
            }
            _ if depth > 0 => {}
            _ if c.is_ascii_whitespace() => scanned.push(Character::Bare(' ')),
            _ => scanned.push(Character::Bare(c)),
        }
    }
    (depth == 0 && !is_quoted).then_some(scanned)
}

/// What stands between spaces, without its quotes.
pub fn words(scanned: &[Character]) -> Vec<String> {
    let words = scanned.split(|c| *c == Character::Bare(' ')).filter(|word| !word.is_empty());
    let plain = |(Character::Bare(c) | Character::Quoted(c)): &Character| *c;
    words.map(|word| word.iter().map(plain).collect()).collect()
}
