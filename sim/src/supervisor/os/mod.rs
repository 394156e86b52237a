//! The state of the virtual operating system: hosts, processes, threads and what they hold.

pub mod agenda;
pub mod call;
pub mod descriptors;
pub mod lifecycle;
pub mod machine;
pub mod mappings;
pub mod old_pages;
pub mod output;
pub mod processes;
pub mod registers;
pub mod remapping;
pub mod threads;
pub mod vfork;
