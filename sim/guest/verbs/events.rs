//! Completion channels and asynchronous events.

use core::cell::Cell;
use core::ptr;

use super::abi::{CompChannel, Context, Cq, Opaque, Qp, Srq};
use super::libc::{self, EBUSY, cancellable};
use super::log;
use super::supervisor::{call, create, destroy, output, zero_or_minus_one};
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

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_get_cq_event(
    channel: *const CompChannel,
    cq: *mut *const Cq,
    cq_context: *mut Opaque,
) -> i32 {
    // SAFETY: by the verbs contract the pointers are valid, and a CQ outlives its unacked events.
    unsafe {
        let handle = (*channel).handle();
        let address = cancellable(|| call(Call::GetCqEvent, [handle.into()]));
        zero_or_minus_one(address.map(|address| {
            *cq = ptr::with_exposed_provenance(address as usize);
            *cq_context = (**cq).cq_context.get();
        }))
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_ack_cq_events(cq: &Cq, count: u32) {
    cq.comp_events_completed.update(|total| total.wrapping_add(count));
    log::note(RECORD_ACKED_COMPLETIONS, cq.handle, count);
}

#[unsafe(no_mangle)]
extern "C" fn ibv_get_async_event(context: &Context, event: *mut AsyncEvent) -> i32 {
    let handle = context.handle();
    zero_or_minus_one(cancellable(|| call(Call::GetAsyncEvent, [handle, output(event)])))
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
