//! Listing, opening and querying devices.

use core::ffi::{CStr, c_char};
use core::mem::{offset_of, transmute};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::abi::{Context, ContextOps, Device, DeviceAttrEx, Opaque, VerbsContext};
use super::libc::{self, EINVAL, ENODATA, ENOMEM, Mutex};
use super::supervisor::{Errno, call, create, or_null, output, status, zero_or_minus_one};
use super::wire::{
    Call, ContextInfo, DeviceAttr, DeviceInfo, GID_TYPE_ROCE_V2, Gid, GidEntry, PortAttr,
};
use super::{completion, lacking, memory, post, queue_pair};

const NODE_CA: i32 = 1;
const TRANSPORT_IB: i32 = 0;
const MAX_DEVICES: usize = 256;

/// libmlx5 and libefa know their devices by the word after the `ibv_device`, so it matches none.
#[repr(C)]
struct SimulatedDevice {
    device: Device,
    provider_private: [usize; 6],
    index: u32,
    guid: u64,
}

#[repr(C)]
struct OpenDevice {
    verbs: VerbsContext,
    handle: u32,
}

/// Never freed: a context outlives the list, and librdmacm compares devices across lists.
static DEVICES: [AtomicPtr<SimulatedDevice>; MAX_DEVICES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_DEVICES];

impl Device {
    fn simulated(&self) -> &SimulatedDevice {
        // SAFETY: every device that a program has came from `DEVICES`.
        unsafe { &*ptr::from_ref(self).cast() }
    }
}

impl Context {
    fn open_device(&self) -> *mut OpenDevice {
        let offset = offset_of!(OpenDevice, verbs.context);
        ptr::from_ref(self).wrapping_byte_sub(offset).cast_mut().cast()
    }

    pub fn handle(&self) -> u64 {
        // SAFETY: every context that a program has came from `ibv_open_device`.
        unsafe { (*self.open_device()).handle.into() }
    }

    /// An empty entry has a GID of zeros.
    pub fn gid_entry(&self, port: u32, index: u32) -> Result<GidEntry, Errno> {
        let mut entry = GidEntry::default();
        call(Call::QueryGid, [self.handle(), port.into(), index.into(), output(&mut entry)])?;
        Ok(entry)
    }

    pub fn gid_table_length(&self, port: u8) -> Result<u32, Errno> {
        Ok(self.port(port)?.gid_tbl_len)
    }

    fn port(&self, port: u8) -> Result<PortAttr, Errno> {
        let mut attr = PortAttr::default();
        call(Call::QueryPort, [self.handle(), port.into(), output(&mut attr)])?;
        Ok(attr)
    }

    fn attributes(&self) -> Result<DeviceAttr, Errno> {
        let mut attr = DeviceAttr::default();
        call(Call::QueryDevice, [self.handle(), output(&mut attr)])?;
        Ok(attr)
    }

    fn pkey(&self, port: u8, index: u32) -> Result<u16, Errno> {
        let pkey = call(Call::QueryPkey, [self.handle(), port.into(), index.into()])?;
        Ok((pkey as u16).to_be())
    }
}

/// `format` takes exactly one argument, of the type given.
macro_rules! formatted {
    ($size:literal, $format:literal, $argument:expr) => {{
        let mut text = [0; $size];
        // SAFETY: the size is the buffer's, and the argument suits the format.
        unsafe { libc::snprintf(text.as_mut_ptr(), text.len(), $format.as_ptr(), $argument) };
        text
    }};
}

fn describe(index: u32, info: &DeviceInfo) -> SimulatedDevice {
    // SAFETY: both are 64 plain bytes.
    let name = unsafe { transmute::<[[u8; 32]; 2], [u8; 64]>(info.name) };
    let device = Device {
        _ops: [0; 2],
        node_type: NODE_CA,
        transport_type: TRANSPORT_IB,
        name,
        dev_name: formatted!(64, c"uverbs%u", index),
        dev_path: formatted!(256, c"/sys/class/infiniband_verbs/uverbs%u", index),
        ibdev_path: formatted!(256, c"/sys/class/infiniband/%s", name.as_ptr()),
    };
    SimulatedDevice { device, provider_private: [0; 6], index, guid: info.guid }
}

