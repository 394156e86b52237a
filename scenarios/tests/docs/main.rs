//! The README and docs/: commands work as shown, RON loads, and what they point at exists.
//!
//! A command that is not run has a test of its own, named `only_checked`.

mod checkout;
mod page;

use std::fs;
use std::process::{Command, ExitCode};

use libtest_mimic::Arguments;
use rdmasim_replay::{Document, Scenario, Script};
use rdmasim_scenarios::{cli_path, source_path, trial};

use checkout::Checkout;
use page::{Example, Page};

/// They take minutes, or need a network or a cluster.
const NEVER_RUN: [&str; 4] = ["cargo", "just", "sbatch", "apt-get"];
const NEED_DEBIAN: [&str; 3] = [" --gdb", " ib_", " ibv_"];
/// All of their commands need Debian's packages.
const ON_SYSTEMS: [&str; 4] = ["mpi", "ucx", "storage", "bugs-found"];
/// Their commands take minutes in all, and run with `--include-ignored`.
const SLOW: [&str; 2] = ["ucx", "bugs-found"];
const FOLDERS: [&str; 7] =
    ["docs/", "examples/", "model/", "replay/", "scenarios/", "sim/", "slurm/"];

fn can_run(page: &str, Example { line, .. }: &Example) -> bool {
    let needs_debian = ON_SYSTEMS.contains(&page) || NEED_DEBIAN.iter().any(|it| line.contains(it));
    !line.split(' ').any(|word| NEVER_RUN.contains(&word))
        && (cfg!(feature = "conformance") || !needs_debian)
}

fn examples_work(page: &Page, examples: &[Example]) {
    let checkout = Checkout::new(examples);
    for (_, text) in page.blocks().filter(|&(language, _)| language == "ron") {
        // Such a comment gives it a name that commands may use.
        if let Some((name, _)) = text.strip_prefix("// ").and_then(|rest| rest.split_once('\n')) {
            checkout.0.write(name, text);
        }
    }
    examples.iter().for_each(|example| checkout.run(example));
}

fn ron_loads(text: &str) {
    let document = Document::new("example.ron", text);
    if let (Err(one), Err(other)) = (Scenario::parse(&document), Script::from_document(&document)) {
        panic!("it is no scenario: {one}\nand no script: {other}");
    }
}

fn link_resolves(page: &Page, link: &str) {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    assert!(target.exists(), "no file for {link}");
    assert!(anchor.is_empty() || Page::read(&target).anchors().any(|it| it == anchor), "no {link}");
}

/// Checks a command or a path without running it. Other code is left alone.
fn names_exist(code: &str) {
    match Vec::from_iter(code.split_whitespace())[..] {
        ["rdmasim", ref arguments @ ..] => parses(arguments),
        ["cargo", ref arguments @ ..] if arguments.first() == Some(&"rdmasim") => parses(arguments),
        ["sbatch", ref words @ ..] if code.contains("campaign.sbatch") => {
            let arguments = words.iter().skip_while(|word| !word.ends_with(".sbatch")).skip(2);
            parses(&Vec::from_iter(["run"].into_iter().chain(arguments.copied())));
        }
        ["just", recipe, ..] => {
            let justfile = fs::read_to_string(source_path("../justfile")).unwrap();
            let mut names = justfile.lines().filter_map(|line| line.split([' ', ':']).next());
            assert!(names.any(|name| name == recipe), "no recipe for `{code}`");
        }
        ["cargo", "test", ref words @ ..] if words.contains(&"rdmasim-scenarios") => {
            for pair in words.windows(2).filter(|pair| pair[0] == "--test") {
                let test = source_path("tests").join(pair[1]);
                assert!(test.is_dir() || test.with_extension("rs").exists(), "no test in `{code}`");
            }
        }
        [path] if FOLDERS.iter().any(|it| path.starts_with(it)) && !path.contains('*') => {
            assert!(source_path("..").join(path).exists(), "no {path}");
        }
        _ => {}
    }
}

/// The real parser takes the words before `--help`, which lists those that a synopsis brackets.
fn parses(words: &[&str]) {
    let words = shell_words::split(&words.join(" ")).unwrap();
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let own = words.split(|&word| ["--", "|", ">"].contains(&word)).next().unwrap();
    let (given, optional) = own.split_at(own.iter().take_while(|it| !is_placeholder(it)).count());
    let output = Command::new(cli_path()).args(given).arg("--help").output().unwrap();
    assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
    let help = String::from_utf8(output.stdout).unwrap();
    let options = optional.iter().map(|word| word.trim_matches(['[', ']']));
    for option in options.filter(|word| word.starts_with('-') && *word != "--") {
        assert!(help.split([' ', '\n', ',']).any(|it| it == option), "{words:?}: no {option}");
    }
}

fn is_placeholder(word: &str) -> bool {
    word.starts_with('[') || word == "SHELL"
}

fn references_hold(page: &Page) {
    page.blocks().filter(|&(language, _)| language == "ron").for_each(|(_, text)| ron_loads(text));
    page.links().filter(|link| !link.contains("://")).for_each(|link| link_resolves(page, link));
    page.mentions().for_each(names_exist);
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for page in Page::all() {
        let name = page.path.file_stem().unwrap().display().to_string();
        let (run, checked): (Vec<_>, Vec<_>) =
            page.examples().into_iter().partition(|it| can_run(&name, it));
        for Example { line, .. } in checked {
            trials.push(trial(&name, &format!("only_checked::{line}"), move || names_exist(&line)));
        }
        if !run.is_empty() {
            let page = page.clone();
            let test = trial(&name, "examples_work", move || examples_work(&page, &run));
            trials.push(test.with_ignored_flag(SLOW.contains(&name.as_str())));
        }
        trials.push(trial(&name, "references_hold", move || references_hold(&page)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
