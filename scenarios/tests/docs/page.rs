//! As much of Markdown as the pages use.

use std::fs;
use std::path::{Path, PathBuf};

use rdmasim_scenarios::source_path;

#[derive(Clone)]
pub struct Page {
    pub path: PathBuf,
    text: String,
}

/// A line of an `sh` block, or one that starts with `$` in any other.
#[derive(Clone)]
pub struct Example {
    pub line: String,
    /// 0, unless the line ends in `# exits with N`.
    pub status: i32,
    /// The lines below it.
    pub output: Vec<String>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let docs = fs::read_dir(source_path("../docs")).unwrap().map(|entry| entry.unwrap().path());
        let mut paths = Vec::from_iter(docs.filter(|path| path.extension() == Some("md".as_ref())));
        paths.sort();
        [source_path("../README.md")].iter().chain(&paths).map(|path| Self::read(path)).collect()
    }

    pub fn read(path: &Path) -> Self {
        Self { path: path.to_owned(), text: fs::read_to_string(path).unwrap() }
    }

    /// Each with its language.
    pub fn blocks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
    }

    fn prose(&self) -> impl Iterator<Item = &str> {
        self.text.split("```").step_by(2)
    }

    /// Code within prose, and the lines of synopses.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        let synopses = self.blocks().filter(|(language, _)| ["", "text"].contains(language));
        let spans = self.prose().flat_map(|text| text.split('`').skip(1).step_by(2));
        spans.chain(synopses.flat_map(|(_, body)| body.lines()))
    }

    pub fn examples(&self) -> Vec<Example> {
        let mut examples = Vec::new();
        for (language, body) in self.blocks() {
            if language == "sh" {
                let lines = body.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
                examples.extend(lines.map(Example::new));
            } else {
                examples.extend(format!("\n{body}").split("\n$ ").skip(1).map(Example::new));
            }
        }
        examples
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        let targets = self.prose().flat_map(|text| text.split("](").skip(1));
        targets.map(|rest| rest.split_once(')').unwrap().0)
    }

    /// As GitHub makes them from the headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        let headings = self.prose().flat_map(str::lines).filter(|line| line.starts_with('#'));
        headings.map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
        })
    }
}

impl Example {
    fn new(text: &str) -> Self {
        let mut lines = text.lines();
        let first = lines.next().unwrap();
        let (line, comment) = first.split_once(" # ").unwrap_or((first, ""));
        Self {
            line: line.trim().replace("cargo run --release -- ", "rdmasim "),
            status: comment.split_once("exits with ").map_or(0, |(_, it)| it.parse().unwrap()),
            output: lines.map(str::to_owned).collect(),
        }
    }
}