fn discover_devices() -> Result<&'static [AtomicPtr<SimulatedDevice>], Errno> {
    for (index, slot) in DEVICES.iter().enumerate() {
        let mut info = DeviceInfo::default();
        let count = call(Call::DescribeDevice, [output(&mut info), index as u64])? as usize;
        if index < count && slot.load(Relaxed).is_null() {
            let device = create(|_| Ok(describe(index as u32, &info)));
            if device.is_null() {
                return Err(ENOMEM);
            }
            if slot.compare_exchange(ptr::null_mut(), device, Relaxed, Relaxed).is_err() {
                // SAFETY: another thread was first, so nobody has seen this one.
                unsafe { libc::free(device.cast()) };
            }
        }
        if index + 1 >= count {
            return Ok(&DEVICES[..count]);
        }
    }
    Ok(&DEVICES)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_device_list(count: Option<&mut i32>) -> *mut *mut Device {
    let devices = discover_devices();
    if let Some(count) = count {
        *count = devices.map_or(0, |devices| devices.len() as i32);
    }
    or_null(devices.and_then(|devices| {
        let list = libc::malloc((devices.len() + 1) * size_of::<usize>()).cast::<*mut Device>();
        if list.is_null() {
            return Err(ENOMEM);
        }
        let entries = devices.iter().map(|device| device.load(Relaxed).cast());
        for (index, entry) in entries.chain([ptr::null_mut()]).enumerate() {
            // SAFETY: the list has room for each device and the terminator.
            unsafe { list.add(index).write(entry) };
        }
        Ok(list)
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_free_device_list(list: *mut *mut Device) {
    // SAFETY: by the verbs contract it came from `ibv_get_device_list`.
    unsafe { libc::free(list.cast()) }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_device_name(device: &Device) -> *const u8 {
    device.name.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_device_guid(device: &Device) -> u64 {
    device.simulated().guid
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_device_index(device: &Device) -> u32 {
    device.simulated().index
}

const CONTEXT_OPS: ContextOps = ContextOps {
    _compat_query_device: ibv_query_device,
    _compat_query_port: ibv_query_port,
    _compat_alloc_pd: [0; 5],
    alloc_mw: memory::alloc_mw,
    bind_mw: post::bind_mw,
    dealloc_mw: memory::dealloc_mw,
    _compat_create_cq: [0; 1],
    poll_cq: completion::poll_cq,
    req_notify_cq: completion::req_notify_cq,
    _compat_cq_event: [0; 7],
    post_srq_recv: post::post_srq_recv,
    _compat_create_qp: [0; 4],
    post_send: post::post_send,
    post_recv: post::post_recv,
    _compat_create_ah: [0; 5],
};

fn extended(context: Context) -> VerbsContext {
    VerbsContext {
        query_port,
        advise_mr: lacking::ibv_advise_mr,
        alloc_null_mr: lacking::ibv_alloc_null_mr,
        read_counters: [0; 2],
        create_counters: lacking::ibv_create_counters,
        destroy_counters: [0; 2],
        alloc_dm: lacking::ibv_alloc_dm,
        free_dm: [0; 3],
        create_flow_action_esp: lacking::ibv_create_flow_action_esp,
        modify_qp_rate_limit: lacking::ibv_modify_qp_rate_limit,
        alloc_parent_domain: lacking::ibv_alloc_parent_domain,
        dealloc_td: [0; 1],
        alloc_td: lacking::ibv_alloc_td,
        modify_cq: lacking::ibv_modify_cq,
        post_srq_ops: lacking::post_srq_ops,
        destroy_rwq_ind_table: [0; 1],
        create_rwq_ind_table: lacking::ibv_create_rwq_ind_table,
        destroy_wq: [0; 2],
        create_wq: lacking::ibv_create_wq,
        query_rt_values: lacking::ibv_query_rt_values_ex,
        create_cq_ex: completion::create_cq_ex,
        _priv: [0; 1],
        query_device_ex,
        ibv_destroy_flow: [0; 2],
        ibv_create_flow: lacking::ibv_create_flow,
        _placeholder1: [0; 1],
        open_qp: lacking::ibv_open_qp,
        create_qp_ex: queue_pair::create_qp_ex,
        get_srq_num: lacking::ibv_get_srq_num,
        create_srq_ex: lacking::ibv_create_srq_ex,
        open_xrcd: lacking::ibv_open_xrcd,
        close_xrcd: [0; 2],
        sz: size_of::<VerbsContext>(),
        context,
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_open_device(device: &Device) -> *mut Context {
    let open = create(|_| {
        let mut info = ContextInfo::default();
        let handle = call(Call::OpenDevice, [device.simulated().index.into(), output(&mut info)])?;
        let context = Context {
            device,
            ops: CONTEXT_OPS,
            cmd_fd: info.cmd_fd,
            async_fd: info.async_fd,
            num_comp_vectors: info.completion_vectors,
            mutex: Mutex::default(),
            abi_compat: usize::MAX,
        };
        Ok(OpenDevice { verbs: extended(context), handle: handle as u32 })
    });
    if open.is_null() {
        return ptr::null_mut();
    }
    open.wrapping_byte_add(offset_of!(OpenDevice, verbs.context)).cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_close_device(context: *mut Context) -> i32 {
    // SAFETY: by the verbs contract the context is open, and owns its descriptors.
    unsafe {
        libc::close((*context).cmd_fd);
        libc::close((*context).async_fd);
        libc::free((*context).open_device().cast());
    }
    0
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
extern "C" fn ibv_query_device(context: &Context, attr: *mut DeviceAttr) -> i32 {
    status(call(Call::QueryDevice, [context.handle(), output(attr)]))
}

unsafe extern "C" fn query_device_ex(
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
        // SAFETY: the header passes the size of its struct.
        unsafe { write_sized(&attr, out, size) }
    }))
}

unsafe extern "C" fn query_port(
    context: &Context,
    port: u8,
    out: *mut PortAttr,
    size: usize,
) -> i32 {
    // SAFETY: the header passes the size of its struct.
    status(context.port(port).map(|attr| unsafe { write_sized(&attr, out, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_query_port(context: &Context, port: u8, out: *mut PortAttr) -> i32 {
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
    let length = context.port(port).map_or(0, |attr| attr.pkey_tbl_len);
    let found = (0..length).find(|&index| context.pkey(port, index.into()) == Ok(wanted));
    found.map_or(-1, i32::from)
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
