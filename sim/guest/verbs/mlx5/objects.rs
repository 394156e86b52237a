//! `mlx5dv_init_obj`, which shows the hardware's side of verbs objects.

use super::rings::BLUE_FLAME;
use crate::runtime::doorbell;
use crate::verbs::abi::{Ah, Context, Cq, Dm, Opaque, Pd, Qp, Srq};
use crate::verbs::supervisor::{Errno, call, input, lacking, output, status};
use crate::verbs::wire::{
    Call, GID_TYPE_ROCE_V2, LINK_LAYER_ETHERNET, QPT_DRIVER, QPT_UD, QpCap, RING_COMPLETIONS,
    RING_LINKED, RING_RECEIVE, RING_SEND, RingSetup,
};

/// The structs below are the beginnings of libmlx5's. Their `comp_mask` says what follows.
#[repr(C)]
struct QpView {
    doorbell: u64,
    /// The address, the number of entries and their size, for sends and for receives.
    queues: [RingView; 2],
    register: *mut u8,
    register_size: u32,
    comp_mask: u64,
}

#[repr(C)]
struct RingView(u64, u32, u32);

#[repr(C)]
struct CqView {
    address: u64,
    doorbell: u64,
    entries: u32,
    entry_bytes: u32,
    registers: *mut u8,
    number: u32,
    comp_mask: u64,
}

#[repr(C)]
struct SrqView {
    address: u64,
    doorbell: u64,
    entry_bytes: u32,
    head: u32,
    tail: u32,
    comp_mask: u64,
    number: u32,
}

#[repr(C)]
struct Pair<In: 'static, Out>(&'static In, *mut Out);

/// `struct mlx5dv_obj`. Only the pairs that the call selects hold anything.
#[repr(C)]
struct Objects {
    qp: Pair<Qp, QpView>,
    cq: Pair<Cq, CqView>,
    srq: Pair<Srq, SrqView>,
    _work_queue: [Opaque; 2],
    dm: Pair<Dm, [u64; 3]>,
    ah: Pair<Ah, [u64; 2]>,
    pd: Pair<Pd, [u64; 2]>,
}

fn ring(kind: u32, entries: u32, entry_bytes: u32) -> RingSetup {
    RingSetup { kind, entries, entry_bytes, ..RingSetup::default() }
}

/// CAP-2. The counters in the queue have 16 bits, and so allow no more.
fn send_blocks(qp_type: u32, cap: QpCap) -> u32 {
    let header = match qp_type {
        QPT_UD => 64,
        QPT_DRIVER => 240,
        _ => 192,
    };
    let inline = if cap.max_inline_data == 0 { 0 } else { cap.max_inline_data + 4 };
    let slot = (header + inline.max(16 * cap.max_send_sge)).div_ceil(64);
    if cap.max_send_wr == 0 { 0 } else { (cap.max_send_wr * slot).next_power_of_two().min(1 << 15) }
}

fn view_qp(qp: &Qp) -> Result<QpView, Errno> {
    let cap = qp.pair().granted;
    let receives =
        if cap.max_recv_wr == 0 { 0 } else { cap.max_recv_wr.next_power_of_two().max(4) };
    let shapes = [
        ring(RING_SEND, send_blocks(qp.qp_type, cap), 64),
        ring(RING_RECEIVE, receives, 16 * cap.max_recv_sge.next_power_of_two()),
    ];
    let rings = qp.pair().rings.map(qp.handle, shapes, |_, _| {})?;
    Ok(QpView {
        doorbell: rings[0].doorbell,
        queues: rings.map(|it| RingView(it.address, it.entries, it.entry_bytes)),
        register: doorbell::page()?.wrapping_add(BLUE_FLAME.0),
        register_size: BLUE_FLAME.1,
        comp_mask: 0,
    })
}

fn view_cq(cq: &Cq) -> Result<CqView, Errno> {
    const INVALID: u8 = 0xf0;
    let shape = ring(
        RING_COMPLETIONS,
        (cq.cqe.get() + 1).next_power_of_two(),
        cq.queue().entry_bytes.get(),
    );
    let mark = |entry: &mut [u8], _| entry.last_mut().into_iter().for_each(|last| *last = INVALID);
    let [RingSetup { address, doorbell, entries, entry_bytes, .. }] =
        cq.queue().rings.map(cq.handle, [shape], mark)?;
    let (registers, number) = (doorbell::page()?, cq.handle);
    Ok(CqView { address, doorbell, entries, entry_bytes, registers, number, comp_mask: 0 })
}

