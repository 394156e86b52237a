//! Opening a ConnectX, and what it says about itself.

use crate::verbs::abi::{Context, Device};
use crate::verbs::device::ibv_open_device;
use crate::verbs::libc::EINVAL;
use crate::verbs::query::ALL_ODP_OPERATIONS;
use crate::verbs::supervisor::{Errno, or_null, report_lack, status};
use crate::verbs::wire::LACKED_IN_PROBE;

/// `struct mlx5dv_context`, which has grown with each bit of its `comp_mask`.
#[repr(C)]
struct Features {
    version: u8,
    flags: u64,
    comp_mask: u64,
    _offloads: [u64; 7],
    _flow_actions: u32,
    dc_odp_caps: u32,
    _clock_to_encryption: [u64; 8],
    dc_read_depths: [u64; 2],
}

/// `struct mlx5dv_clock_info`.
#[repr(C)]
struct ClockInfo {
    nanoseconds: u64,
    ticks: u64,
    fraction: u64,
    multiplier: u32,
    shift: u32,
    mask: u64,
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_is_supported(device: &Device) -> bool {
    if !device.is_connectx() {
        report_lack("mlx5dv_is_supported", LACKED_IN_PROBE);
    }
    device.is_connectx()
}

/// `flags` begins `struct mlx5dv_context_attr`.
#[unsafe(no_mangle)]
extern "C" fn mlx5dv_open_device(device: &Device, flags: Option<&u32>) -> *mut Context {
    const DEVX: u32 = 1;
    or_null(device.require_connectx("mlx5dv_open_device").and_then(|()| match flags {
        Some(flags) if flags & !DEVX != 0 => Err(EINVAL),
        _ => Ok(ibv_open_device(device)),
    }))
}

/// # Safety
/// `out` has the fields that its `comp_mask` asks for.
unsafe fn describe(context: &Context, out: *mut Features) -> Result<(), Errno> {
    const CQE_VERSION_1: u64 = 1 << 0;
    const PADS_LARGE_CQES: u64 = 1 << 5;
    const HAS_DC_ODP: u64 = 1 << 7;
    const HAS_DC_READ_DEPTHS: u64 = 1 << 14;
    context.device().require_connectx("mlx5dv_query_device")?;
    // SAFETY: the caller vouches for it.
    unsafe {
        ((*out).version, (*out).flags) = (0, CQE_VERSION_1 | PADS_LARGE_CQES);
        (*out).comp_mask &= HAS_DC_ODP | HAS_DC_READ_DEPTHS;
        if (*out).comp_mask & HAS_DC_ODP != 0 {
            (*out).dc_odp_caps = ALL_ODP_OPERATIONS;
        }
        if (*out).comp_mask & HAS_DC_READ_DEPTHS != 0 {
            (*out).dc_read_depths = [context.attributes()?.max_qp_rd_atom.into(); 2];
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_query_device(context: &Context, out: *mut Features) -> i32 {
    // SAFETY: by the verbs contract.
    status(unsafe { describe(context, out) })
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_get_clock_info(context: &Context, out: &mut ClockInfo) -> i32 {
    let time =
        context.device().require_connectx("mlx5dv_get_clock_info").and_then(|()| context.time());
    status(time.map(|time| {
        let (nanoseconds, ticks) = (time.epoch + time.ticks, time.ticks);
        *out = ClockInfo {
            nanoseconds,
            ticks,
            fraction: 0,
            multiplier: 1,
            shift: 0,
            mask: u64::MAX >> 1,
        };
    }))
}
