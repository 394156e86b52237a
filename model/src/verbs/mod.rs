//! The vocabulary of the verbs API. Numeric values are those of the C ABI.

/// Declares an enum with the C ABI's values, which displays as its C name without the prefix.
macro_rules! c_enum {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $value:literal $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[repr(u32)]
        pub enum $name {
            $($variant = $value,)+
        }

        impl $name {
            pub fn from_raw(raw: u32) -> Option<Self> {
                match raw {
                    $($value => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $text,)+
                })
            }
        }
    };
}
pub(crate) use c_enum;

mod attributes;
mod completion;
mod device;
mod ids;
mod kinds;
mod notice;
mod refusal;
mod work_request;

pub use attributes::*;
pub use completion::*;
pub use device::*;
pub use ids::*;
pub use kinds::*;
pub use notice::*;
pub use refusal::*;
pub use work_request::*;
