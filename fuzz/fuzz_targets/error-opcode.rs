#![no_main]

rdmasim::fuzz_target!(|sim| rdmasim_fuzz::incident(sim, "error-opcode"));
