//! Compiles the incidents' programs next to their scenario files.

use rdmasim_scenarios::{INCIDENTS, build_incident, source_path};

fn main() {
    for incident in INCIDENTS {
        let directory = source_path("incidents").join(incident);
        build_incident(incident, &directory);
        println!("built {}", directory.display());
    }
}
