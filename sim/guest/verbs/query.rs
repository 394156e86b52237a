//! Asking a device about itself, its ports and their tables.

use core::ffi::{CStr, c_char};
use core::mem::offset_of;
use core::ptr;

use super::abi::{Context, DeviceAttrEx, OdpCaps, Opaque, ValuesEx};
use super::libc::{self, EINVAL, ENODATA, set_errno};
use super::supervisor::{Errno, call, output, status, zero_or_minus_one};
use super::wire::{
    Call, DEVICE_MEMORY_BYTES, DeviceAttr, DeviceTime, GID_TYPE_ROCE_V2, Gid, GidEntry, PortAttr,
};

impl Context {
    /// An empty entry has a GID of zeros.
    pub fn gid_entry(&self, port: u32, index: u32) -> Result<GidEntry, Errno> {
        let mut entry = GidEntry::default();
        call(Call::QueryGid, [self.handle(), port.into(), index.into(), output(&mut entry)])?;
        Ok(entry)
    }

    pub fn gid_table_length(&self, port: u8) -> Result<u32, Errno> {
        Ok(self.port(port)?.gid_tbl_len)
    }

    pub fn port(&self, port: u8) -> Result<PortAttr, Errno> {
        let mut attr = PortAttr::default();
        call(Call::QueryPort, [self.handle(), port.into(), output(&mut attr)])?;
        Ok(attr)
    }

    pub fn time(&self) -> Result<DeviceTime, Errno> {
        let mut time = DeviceTime::default();
        call(Call::ReadClock, [self.handle(), output(&mut time)])?;
        Ok(time)
    }

    pub fn attributes(&self) -> Result<DeviceAttr, Errno> {
        let mut attr = DeviceAttr::default();
        call(Call::QueryDevice, [self.handle(), output(&mut attr)])?;
        Ok(attr)
    }

    fn pkey(&self, port: u8, index: u32) -> Result<u16, Errno> {
        let pkey = call(Call::QueryPkey, [self.handle(), port.into(), index.into()])?;
        Ok((pkey as u16).to_be())
    }
}

