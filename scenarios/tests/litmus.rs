//! Each litmus test has exactly the outcomes that its file allows.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rdmasim_model::ProfileName;
use rdmasim_replay::{Claim, Document, Observations, Script};

fn files() -> BTreeSet<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("litmus");
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// An outcome leaves out the built-in observations that are 0.
fn as_observed(outcome: &Observations) -> String {
    let mut outcome = outcome.clone();
    outcome.0.retain(|name, value| !name.contains('.') || *value != 0);
    outcome.to_string()
}

/// The quick suite goes only as deep as the allowed outcomes need.
const FIRST_DEPTH: u8 = if cfg!(feature = "thorough") { 2 } else { 1 };

fn check(path: &Path, profile: ProfileName) {
    let script = Script::from_document(&Document::read(path, 1).unwrap()).unwrap();
    let possible = script.expectations(profile).filter(|expected| expected.is != Claim::Forbidden);
    let allowed: BTreeSet<_> = possible.map(|expected| as_observed(&expected.outcome)).collect();
    let mut exploration = script.explore(profile, FIRST_DEPTH);
    if exploration.outcomes.len() < allowed.len() {
        exploration = script.explore(profile, script.depth);
    }
    let seen: BTreeSet<_> = exploration.outcomes.keys().map(as_observed).collect();
    assert_eq!(seen, allowed, "{path:?}");
    assert!(script.expectations(profile).all(|expected| expected.holds(&exploration)), "{path:?}");
}

fn check_all(profile: ProfileName) {
    files().iter().for_each(|path| check(path, profile));
}

#[test]
fn litmus_tests_under_mlx5() {
    check_all(ProfileName::Mlx5);
}

#[test]
fn litmus_tests_under_portable() {
    check_all(ProfileName::Portable);
}

#[test]
fn litmus_tests_under_spec() {
    check_all(ProfileName::Spec);
}
