//! The `rdmasim` command, used as a person would.

mod annotated;
mod bad_guests;
mod bad_input;
mod cargo;
mod claims;
mod code;
mod diagnosis;
mod explain;
mod files;
mod live;
mod replay;
mod run;
mod script;
mod setup;
mod shards;
mod ssh;
mod travel;

mod variables;
mod workspace;
