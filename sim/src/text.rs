//! Wording that every part shares.

use std::path::Path;

/// "1 seed", "2 seeds".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text that cannot move a terminal's cursor or pass for a line of ours, and is valid in XML.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && c != '\t' || matches!(c, '\u{fffe}' | '\u{ffff}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub(crate) fn shell_command(words: &[&str]) -> String {
    printable(&shell_words::join(words))
}

pub(crate) fn file_command(rdmasim: &str, command: &str, file: &Path) -> String {
    let file = file.display().to_string();
    let not_an_option = if file.starts_with('-') { "./" } else { "" };
    shell_command(&[rdmasim, command, &format!("{not_an_option}{file}")])
}

/// A line to paste into a shell.
pub(crate) fn replay_command(rdmasim: &str, file: &Path) -> String {
    file_command(rdmasim, "replay", file)
}

/// Drops the offsets, addresses and hex bytes that differ between two reports of one mistake.
pub(crate) fn without_numbers(line: &str) -> String {
    let is_number = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) || word.chars().all(|c| c.is_ascii_hexdigit())
    };
    line.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_number(word)).collect()
}
