//! What is wrong with a file, in its author's terms.

use ron::Error;

use super::MAX_NESTING;

/// `before` and `after` are the text on either side of the error's end.
pub(super) fn of_syntax_error(error: &Error, (before, after): (&str, &str)) -> String {
    let is_cut_short = after.trim().is_empty() && !before.trim_end().ends_with(')');
    let is_at_a_unit =
        before.ends_with(|c: char| c.is_ascii_digit()) && after.starts_with(char::is_alphabetic);
    match error {
        _ if before.trim().is_empty() && is_cut_short => "the file is empty".to_owned(),
        Error::ExpectedStringEnd => "this text has no closing quote".to_owned(),
        Error::ExpectedComma if is_at_a_unit => {
            r#"a number with a unit goes in double quotes, such as "4KiB""#.to_owned()
        }
        Error::TrailingCharacters => reworded(error),
        _ if is_cut_short => format!("the file ends too early: {}", reworded(error)),
        _ => reworded(error),
    }
}

fn reworded(error: &Error) -> String {
    match error {
        Error::NoSuchStructField { expected, found, .. } => unknown_name("field", found, expected),
        Error::NoSuchEnumVariant { expected, found, .. } => unknown_name("value", found, expected),
        Error::MissingStructField { field, .. } => format!("missing field `{field}`"),
        Error::ExpectedString => {
            r#"expected text in double quotes, such as "server" or "10us""#.to_owned()
        }
        Error::ExpectedArray => r#"expected a list, such as ["a", "b"]"#.to_owned(),
        Error::ExpectedIdentifier => "expected a name without quotes".to_owned(),
        Error::ExceededRecursionLimit => format!("values are nested over {MAX_NESTING} deep"),
        other => {
            let mut message = other.to_string();
            if let Some(initial) = message.get_mut(..1) {
                initial.make_ascii_lowercase();
            }
            message
        }
    }
}

/// Says that there is no `what` called `found`, and suggests the nearest of `known`.
pub fn unknown_name(what: &str, found: &str, known: &[impl AsRef<str>]) -> String {
    const MAX_LISTED: usize = 12;
    const MAX_SHOWN_CHARS: usize = 64;
    let found: String = found.escape_debug().take(MAX_SHOWN_CHARS).collect();
    let known = known.iter().map(AsRef::as_ref);
    let distance =
        |name: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &found.to_lowercase());
    match known.clone().min_by_key(|name| distance(name)) {
        Some(nearest) if distance(nearest) <= nearest.len().div_ceil(3) => {
            format!("unknown {what} `{found}`; did you mean `{nearest}`?")
        }
        _ => {
            let more = if known.len() > MAX_LISTED { ", ..." } else { "" };
            let listed: Vec<_> = known.take(MAX_LISTED).map(|name| format!("`{name}`")).collect();
            format!("unknown {what} `{found}`; expected one of {}{more}", listed.join(", "))
        }
    }
}