/// # Safety
/// `view` is the program's, and has `number` if its `comp_mask` asks for that.
unsafe fn view_srq(srq: &Srq, view: *mut SrqView) -> Result<(), Errno> {
    const HAS_NUMBER: u64 = 1;
    let (shared, granted) = (srq.shared(), srq.shared().granted);
    let entries = (granted.max_wr + 1).next_power_of_two();
    let shape = ring(RING_LINKED, entries, (16 + 16 * granted.max_sge).next_power_of_two().max(32));
    let link = |entry: &mut [u8], index| {
        entry[2..4].copy_from_slice(&(((index + 1) % entries) as u16).to_be_bytes());
    };
    let [ring] = shared.rings.map(srq.handle, [shape], link)?;
    // SAFETY: the caller vouches for it.
    unsafe {
        ((*view).address, (*view).doorbell) = (ring.address, ring.doorbell);
        ((*view).entry_bytes, (*view).head, (*view).tail) = (ring.entry_bytes, 0, entries - 1);
        (*view).comp_mask &= HAS_NUMBER;
        if (*view).comp_mask != 0 {
            (*view).number = shared.number();
        }
    }
    Ok(())
}

/// Gives the address of its `mlx5_wqe_av`.
fn view_ah(context: &Context, ah: &Ah) -> Result<u64, Errno> {
    const FIRST_UDP_PORT: u16 = 0xc000;
    let (attr, grh) = (ah.address().attr, ah.address().attr.grh);
    let mut vector = [0; 48];
    let (mut rlid, mut has_grh) = (attr.dlid, u32::from(attr.is_global != 0));
    if context.port(attr.port_num)?.link_layer == LINK_LAYER_ETHERNET {
        let is_v2 = context.gid_entry(attr.port_num.into(), grh.sgid_index.into())?.gid_type
            == GID_TYPE_ROCE_V2;
        // RoCE always has a GRH, so the bit is reserved. The LID's place holds the UDP source port.
        (rlid, has_grh) = (if is_v2 { FIRST_UDP_PORT } else { 0 }, 0);
        vector[12] = (attr.sl & 7) << 1;
        // A multicast group has no port's address, and the supervisor goes by the GID anyway.
        let _ = call(Call::ResolveMac, [context.handle(), input(&attr), output(&mut vector[20])]);
    } else {
        (vector[12], vector[13]) = (attr.sl & 15, attr.src_path_bits & 0x7f);
    }
    vector[12] |= attr.static_rate << 4;
    vector[14..16].copy_from_slice(&rlid.to_be_bytes());
    if attr.is_global != 0 {
        let flow = has_grh << 30 | u32::from(grh.sgid_index) << 20 | grh.flow_label & 0xf_ffff;
        (vector[26], vector[27]) = (grh.traffic_class, grh.hop_limit);
        vector[28..32].copy_from_slice(&flow.to_be_bytes());
        vector[32..].copy_from_slice(&grh.dgid);
    }
    ah.address().vector.set(vector);
    Ok(input(ah.address().vector.as_ptr()))
}

/// # Safety
/// The pairs that `kinds` selects are valid.
unsafe fn view_all(objects: *const Objects, kinds: u64) -> Result<(), Errno> {
    const KNOWN: u64 = 0b111_0111;
    if kinds & !KNOWN != 0 {
        return lacking("mlx5dv_init_obj for a work queue or a DEVX object");
    }
    macro_rules! view {
        ($bit:literal, $pair:ident, |$object:ident, $out:ident| $body:expr) => {
            if kinds & 1 << $bit != 0 {
                let Pair($object, $out) = (*objects).$pair;
                (*$object.context).device().require_connectx("mlx5dv_init_obj")?;
                $body;
            }
        };
    }
    // SAFETY: the caller vouches for the pairs, and an object's context is open.
    unsafe {
        view!(0, qp, |qp, out| out.write(view_qp(qp)?));
        view!(1, cq, |cq, out| out.write(view_cq(cq)?));
        view!(2, srq, |srq, out| view_srq(srq, out)?);
        view!(4, dm, |dm, out| out.write([input(dm.memory().start()), dm.memory().length, 0]));
        view!(5, ah, |ah, out| out.write([view_ah(&*ah.context, ah)?, 0]));
        view!(6, pd, |pd, out| out.write([pd.handle.into(), 0]));
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_init_obj(objects: *const Objects, kinds: u64) -> i32 {
    // SAFETY: by the verbs contract.
    status(unsafe { view_all(objects, kinds) })
}
