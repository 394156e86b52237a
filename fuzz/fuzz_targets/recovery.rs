#![no_main]

use rdmasim_fuzz::journal::{Version, cluster};

rdmasim::fuzz_target!(|sim| cluster(sim, Version::Buggy));
