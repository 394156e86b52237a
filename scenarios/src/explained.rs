//! Shrinks and explains a failure, and checks what is promised of both.

use serde_json::Value;

use crate::{Outcome, Run};

const MOST_CHOICES: u64 = 5;
const SCREEN: usize = 40;
/// The code that led to a failure comes on top, if no help names the fix.
const MOST_QUOTED: usize = 100;

pub struct Explained {
    pub text: String,
    /// Of `shrink`, whose directory holds the shrunk file.
    pub shrunk: Outcome,
}

impl Explained {
    /// `run` must fail on `seed`. All shrinking is left to `shrink`.
    #[track_caller]
    pub fn of(run: Run, seed: u64) -> Self {
        let whole = run.seed(seed).flag("--no-shrink").finish();
        let file = whole.assert_failed_with(&[]).replay;
        let shrunk = Run::command("shrink", &[&file]).option("-o", "shrunk.ron").finish();
        let counts: Value = serde_json::from_str(&shrunk.assert_status(0).stdout).unwrap();
        assert!(counts["choices_after"].as_u64().unwrap() <= MOST_CHOICES, "{shrunk}");

        let failure = shrunk.report().failures.remove(0);
        failure.assert_replays();

        let explained = Run::command("explain", &[&failure.replay]).finish_as_text();
        let text = explained.assert_status(0).stdout.clone();
        let quoted = text.lines().filter(|line| is_source(line) || *line == "...").count();
        let on_top = if text.contains("= assumed: ") { 0 } else { quoted.min(MOST_QUOTED) };
        assert!(text.lines().count() <= SCREEN + on_top, "{text}");
        for part in ["  --> ", "\nevents:\n"] {
            assert!(text.contains(part), "{part:?} is missing from\n{text}");
        }
        assert!(!text.contains("none is proved") || text.contains("\nseen: "), "{text}");
        Self { text, shrunk }
    }

    /// The text without its line breaks, choices and figures, which any change to the model or to
    /// what seeds draw may move. Lines of `.c` files stay.
    pub fn stable_text(&self) -> String {
        let text = self.text.replace("\n       ", " ");
        let lines = text.lines().filter(|line| !line.contains(" by chance, "));
        lines.map(|line| without_figures(line) + "\n").collect()
    }
}

fn is_source(line: &str) -> bool {
    let rest = line.trim_start_matches([' ', '.']).trim_start_matches(char::is_numeric);
    rest.trim_start().starts_with('|')
}

/// Masks what any change to the model may move, and squeezes spaces.
pub fn without_figures(line: &str) -> String {
    if is_source(line) {
        return line.to_owned();
    }
    let mut text = String::new();
    for piece in line.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        let is_kept = [".c:", "-", "status "].iter().any(|before| text.ends_with(before));
        match word {
            "µs" | "ms" => text += &piece.replacen(word, "µs", 1),
            _ if word.starts_with(char::is_numeric) && !is_kept => {
                text += &piece.replacen(word, "_", 1)
            }
            _ if piece == " " && text.ends_with(' ') => {}
            _ => text += piece,
        }
    }
    text
}
