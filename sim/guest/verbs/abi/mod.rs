//! The structs of `<infiniband/verbs.h>` that hold pointers, under the header's field names.
//!
//! Fields that change while the program holds the object are `Cell`s.

mod context;
mod objects;
mod requests;

pub use context::*;
pub use objects::*;
pub use requests::*;

pub type Opaque = *mut core::ffi::c_void;
/// Entries of an operation table that nothing calls.
type Unused<const N: usize> = [usize; N];
