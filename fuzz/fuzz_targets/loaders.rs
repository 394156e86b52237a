//! Any text, as a scenario, a replay file and a model script. Each loader refuses it with a
//! message, or gives a value that can be used, and that survives being written and read again.
#![no_main]

use rdmasim_model::Model;
use rdmasim_replay::{Document, ReplayFile, Scenario, Script};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let document = Document::new("input.ron", &String::from_utf8_lossy(bytes));
    let outcomes = [
        Scenario::parse(&document).map(check_scenario),
        ReplayFile::parse(&document).map(check_replay),
        Script::from_document(&document).map(drop),
    ];
    for refusal in outcomes.into_iter().filter_map(Result::err) {
        assert!(refusal.to_string().contains("input.ron"), "{refusal}");
    }
});

fn check_scenario(scenario: Scenario) {
    Model::new(scenario.topology(), scenario.profile.unwrap_or_default().into());
    assert_eq!(scenario.clone().complete().unwrap(), scenario);
}

fn check_replay(file: ReplayFile) {
    let text = file.to_ron("rdmasim replay input.ron").unwrap();
    assert_eq!(ReplayFile::parse(&Document::new("written.ron", &text)).unwrap(), file);
    check_scenario(file.scenario);
}
