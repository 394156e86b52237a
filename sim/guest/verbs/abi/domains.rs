//! Domains other than the protection domain, and device memory.

use super::*;

#[repr(C)]
pub struct Td {
    pub context: *const Context,
    pub _behind: ChangesBehind,
}

#[repr(C)]
pub struct ParentDomainInitAttr {
    pub pd: Option<&'static Pd>,
    pub td: Option<&'static Td>,
    pub comp_mask: u32,
    pub _allocators: Unused<3>,
}

#[repr(C)]
pub struct Xrcd {
    pub context: *const Context,
    pub _behind: ChangesBehind,
}

#[repr(C)]
pub struct XrcdInitAttr {
    pub comp_mask: u32,
    pub fd: i32,
    pub oflags: i32,
}

#[repr(C)]
pub struct AllocDmAttr {
    pub length: u64,
    pub log_align_req: u32,
    pub comp_mask: u32,
}

#[repr(C)]
pub struct Dm {
    pub context: *const Context,
    pub memcpy_to_dm: unsafe extern "C" fn(&Dm, u64, *const u8, u64) -> i32,
    pub memcpy_from_dm: unsafe extern "C" fn(*mut u8, &Dm, u64, u64) -> i32,
    pub comp_mask: u32,
    pub handle: u32,
    pub _behind: ChangesBehind,
}
