//! Reading RON files, with errors that point at the line and column.

mod locate;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ron::error::{Position, SpannedError};
use ron::extensions::Extensions;
use serde::de::DeserializeOwned;

pub use locate::Step;

/// The newest format of scenario and replay files.
pub const FORMAT_VERSION: u32 = 1;

/// A message may quote a value, which may be as long as the file.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_NESTING: usize = 32;

/// Why a file was refused. The text is complete, without the leading "error: ".
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {path:?}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path:?} is larger than the limit of {max_mib} MiB")]
    TooLarge { path: PathBuf, max_mib: u64 },
    #[error("{0}")]
    Invalid(String),
}

/// A value that parses but makes no sense, and the way to it from the top of its file.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    pub place: Vec<Step>,
    pub message: String,
}

impl Mistake {
    pub fn new(place: impl Into<Vec<Step>>, message: impl Into<String>) -> Self {
        Self { place: place.into(), message: message.into() }
    }

    /// The same mistake, seen from the value that contains the one at `outer`.
    pub fn within(mut self, outer: &[Step]) -> Self {
        self.place.splice(..0, outer.iter().copied());
        self
    }
}

/// Blames `field` unless the condition holds.
pub fn require(
    holds: bool,
    field: &'static str,
    message: impl FnOnce() -> String,
) -> Result<(), Mistake> {
    if holds { Ok(()) } else { Err(Mistake::new([Step::Field(field)], message())) }
}

/// The text of a file.
pub struct Document {
    name: String,
    text: String,
}

impl Document {
    pub fn read(path: &Path, max_mib: u64) -> Result<Self, FileError> {
        let unreadable = |source| FileError::Unreadable { path: path.to_owned(), source };
        let limit = max_mib << 20;
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        if bytes.len() as u64 > limit {
            return Err(FileError::TooLarge { path: path.to_owned(), max_mib });
        }
        let name = path.display().to_string();
        match str::from_utf8(&bytes) {
            Ok(text) => Ok(Self::new(name, text)),
            Err(error) => {
                let readable =
                    Self::new(name, &String::from_utf8_lossy(&bytes[..error.valid_up_to()]));
                let end = readable.text.len();
                Err(readable.error(end..end, "the file is not UTF-8 text from here on"))
            }
        }
    }

    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).to_owned();
        Self { name: name.into(), text }
    }

    /// Parses the file, unless its `version` field names a format that is unknown here.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        // A newer format may have other fields, so the version is judged before them.
        self.check_version()?;
        options().from_str(&self.text).map_err(|error| self.syntax_error(error))
    }

    /// Whether the outermost value has this field.
    pub(crate) fn has_field(&self, name: &'static str) -> bool {
        locate::span(&self.text, &[Step::Field(name)]).is_some()
    }

    /// Shows the mistake in the file's text.
    pub fn blame(&self, mistake: &Mistake) -> FileError {
        // A field left at its default is not in the text; what would contain it is.
        let span = (0..=mistake.place.len())
            .rev()
            .find_map(|depth| locate::span(&self.text, &mistake.place[..depth]));
        self.error(span.unwrap_or(0..0), &mistake.message)
    }

    fn check_version(&self) -> Result<(), FileError> {
        let Some(span) = locate::span(&self.text, &[Step::Field("version")]) else {
            return Ok(());
        };
        let message = match ron::from_str::<u64>(&self.text[span.clone()]) {
            Ok(0) => "format versions start at 1".to_owned(),
            Ok(version) if version > u64::from(FORMAT_VERSION) => format!(
                "this file has format version {version}, and this rdmasim reads up to \
                 version {FORMAT_VERSION}; use a newer rdmasim"
            ),
            _ => return Ok(()),
        };
        Err(self.error(span, &message))
    }

    fn syntax_error(&self, error: SpannedError) -> FileError {
        let end = self.offset(error.span.end);
        let message = match &error.code {
            _ if self.text.trim().is_empty() => "the file is empty".to_owned(),
            ron::Error::NoSuchStructField { expected, found, .. } => {
                unknown_name("field", found, expected)
            }
            ron::Error::NoSuchEnumVariant { expected, found, .. } => {
                unknown_name("value", found, expected)
            }
            ron::Error::MissingStructField { field, .. } => format!("missing field `{field}`"),
            ron::Error::ExpectedString => {
                r#"expected text in double quotes, such as "server" or "10us""#.to_owned()
            }
            ron::Error::ExpectedArray => r#"expected a list, such as ["a", "b"]"#.to_owned(),
            ron::Error::ExpectedIdentifier => "expected a name without quotes".to_owned(),
            ron::Error::ExceededRecursionLimit => "values are nested too deeply".to_owned(),
            other => {
                let mut message = other.to_string();
                if let Some(initial) = message.get_mut(..1) {
                    initial.make_ascii_lowercase();
                }
                message
            }
        };
        let is_cut_short =
            self.text[end..].trim().is_empty() && !self.text.trim_end().ends_with(')');
        let message = match &error.code {
            ron::Error::TrailingCharacters => message,
            ron::Error::ExpectedStringEnd => "this text has no closing quote".to_owned(),
            _ if is_cut_short && end > 0 => format!("the file ends too early: {message}"),
            _ => message,
        };
        self.error(self.offset(error.span.start).min(end)..end, &message)
    }

    fn offset(&self, position: Position) -> usize {
        let lines_before = self.text.split_inclusive('\n').take(position.line.saturating_sub(1));
        let line_start: usize = lines_before.map(str::len).sum();
        let before = self.text[line_start..].chars().take(position.col.saturating_sub(1));
        line_start + before.map(char::len_utf8).sum::<usize>()
    }

    fn error(&self, span: Range<usize>, message: &str) -> FileError {
        // Only the first line of a long value is worth showing.
        let spanned = &self.text[span.clone()];
        let start = span.end - spanned.trim_start().len();
        let end = start + spanned.trim().lines().next().map_or(0, str::len);
        let snippet = Snippet::source(&self.text)
            .path(&self.name)
            .annotation(AnnotationKind::Primary.span(start..end));
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        let title = Level::ERROR.no_name().primary_title(message);
        FileError::Invalid(Renderer::plain().render(&[title.element(snippet)]))
    }
}

fn options() -> ron::Options {
    ron::Options::default()
        .with_default_extension(Extensions::IMPLICIT_SOME)
        .with_recursion_limit(MAX_NESTING)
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
