//! Creating, resizing and destroying completion queues.

use core::cell::Cell;
use core::ptr;

use super::abi::{CompChannel, Context, Cq, CqEx, CqInitAttrEx, Opaque};
use super::libc::{EINVAL, Mutex};
use super::poll::CompletionQueue;
use super::supervisor::{call, create, destroy_queue, lacking, or_null, output, status};
use super::wire::{Call, CqSetup};

const INIT_HAS_FLAGS: u32 = 1 << 0;
const INIT_HAS_PARENT_DOMAIN: u32 = 1 << 1;
const SINGLE_THREADED: u32 = 1 << 0;
const IGNORE_OVERRUN: u32 = 1 << 1;
/// The fields of an `ibv_wc`.
const STANDARD_WC_FLAGS: u64 = 0x7f;
/// In ticks, and as the time of day.
const TIMESTAMPS: u64 = 1 << 7 | 1 << 11;

pub extern "C" fn create_cq_ex(context: &Context, attr: &CqInitAttrEx) -> *mut CqEx {
    let flags = if attr.comp_mask & INIT_HAS_FLAGS != 0 { attr.flags } else { 0 };
    if attr.comp_mask & !(INIT_HAS_FLAGS | INIT_HAS_PARENT_DOMAIN) != 0
        || flags & !(SINGLE_THREADED | IGNORE_OVERRUN) != 0
    {
        return or_null(Err(EINVAL));
    }
    if attr.wc_flags & !(STANDARD_WC_FLAGS | TIMESTAMPS) != 0 {
        return or_null(lacking("ibv_create_cq_ex with VLANs, flow tags or tag matching"));
    }
    let queue = create(|address| {
        let mut epoch = 0;
        if attr.wc_flags & TIMESTAMPS != 0 {
            context.device().require_connectx("ibv_create_cq_ex with timestamps")?;
            epoch = context.time()?.epoch;
        }
        let mut setup = CqSetup {
            address,
            depth: attr.cqe,
            channel: attr.channel.map_or(0, CompChannel::handle),
            vector: attr.comp_vector,
            ignores_overrun: (flags & IGNORE_OVERRUN != 0).into(),
            ..CqSetup::default()
        };
        let handle = call(Call::CreateCq, [context.handle(), output(&mut setup)])?;
        if let Some(channel) = attr.channel {
            channel.refcnt.update(|count| count + 1);
        }
        let base = Cq {
            context,
            channel: attr.channel.map_or(ptr::null(), ptr::from_ref),
            cq_context: Cell::new(attr.cq_context),
            handle: handle as u32,
            cqe: Cell::new(setup.depth),
            mutex: Mutex::default(),
            cond: [0; 6],
            comp_events_completed: Cell::new(0),
            async_events_completed: Cell::new(0),
        };
        Ok(CompletionQueue::new(base, setup.window, flags & SINGLE_THREADED == 0, epoch))
    });
    queue.cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn ibv_create_cq(
    context: &Context,
    cqe: u32,
    cq_context: Opaque,
    channel: Option<&'static CompChannel>,
    comp_vector: u32,
) -> *mut Cq {
    let attr = CqInitAttrEx {
        cqe,
        cq_context,
        channel,
        comp_vector,
        wc_flags: STANDARD_WC_FLAGS,
        comp_mask: 0,
        flags: 0,
        parent_domain: ptr::null(),
    };
    create_cq_ex(context, &attr).cast()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_resize_cq(cq: &Cq, depth: u32) -> i32 {
    if cq.queue().rings.are_mapped() {
        return status::<()>(lacking("ibv_resize_cq after mlx5dv_init_obj"));
    }
    let granted = call(Call::ResizeCq, [cq.handle.into(), depth.into()]);
    status(granted.map(|granted| cq.cqe.set(granted as u32)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_destroy_cq(cq: *mut Cq) -> i32 {
    // SAFETY: by the verbs contract it is a live CQ, and its channel outlives it.
    unsafe {
        let channel = (*cq).channel.as_ref();
        let result = destroy_queue(Call::DestroyCq, (*cq).handle, cq);
        if result == 0 {
            (*cq).mark_destroyed();
            (*cq).queue().rings.free();
            channel.inspect(|channel| channel.refcnt.update(|count| count - 1));
        }
        result
    }
}
