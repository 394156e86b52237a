//! Completion channels and asynchronous events.

use core::cell::Cell;
use core::ptr;

use super::abi::{CompChannel, Context, Cq, Opaque, Qp, Srq};
use super::libc::{self, EBUSY};
use super::log;
use super::supervisor::{call, create, destroy, output};
use super::wire::{AsyncEvent, Call, RECORD_ACKED_ASYNC, RECORD_ACKED_COMPLETIONS};

#[repr(C)]
struct Channel {
    base: CompChannel,
    handle: u32,
}

impl CompChannel {
    pub fn handle(&self) -> u32 {
        // SAFETY: every channel that a program has came from `ibv_create_comp_channel`.
        unsafe { (*ptr::from_ref(self).cast::<Channel>()).handle }
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_create_comp_channel(context: &Context) -> *mut CompChannel {
    let channel = create(|_| {
        let mut fd = -1;
        let handle = call(Call::CreateChannel, [context.handle(), output(&mut fd)])? as u32;
        Ok(Channel { base: CompChannel { context, fd, refcnt: Cell::new(0) }, handle })
    });
    channel.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_destroy_comp_channel(channel: *mut CompChannel) -> i32 {
    // SAFETY: by the verbs contract it is a live channel, which owns its descriptor.
    unsafe {
        if (*channel).refcnt.get() != 0 {
            return EBUSY;
        }
        let fd = (*channel).fd;
        let result = destroy(Call::DestroyChannel, (*channel).handle(), channel);
        if result == 0 {
            libc::close(fd);
        }
        result
    }
}

/// A real `read`, so that signals, cancellation and `O_NONBLOCK` act as in the real library.
///
/// # Safety
/// `event` is writable, and of the type that the descriptor gives.
unsafe fn read_event<T>(fd: i32, event: *mut T) -> i32 {
    // SAFETY: the caller vouches for it.
    let length = unsafe { libc::read(fd, event.cast(), size_of::<T>()) };
    if length == size_of::<T>() as isize { 0 } else { -1 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_get_cq_event(
    channel: *const CompChannel,
    cq: *mut *const Cq,
    cq_context: *mut Opaque,
) -> i32 {
    // SAFETY: by the verbs contract the pointers are valid, and a CQ outlives its unacked events.
    unsafe {
        let result = read_event((*channel).fd, cq);
        if result == 0 {
            *cq_context = (**cq).cq_context.get();
        }
        result
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_ack_cq_events(cq: &Cq, count: u32) {
    cq.comp_events_completed.update(|total| total.wrapping_add(count));
    log::note(RECORD_ACKED_COMPLETIONS, cq.handle, count);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_get_async_event(context: *const Context, event: *mut AsyncEvent) -> i32 {
    // SAFETY: by the verbs contract.
    unsafe { read_event((*context).async_fd, event) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_ack_async_event(event: &AsyncEvent) {
    const CQ_ERR: u32 = 0;
    const QP_FATAL: u32 = 1;
    const PATH_MIG_ERR: u32 = 7;
    const SRQ_ERR: u32 = 14;
    const SRQ_LIMIT_REACHED: u32 = 15;
    const QP_LAST_WQE_REACHED: u32 = 16;

    let object = ptr::with_exposed_provenance::<()>(event.element as usize);
    let (cq, qp, srq) = (object.cast::<Cq>(), object.cast::<Qp>(), object.cast::<Srq>());
    // SAFETY: the type says what the element is, and an object outlives its unacked events.
    let (handle, completed) = unsafe {
        match event.event_type {
            CQ_ERR => ((*cq).handle, &(*cq).async_events_completed),
            QP_FATAL..=PATH_MIG_ERR | QP_LAST_WQE_REACHED => {
                ((*qp).handle, &(*qp).events_completed)
            }
            SRQ_ERR | SRQ_LIMIT_REACHED => ((*srq).handle, &(*srq).events_completed),
            _ => return,
        }
    };
    completed.update(|total| total.wrapping_add(1));
    log::note(RECORD_ACKED_ASYNC, handle, 1);
}
