//! Making text fit to be shown.

/// Makes text from another machine safe to put in one line of a log or a terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| match c {
        '\'' | '"' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().take(300).map(escape).collect()
}

/// The first `max` items of a list, and one more that counts any others.
pub fn abridged(items: impl IntoIterator<Item = String>, max: usize) -> Vec<String> {
    let mut items = items.into_iter().fuse();
    let mut shown = Vec::from_iter(items.by_ref().take(max));
    if let more @ 1.. = items.count() {
        shown.push(format!("and {more} more"));
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_list_ends_in_a_count() {
        let list = |len: u32| super::abridged((0..len).map(|it| it.to_string()), 2).join(", ");
        assert_eq!([0, 2, 5].map(list), ["", "0, 1", "0, 1, and 3 more"]);
    }

    #[test]
    fn foreign_text_stays_on_one_line() {
        assert_eq!(super::printable("it's\n\u{1b}[2Jfine"), r"it's\n\u{1b}[2Jfine");
    }
}
