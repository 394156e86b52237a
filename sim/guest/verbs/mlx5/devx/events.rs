//! The channels on which DEVX objects raise their events.

use core::slice;

use super::objects::Object;
use crate::verbs::abi::Context;
use crate::verbs::libc::{self, EINVAL};
use crate::verbs::supervisor::{call, create, input, lacking, output, status};
use crate::verbs::wire::Call;

/// It begins like `struct mlx5dv_devx_event_channel`.
#[repr(C)]
struct Channel {
    fd: i32,
    handle: u32,
    context: *const Context,
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_devx_query_eqn(context: &Context, vector: u32, number: &mut u32) -> i32 {
    let offered = context.device().require_connectx("mlx5dv_devx_query_eqn");
    let exists = vector < context.num_comp_vectors;
    status(offered.and_then(|()| exists.then(|| *number = vector).ok_or(EINVAL)))
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_devx_create_event_channel(context: &Context, flags: u32) -> *mut Channel {
    const OMITS_DATA: u32 = 1;
    create(|_| {
        context.device().require_connectx("mlx5dv_devx_create_event_channel")?;
        if flags != OMITS_DATA {
            return lacking("mlx5dv_devx_create_event_channel for events with their data");
        }
        let mut fd = -1;
        let handle = call(Call::CreateChannel, [context.handle(), output(&mut fd)])? as u32;
        Ok(Channel { fd, handle, context })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_destroy_event_channel(channel: *mut Channel) {
    // SAFETY: by the verbs contract it is a live channel, which owns its descriptor.
    unsafe {
        let Channel { fd, handle, context } = channel.read();
        status(call(Call::DestroyChannel, [handle.into(), input(context)]));
        libc::close(fd);
        libc::free(channel.cast());
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_subscribe_devx_event(
    channel: &Channel,
    object: Option<&Object>,
    size: u16,
    events: *const u16,
    cookie: u64,
) -> i32 {
    const COMPLETION: u16 = 0;
    const LAST_WQE_REACHED: u16 = 0x13;
    // SAFETY: by the verbs contract the list has `size` bytes.
    let events = unsafe { slice::from_raw_parts(events, usize::from(size / 2)) };
    status(match (object, events) {
        (Some(object @ Object { destroy: Call::DestroyCq, .. }), [COMPLETION])
        | (Some(object @ Object { destroy: Call::DestroyQp, .. }), [LAST_WQE_REACHED]) => {
            call(Call::Subscribe, [channel.handle.into(), object.handle.into(), cookie])
        }
        _ => lacking("mlx5dv_devx_subscribe_devx_event for more than completions or a last WQE"),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_get_event(
    channel: &Channel,
    event: *mut u8,
    size: usize,
) -> isize {
    // SAFETY: by the verbs contract there are `size` bytes.
    unsafe { libc::read(channel.fd, event, size) }
}
