//! libibverbs. Control calls go to the supervisor; the data path goes through shared memory.
//!
//! Like the real library it trusts the program's pointers, so a wild one crashes the program.
//! "By the verbs contract" in a safety comment means what the manual page asks of the caller.

mod abi;
mod address;
mod batch;
mod buffers;
mod completion;
mod device;
mod device_memory;
mod domains;
mod events;
mod freeing;
mod lacking;
mod libc;
mod log;
mod marshal;
mod memory;
mod mlx5;
mod names;
mod poll;
mod post;
mod private;
mod qp_creation;
mod query;
mod queue_pair;
mod sanitizers;
mod shared_queue;
mod supervisor;
#[allow(dead_code, reason = "the supervisor uses the rest")]
mod wire;
mod work_queue;
mod xrc;
