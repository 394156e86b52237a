//! What users have stored with a release still opens.

use rdmasim_scenarios::{INCIDENTS, Incident, Run};

#[test]
fn released_files_still_show_each_incidents_failure() {
    for name in INCIDENTS {
        let incident = Incident::build(name);
        let results = Run::command("report", &[&incident.released("results.jsonl")]).finish();
        let recorded = results.assert_failed_with(&[]);
        let replay = Run::replay(incident.released("replay.ron")).finish();
        assert_eq!(replay.assert_failed_with(&[]).kind, recorded.kind, "{replay}");
    }
}
