//! Listing, opening and closing devices.

use core::mem::{offset_of, transmute};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use super::abi::{Context, ContextOps, Device, VerbsContext};
use super::libc::{self, ENOMEM, Mutex};
use super::query::{
    ibv_query_device, ibv_query_port, query_device_ex, query_port, query_rt_values,
};
use super::supervisor::{Errno, call, create, or_null, output, report_lack};
use super::wire::{Call, ContextInfo, DeviceInfo, LACKED_BY_GENERIC};
use super::{
    completion, device_memory, domains, lacking, memory, poll, post, qp_creation, shared_queue, xrc,
};

const NODE_CA: i32 = 1;
const TRANSPORT_IB: i32 = 0;
const MAX_DEVICES: usize = 256;

/// libefa and its kin know their devices by the word after the `ibv_device`, so it matches none.
#[repr(C)]
struct SimulatedDevice {
    device: Device,
    provider_private: [usize; 6],
    index: u32,
    guid: u64,
    is_connectx: bool,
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

    pub fn is_connectx(&self) -> bool {
        self.simulated().is_connectx
    }

    /// Fails, and has the feature named in the report, unless this is a ConnectX.
    pub fn require_connectx(&self, feature: &str) -> Result<(), Errno> {
        if self.is_connectx() { Ok(()) } else { Err(report_lack(feature, LACKED_BY_GENERIC)) }
    }
}

impl Context {
    fn open_device(&self) -> *mut OpenDevice {
        let offset = offset_of!(OpenDevice, verbs.context);
        ptr::from_ref(self).wrapping_byte_sub(offset).cast_mut().cast()
    }

    pub fn device(&self) -> &Device {
        // SAFETY: devices are never freed.
        unsafe { &*self.device }
    }

    pub fn handle(&self) -> u64 {
        // SAFETY: every context that a program has came from `ibv_open_device`.
        unsafe { (*self.open_device()).handle.into() }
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
    SimulatedDevice {
        device,
        provider_private: [0; 6],
        index,
        guid: info.guid,
        is_connectx: info.is_connectx != 0,
    }
}

/// Gives the devices, and how many they are. One that has been removed has no GUID.
fn discover_devices() -> Result<([*mut Device; MAX_DEVICES], usize), Errno> {
    let (mut present, mut found) = ([ptr::null_mut(); MAX_DEVICES], 0);
    for (index, slot) in DEVICES.iter().enumerate() {
        let mut info = DeviceInfo::default();
        let count = call(Call::DescribeDevice, [output(&mut info), index as u64])? as usize;
        if info.guid != 0 && slot.load(Relaxed).is_null() {
            let device = create(|_| Ok(describe(index as u32, &info)));
            if device.is_null() {
                return Err(ENOMEM);
            }
            if slot.compare_exchange(ptr::null_mut(), device, Relaxed, Relaxed).is_err() {
                // SAFETY: another thread was first, so nobody has seen this one.
                unsafe { libc::free(device.cast()) };
            }
        }
        if info.guid != 0 {
            present[found] = slot.load(Relaxed).cast();
            found += 1;
        }
        if index + 1 >= count {
            break;
        }
    }
    Ok((present, found))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_device_list(count: Option<&mut i32>) -> *mut *mut Device {
    let devices = discover_devices();
    if let Some(count) = count {
        *count = devices.map_or(0, |(_, found)| found as i32);
    }
    or_null(devices.and_then(|(devices, found)| {
        let list = libc::malloc((found + 1) * size_of::<usize>()).cast::<*mut Device>();
        if list.is_null() {
            return Err(ENOMEM);
        }
        let entries = devices.into_iter().take(found);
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
    poll_cq: poll::poll_cq,
    req_notify_cq: poll::req_notify_cq,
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
        advise_mr: memory::advise_mr,
        alloc_null_mr: lacking::ibv_alloc_null_mr,
        read_counters: [0; 2],
        create_counters: lacking::ibv_create_counters,
        destroy_counters: [0; 1],
        reg_dm_mr: device_memory::reg_dm_mr,
        alloc_dm: device_memory::alloc_dm,
        free_dm: device_memory::free_dm,
        modify_flow_action_esp: [0; 2],
        create_flow_action_esp: lacking::ibv_create_flow_action_esp,
        modify_qp_rate_limit: lacking::ibv_modify_qp_rate_limit,
        alloc_parent_domain: domains::alloc_parent_domain,
        dealloc_td: domains::dealloc_td,
        alloc_td: domains::alloc_td,
        modify_cq: lacking::ibv_modify_cq,
        post_srq_ops: lacking::post_srq_ops,
        destroy_rwq_ind_table: [0; 1],
        create_rwq_ind_table: lacking::ibv_create_rwq_ind_table,
        destroy_wq: [0; 2],
        create_wq: lacking::ibv_create_wq,
        query_rt_values,
        create_cq_ex: completion::create_cq_ex,
        _priv: [0; 1],
        query_device_ex,
        ibv_destroy_flow: [0; 2],
        ibv_create_flow: lacking::ibv_create_flow,
        _placeholder1: [0; 1],
        open_qp: lacking::ibv_open_qp,
        create_qp_ex: qp_creation::create_qp_ex,
        get_srq_num: shared_queue::get_srq_num,
        create_srq_ex: shared_queue::create_srq_ex,
        open_xrcd: xrc::open_xrcd,
        close_xrcd: xrc::close_xrcd,
        _placeholder3: [0; 1],
        sz: size_of::<VerbsContext>(),
        context,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_open_device(device: &Device) -> *mut Context {
    let open = create(|start| {
        let address = start + offset_of!(OpenDevice, verbs.context) as u64;
        let mut info = ContextInfo::default();
        let handle =
            call(Call::OpenDevice, [device.simulated().index.into(), output(&mut info), address])?;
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
