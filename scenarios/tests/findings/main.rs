//! The checks of docs/findings.md, on the programs under `findings/`.

mod buffers;
mod calls;
mod races;
