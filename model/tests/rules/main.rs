//! The rules of `docs/semantics.md`. Each test is named after those that it checks.

mod any_draws;
mod bounds;
mod completions;
mod documented;
mod errors;
mod fairness;
mod flushes;
mod harsh;
mod memory;
mod posting;
mod reliable;
mod rig;
mod shared_receives;
mod states;
mod unreliable;
mod visibility;
