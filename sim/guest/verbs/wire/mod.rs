//! What the libibverbs half of the guest library and the supervisor say to each other.
//!
//! Both sides compile these files. Only the supervisor has dependencies, so only there do the
//! types get the traits that read them from untrusted bytes.

/// Declares C structs without implicit padding, for which any bytes are a valid value.
macro_rules! plain {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Default)]
        #[cfg_attr(
            not(guest),
            derive(
                zerocopy::FromBytes,
                zerocopy::IntoBytes,
                zerocopy::Immutable,
                zerocopy::KnownLayout
            )
        )]
        pub struct $name { $($fields)* }
    )*};
}

mod attributes;
mod calls;
mod kernel;
mod rings;

pub use attributes::*;
pub use calls::*;
pub use kernel::*;
pub use rings::*;
