//! The structs of `<infiniband/verbs.h>` that hold pointers, under the header's field names.
//!
//! Fields that change while the program holds the object are `Cell`s.

mod context;
mod domains;
mod objects;
mod requests;

pub use context::*;
pub use domains::*;
pub use objects::*;
pub use requests::*;

pub type Opaque = *mut core::ffi::c_void;
/// Says that the library's own fields behind a struct change, even if none of its own do. Without
/// it the compiler drops stores that are made through a reference to the struct.
pub type ChangesBehind = core::cell::Cell<()>;
/// Entries of an operation table that nothing calls.
type Unused<const N: usize> = [usize; N];
