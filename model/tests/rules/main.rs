//! The rules of `docs/semantics.md`. Each test is named after those that it checks.

mod any_draws;
mod rig;
