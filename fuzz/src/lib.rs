//! The clusters that the targets search. docs/fuzzing.md lists the targets.

pub mod journal;
mod link;

use rdmasim::Sim;
use rdmasim_replay::{Document, Scenario};
use rdmasim_scenarios::{build_incident, source_path};

/// The `buggy.ron` of an incident. Its programs are compiled beside it, where a replay finds them.
pub fn incident(sim: &mut Sim, name: &str) {
    let directory = source_path("incidents").join(name);
    build_incident(name, &directory);
    let document = Document::read(&directory.join("buggy.ron"), Scenario::MAX_FILE_MIB).unwrap();
    for mut described in Scenario::parse(&document).unwrap().hosts {
        described.command[0] = directory.join(&described.command[0]).display().to_string();
        let host = sim.program(&described.name, described.command);
        for nic in described.nics {
            host.nic(&format!("mtu: {:?}", nic.mtu));
        }
    }
}
