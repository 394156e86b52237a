//! The calls that post lists of work requests.

use core::ptr;

use super::abi::{Mw, MwBind, MwBindInfo, Qp, RecvWr, SendWr, Srq};
use super::freeing;
use super::libc::EINVAL;
use super::supervisor::status;
use super::wire::{
    ACCESS_ZERO_BASED, QPT_UD, QPT_XRC_SEND, SendRecord, WR_ATOMIC_CMP_AND_SWP,
    WR_ATOMIC_FETCH_AND_ADD, WR_ATOMIC_WRITE, WR_BIND_MW, WR_LOCAL_INV, WR_RDMA_READ,
    WR_RDMA_WRITE, WR_RDMA_WRITE_WITH_IMM, WR_SEND_WITH_IMM, WR_SEND_WITH_INV,
};

/// # Safety
/// The region that `info` names is live or null.
pub unsafe fn bind_record(mw: &Mw, rkey: u32, info: &MwBindInfo) -> SendRecord {
    SendRecord {
        opcode: WR_BIND_MW,
        mw: mw.rkey.get(),
        rkey,
        // SAFETY: the caller vouches for it.
        mr: unsafe { info.mr.as_ref() }.map_or(0, |mr| mr.lkey.get()),
        remote_address: info.addr,
        bind_length: info.length,
        bind_access: info.mw_access_flags,
        ..SendRecord::default()
    }
}

/// Copies only the fields that the opcode and the QP's type select, as the rest may be garbage.
///
/// # Safety
/// The objects that those fields name are live.
unsafe fn send_record(qp: &Qp, wr: &SendWr) -> SendRecord {
    let mut record = SendRecord::default();
    // SAFETY: each read is of the union's selected member.
    unsafe {
        match wr.opcode {
            _ if qp.qp_type == QPT_UD => {
                record.ah = (*wr.wr.ud.ah).address().handle;
                record.remote_qpn = wr.wr.ud.remote_qpn;
                record.remote_key = wr.wr.ud.remote_qkey.into();
            }
            WR_RDMA_WRITE | WR_RDMA_WRITE_WITH_IMM | WR_RDMA_READ | WR_ATOMIC_WRITE => {
                record.remote_address = wr.wr.rdma.remote_addr;
                record.rkey = wr.wr.rdma.rkey;
            }
            WR_ATOMIC_CMP_AND_SWP | WR_ATOMIC_FETCH_AND_ADD => {
                record.remote_address = wr.wr.atomic.remote_addr;
                record.rkey = wr.wr.atomic.rkey;
                record.compare_or_add = wr.wr.atomic.compare_add;
                if wr.opcode == WR_ATOMIC_CMP_AND_SWP {
                    record.swap = wr.wr.atomic.swap;
                }
            }
            WR_BIND_MW => {
                record = bind_record(&*wr.bind_mw.mw, wr.bind_mw.rkey, &wr.bind_mw.bind_info);
            }
            _ => {}
        }
    }
    if let WR_RDMA_WRITE_WITH_IMM | WR_SEND_WITH_IMM | WR_LOCAL_INV | WR_SEND_WITH_INV = wr.opcode {
        record.immediate = wr.imm_data;
    }
    if qp.qp_type == QPT_XRC_SEND {
        record.remote_srqn = wr.qp_type;
    }
    SendRecord { wr_id: wr.wr_id, opcode: wr.opcode, flags: wr.send_flags, ..record }
}

pub unsafe extern "C" fn post_send(qp: &Qp, first: *const SendWr, bad: *mut *const SendWr) -> i32 {
    let queue = &qp.pair().send;
    // SAFETY: by the verbs contract.
    unsafe {
        queue.post_list(first, bad, |wr| {
            freeing::watch_request(wr.wr_id);
            let record = send_record(qp, wr);
            queue.submit_send(record, wr.sg_list, wr.num_sge.max(0) as u32).map(|()| wr.next)
        })
    }
}

pub unsafe extern "C" fn post_recv(qp: &Qp, first: *const RecvWr, bad: *mut *const RecvWr) -> i32 {
    // SAFETY: by the verbs contract.
    unsafe { qp.pair().recv.post_receives(first, bad) }
}

pub unsafe extern "C" fn post_srq_recv(
    srq: &Srq,
    first: *const RecvWr,
    bad: *mut *const RecvWr,
) -> i32 {
    // SAFETY: by the verbs contract.
    unsafe { srq.queue().post_receives(first, bad) }
}

/// Binds a type 1 window, whose key changes at once (MW-2).
pub unsafe extern "C" fn bind_mw(qp: &Qp, mw: &Mw, bind: &MwBind) -> i32 {
    if bind.bind_info.mw_access_flags & ACCESS_ZERO_BASED != 0 {
        return status::<()>(Err(EINVAL));
    }
    let queue = &qp.pair().send;
    let [tag, index @ ..] = mw.rkey.get().to_le_bytes();
    let rkey = u32::from_le_bytes([tag.wrapping_add(1), index[0], index[1], index[2]]);
    // SAFETY: by the verbs contract; the list is this one request, which has no SGEs.
    unsafe {
        let record = bind_record(mw, rkey, &bind.bind_info);
        let record = SendRecord { wr_id: bind.wr_id, flags: bind.send_flags, ..record };
        queue.post_list(&record, &mut ptr::null(), |&record| {
            queue.submit_send(record, ptr::null(), 0)?;
            mw.rkey.set(rkey);
            Ok(ptr::null())
        })
    }
}
