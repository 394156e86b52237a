//! Parts the options of `rdmasim run` from the arguments of `cargo test`.

use std::collections::BTreeMap;

use clap::error::ErrorKind;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};

use crate::cli::arguments::RunArguments;

const EXAMPLES: &str = "\
Examples:
  cargo rdmasim test
  cargo rdmasim test --seeds 1000 --workspace loopback
  cargo rdmasim test --for 10m --release -- --ignored";

/// Run a crate's tests under the simulator, each over many seeds.
///
/// Any other argument goes to `cargo test`.
#[derive(Parser)]
#[command(name = "cargo rdmasim test", version)]
#[command(override_usage = "cargo rdmasim test [OPTIONS] [CARGO TEST ARGS]")]
#[command(after_help = EXAMPLES)]
pub(super) struct TestArguments {
    #[command(flatten)]
    pub(super) run: RunArguments,
    /// Build with this profile of cargo's
    #[arg(long, value_name = "NAME")]
    cargo_profile: Option<String>,
    #[arg(skip)]
    pub(super) for_cargo: Vec<String>,
}

impl TestArguments {
    /// Exits if they ask for help or make no sense.
    pub(super) fn from_words(words: &[String]) -> Self {
        let mut grammar = Self::command()
            .mut_group("subject", |subject| subject.required(false))
            .mut_args(|it| if it.is_positional() { it.hide(true) } else { it });
        grammar.build();
        // Cargo puts the subcommand's name first.
        let words = words.strip_prefix(&["rdmasim".to_owned()]).unwrap_or(words);
        let after_test = words.strip_prefix(&["test".to_owned()]);
        let (mut ours, mut for_cargo) = (vec!["test".to_owned()], Vec::new());
        let mut rest = after_test.unwrap_or(words).iter().cloned();
        while let Some(word) = rest.next() {
            match grammar.get_arguments().find(|option| is_named_by(option, &word)) {
                Some(option) if option.get_action().takes_values() && !word.contains('=') => {
                    ours.extend([word].into_iter().chain(rest.next()))
                }
                Some(_) => ours.push(word),
                None if word == "--" => for_cargo.extend([word].into_iter().chain(&mut rest)),
                None => for_cargo.push(word),
            }
        }
        let matches = grammar.try_get_matches_from_mut(ours).unwrap_or_else(|error| error.exit());
        if after_test.is_none() {
            grammar.error(ErrorKind::InvalidSubcommand, "the only subcommand is `test`").exit();
        }
        let arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        for_cargo.splice(..0, arguments.cargo_profile.iter().map(|it| format!("--profile={it}")));
        Self { for_cargo, ..arguments }
    }

    pub(super) fn variables(&self) -> BTreeMap<String, String> {
        self.run.env.iter().cloned().collect()
    }
}

fn is_named_by(option: &Arg, word: &str) -> bool {
    let long = word.strip_prefix("--").and_then(|rest| rest.split('=').next());
    long.is_some() && option.get_long() == long
        || option.get_short().is_some_and(|short| word == format!("-{short}"))
}
