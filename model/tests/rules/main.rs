//! The rules of `docs/semantics.md`. A test is named after those that it checks.

mod addresses;
mod choices;
mod completions;
mod diagnoses;
mod documented;
mod errors;
mod fabric;
mod fairness;
mod flushes;
mod harsh;
mod journal;
mod memory;
mod multicast;
mod objects;
mod order;
mod posting;
mod recovery;
mod reliable;
mod rig;
mod shared_receives;
mod states;
mod unreliable;
mod visibility;
mod windows;
mod with_any_draws;
mod with_any_requests;
