//! What the guest library and the supervisor agree on. Both compile the same files.

mod identity;
#[path = "../../guest/protocol.rs"]
mod protocol;
#[allow(dead_code, reason = "the guest library uses the rest")]
#[path = "../../guest/verbs/wire/mod.rs"]
pub mod wire;

pub use identity::Identity;
pub use protocol::*;
pub use wire::Call as Verb;