/// Gives a caller whose header has another size for `T` what it has room for, and zeros after.
///
/// # Safety
/// `out` points to `size` writable bytes.
unsafe fn write_sized<T>(value: &T, out: *mut T, size: usize) {
    // SAFETY: neither write is longer than `size`.
    unsafe {
        out.cast::<u8>().write_bytes(0, size);
        out.cast::<u8>().copy_from(ptr::from_ref(value).cast(), size.min(size_of::<T>()));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_query_device(context: &Context, attr: *mut DeviceAttr) -> i32 {
    status(call(Call::QueryDevice, [context.handle(), output(attr)]))
}

/// Every operation can meet pages on demand: SEND, receive, WRITE, READ, atomic and SRQ receive.
pub const ALL_ODP_OPERATIONS: u32 = 0x3f;

fn of_connectx(attr: DeviceAttrEx) -> DeviceAttrEx {
    const EXPLICIT_AND_IMPLICIT: u64 = 0b11;
    const ONLY_SEND: u32 = 1;
    DeviceAttrEx {
        odp_caps: OdpCaps {
            general_caps: EXPLICIT_AND_IMPLICIT,
            per_transport_caps: [ALL_ODP_OPERATIONS, 0, ONLY_SEND],
        },
        xrc_odp_caps: ALL_ODP_OPERATIONS,
        completion_timestamp_mask: u64::MAX >> 1,
        // In kHz.
        hca_core_clock: 1_000_000,
        max_dm_size: DEVICE_MEMORY_BYTES,
        ..attr
    }
}

/// As mlx5 does, it gives all the ticks as nanoseconds.
pub extern "C" fn query_rt_values(context: &Context, values: &mut ValuesEx) -> i32 {
    const RAW_CLOCK: u32 = 1;
    if values.comp_mask & !RAW_CLOCK != 0 {
        return status::<()>(Err(EINVAL));
    }
    let time =
        context.device().require_connectx("ibv_query_rt_values_ex").and_then(|()| context.time());
    status(time.map(|time| values.raw_clock = [0, time.ticks]))
}

pub unsafe extern "C" fn query_device_ex(
    context: &Context,
    _input: Opaque,
    out: *mut DeviceAttrEx,
    size: usize,
) -> i32 {
    status(context.attributes().map(|orig_attr| {
        let attr = DeviceAttrEx {
            orig_attr,
            device_cap_flags_ex: orig_attr.device_cap_flags.into(),
            phys_port_cnt_ex: orig_attr.phys_port_cnt.into(),
            ..DeviceAttrEx::default()
        };
        let attr = if context.device().is_connectx() {
            of_connectx(attr)
        } else {
            const ATOMIC_WRITE: u64 = 1 << 40;
            DeviceAttrEx { device_cap_flags_ex: attr.device_cap_flags_ex | ATOMIC_WRITE, ..attr }
        };
        // SAFETY: the header passes the size of its struct.
        unsafe { write_sized(&attr, out, size) }
    }))
}

pub unsafe extern "C" fn query_port(
    context: &Context,
    port: u8,
    out: *mut PortAttr,
    size: usize,
) -> i32 {
    // SAFETY: the header passes the size of its struct.
    status(context.port(port).map(|attr| unsafe { write_sized(&attr, out, size) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_query_port(context: &Context, port: u8, out: *mut PortAttr) -> i32 {
    // SAFETY: the callers of this symbol have a struct that ends before `port_cap_flags2`.
    unsafe { query_port(context, port, out, offset_of!(PortAttr, port_cap_flags2)) }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_query_gid(context: &Context, port: u8, index: u32, gid: &mut Gid) -> i32 {
    zero_or_minus_one(context.gid_entry(port.into(), index).map(|entry| *gid = entry.gid))
}

/// The type as sysfs has it: 1 for RoCE v2, otherwise 0.
pub extern "C" fn query_gid_type(context: &Context, port: u8, index: u32, kind: &mut u32) -> i32 {
    let entry = context.gid_entry(port.into(), index);
    zero_or_minus_one(entry.map(|entry| *kind = (entry.gid_type == GID_TYPE_ROCE_V2).into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _ibv_query_gid_ex(
    context: &Context,
    port: u32,
    index: u32,
    out: *mut GidEntry,
    flags: u32,
    size: usize,
) -> i32 {
    if flags != 0 || size < size_of::<GidEntry>() {
        return EINVAL;
    }
    let entry = context.gid_entry(port, index);
    let entry = entry.and_then(|entry| if entry.gid == [0; 16] { Err(ENODATA) } else { Ok(entry) });
    // SAFETY: the header passes the size of its struct.
    status(entry.map(|entry| unsafe { write_sized(&entry, out, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _ibv_query_gid_table(
    context: &Context,
    out: *mut GidEntry,
    capacity: usize,
    flags: u32,
    size: usize,
) -> isize {
    let fill = || {
        if flags != 0 || size < size_of::<GidEntry>() {
            return Err(EINVAL);
        }
        let mut count = 0;
        for port in 1..=context.attributes()?.phys_port_cnt {
            for index in 0..context.gid_table_length(port)? {
                let entry = context.gid_entry(port.into(), index)?;
                if entry.gid == [0; 16] {
                    continue;
                }
                if count == capacity {
                    return Err(EINVAL);
                }
                // SAFETY: by the verbs contract there are `capacity` entries of that size.
                unsafe { write_sized(&entry, out.byte_add(count * size), size) };
                count += 1;
            }
        }
        Ok(count as isize)
    };
    fill().unwrap_or_else(|errno| -errno as isize)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_query_pkey(context: &Context, port: u8, index: u32, out: &mut u16) -> i32 {
    zero_or_minus_one(context.pkey(port, index).map(|pkey| *out = pkey))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_pkey_index(context: &Context, port: u8, wanted: u16) -> i32 {
    // The query past the end of the table fails, and sets `errno`.
    let pkey_at = |index| context.pkey(port, index).inspect_err(|&errno| set_errno(errno)).ok();
    (0..).map_while(pkey_at).position(|pkey| pkey == wanted).map_or(-1, |index| index as i32)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_sysfs_path() -> *const c_char {
    c"/sys".as_ptr()
}

/// Returns the length without the final newline, or -1 if the text does not fit.
#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_read_sysfs_file(
    directory: *const c_char,
    file: *const c_char,
    buffer: *mut u8,
    size: usize,
) -> i32 {
    const FORMAT: &CStr = c"%s/%s";
    let mut path = [0; 4096];
    // SAFETY: the caller passes two C strings, and a buffer of `size` bytes.
    unsafe {
        libc::snprintf(path.as_mut_ptr(), path.len(), FORMAT.as_ptr(), directory, file);
        let fd = libc::open(path.as_ptr().cast(), libc::O_CLOEXEC);
        if fd < 0 {
            return -1;
        }
        let length = libc::read(fd, buffer, size);
        libc::close(fd);
        let Ok(length @ 1..) = usize::try_from(length) else { return length as i32 };
        let end = length - usize::from(*buffer.add(length - 1) == b'\n');
        if end == size {
            return -1;
        }
        *buffer.add(end) = 0;
        end as i32
    }
}
