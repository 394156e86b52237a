//! Reading RON files, with errors that point at the line and column.

mod kind;
mod locate;
mod wording;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use ron::error::{Position, SpannedError};
use ron::extensions::Extensions;
use serde::de::DeserializeOwned;

pub(crate) use kind::FileKind;
pub use locate::Step;
pub use wording::unknown_name;

/// The newest format of scenario and replay files.
pub const FORMAT_VERSION: u32 = 1;

/// A message may quote a value, which may be as long as the file.
const MAX_MESSAGE_CHARS: usize = 1000;
const MAX_NESTING: usize = 32;
/// A value of a few bytes may take a hundred once it is parsed. They are counted by their commas.
const MAX_VALUES: usize = 4_000_000;

/// Why a file was refused. The text is complete, without the leading "error: ".
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {path:?}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path:?} is larger than the limit of {max_mib} MiB")]
    TooLarge { path: PathBuf, max_mib: u64 },
    #[error("{0:?} has more than the limit of {MAX_VALUES} values")]
    TooManyValues(PathBuf),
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
        if bytes.iter().filter(|&&byte| byte == b',').count() > MAX_VALUES {
            return Err(FileError::TooManyValues(path.to_owned()));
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

    /// As [`Self::parse`], and a file of another kind is sent to its own command.
    pub(crate) fn parse_as<T: DeserializeOwned>(&self, wanted: FileKind) -> Result<T, FileError> {
        self.parse().map_err(|error| {
            let mut kinds = [wanted].into_iter().chain(FileKind::ALL);
            match kinds.find(|kind| locate::span(&self.text, kind.hallmark).is_some()) {
                Some(FileKind { name, command, .. }) if name != wanted.name => {
                    let message = format!(
                        "this is a {name} and not a {}; give it to `rdmasim {command}`",
                        wanted.name
                    );
                    self.blame(&Mistake::new([], message))
                }
                _ => error,
            }
        })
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
        let message = wording::of_syntax_error(&error.code, self.text.split_at(end));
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
