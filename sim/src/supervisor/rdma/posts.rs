//! Turning the records of posts into the model's work requests.

use std::{mem, slice};

use rdmasim_model::{
    Access, Bind, HostId, Opcode, Payload, QpId, QpType, Qpn, RecvWr, Rkey, SendFlags, SendWr, Sge,
    UdTarget, WorkQueue,
};
use zerocopy::FromBytes;

use super::Rdma;
use super::denial::{Answer, Denial, invalid};
use super::handles::Object;
use super::log::{Record, damaged, records};
use super::wire::{self, MAX_PAYLOAD, SendRecord};
use crate::supervisor::os::call::Call;
use crate::supervisor::os::machine::Machine;

/// More than a batch that fills the deepest send queue with the largest requests.
const MAX_BATCH_BYTES: u64 = 128 << 20;

/// Stands in for inline data that was left out because it is over the queue's limit. Longer data
/// is cut to this, which is over every limit.
static ABSENT_BYTES: [u8; 1 << 16] = [0; 1 << 16];

/// Fills `sges` from a record's payload, with stand-ins if they were left out (see `Payload`).
fn read_sges(count: u32, payload: &[u8], sges: &mut Vec<Sge>) {
    let given = payload.chunks_exact(size_of::<wire::Sge>()).flat_map(wire::Sge::read_from_bytes);
    sges.clear();
    sges.extend(given.map(Sge::from));
    sges.resize((count as usize).min(MAX_PAYLOAD), Sge::default());
}

impl Rdma {
    /// A post that the guest library could not vouch for, so the model gives the real answer.
    pub(super) fn post_slowly(&mut self, machine: &mut Machine<'_>, call: &Call) -> Answer {
        let bytes = records_of(call)?;
        let record = records(&bytes).next().ok_or_else(damaged)??;
        self.outdate_posted(call.host, &record);
        self.post(machine, call.host, &record)?;
        Ok(0)
    }

    pub(super) fn post_batch(&mut self, machine: &mut Machine<'_>, call: &Call) -> Answer {
        let bytes = records_of(call)?;
        let batch: Vec<Record> = records(&bytes).collect::<Answer<_>>()?;
        let Some(first) = batch.first() else { return Ok(0) };
        self.outdate_posted(call.host, first);
        let qp = self.handles(call.host).qp(first.header.handle)?;
        let mut sges = vec![Vec::new(); batch.len()];
        let requests = batch.iter().zip(&mut sges);
        let requests =
            requests.map(|(record, sges)| self.send_request(call.host, qp, record, sges));
        let requests: Vec<SendWr> = requests.collect::<Answer<_>>()?;
        if machine.withholds(call.host, qp, &requests) {
            return Ok(0);
        }
        self.model.post_send_batch(&mut machine.env(), qp, &requests)?;
        for (request, record) in requests.iter().zip(&batch) {
            self.check_post(machine, WorkQueue::Send(qp), record);
            self.sent(machine, call.host, first.header.handle, request);
        }
        Ok(0)
    }

    /// The guest does not count the slots of what it posts by a call.
    fn outdate_posted(&mut self, host: HostId, record: &Record) {
        if let Ok(queue) = self.queue_named_by(host, record) {
            self.host(host).shared.outdate_limits(queue);
        }
    }

    pub(super) fn queue_named_by(&self, host: HostId, record: &Record) -> Answer<WorkQueue> {
        let handles = self.handles(host);
        let handle = record.header.handle;
        match (record.header.kind, handles.object(handle)) {
            (wire::RECORD_SEND, _) => handles.qp(handle).map(WorkQueue::Send),
            (wire::RECORD_RECV, Some(Object::Srq(srq))) => Ok(WorkQueue::Shared(srq)),
            (wire::RECORD_RECV, _) => handles.qp(handle).map(WorkQueue::Receive),
            _ => Err(damaged()),
        }
    }

    pub(super) fn post(
        &mut self,
        machine: &mut Machine<'_>,
        host: HostId,
        record: &Record,
    ) -> Answer<()> {
        let mut sges = mem::take(&mut self.spare_sges);
        let queue = self.queue_named_by(host, record)?;
        match queue {
            WorkQueue::Send(qp) => {
                let request = self.send_request(host, qp, record, &mut sges)?;
                if machine.withholds(host, qp, slice::from_ref(&request)) {
                    return Ok(());
                }
                self.model.post_send(&mut machine.env(), qp, &request)?;
                self.sent(machine, host, record.header.handle, &request);
            }
            _ => self.post_receive(machine, host, queue, record, &mut sges)?,
        }
        self.check_post(machine, queue, record);
        self.spare_sges = sges;
        Ok(())
    }

    fn post_receive(
        &mut self,
        machine: &mut Machine<'_>,
        host: HostId,
        queue: WorkQueue,
        record: &Record,
        sges: &mut Vec<Sge>,
    ) -> Answer<()> {
        let (wr_id, payload) = u64::read_from_prefix(record.rest).map_err(|_| damaged())?;
        read_sges(record.header.count, payload, sges);
        let request = RecvWr { wr_id, sges };
        let result = match queue {
            WorkQueue::Shared(srq) => self.model.post_srq_recv(srq, &request),
            WorkQueue::Send(qp) | WorkQueue::Receive(qp) => {
                self.model.post_recv(&mut machine.env(), qp, &request)
            }
        };
        if let Err(refusal) = result {
            return Err(Denial::from(self.with_posted_receives(queue, wr_id, refusal)));
        }
        self.receive_posted(queue, &request);
        machine.watch_receive(host, queue, sges);
        self.work_requests += 1;
        machine.trace(host, "recv", &[record.header.handle.into(), Payload::Sges(sges).length()]);
        Ok(())
    }

    fn send_request<'a>(
        &self,
        host: HostId,
        qp: QpId,
        record: &Record<'a>,
        sges: &'a mut Vec<Sge>,
    ) -> Answer<SendWr<'a>> {
        let (body, payload) = SendRecord::read_from_prefix(record.rest).map_err(|_| damaged())?;
        let opcode = Opcode::from_raw(body.opcode)
            .ok_or_else(|| invalid(format!("the device has no opcode {}", body.opcode)))?;
        let init = self.qps.get(&qp).ok_or_else(damaged)?.init;
        let count = record.header.count;
        let payload = match body.payload(count) {
            // Too many SGEs are refused even if the data is inline (POST-3).
            wire::Payload::InlineBytes(length) if count <= init.caps.max_send_sge => {
                let length = (length as usize).min(ABSENT_BYTES.len());
                Payload::Inline(payload.get(..length).unwrap_or(&ABSENT_BYTES[..length]))
            }
            _ => {
                read_sges(count, payload, sges);
                Payload::Sges(sges)
            }
        };
        let is_datagram = init.qp_type == QpType::Ud;
        let is_bind = opcode == Opcode::BindMw && !is_datagram;
        Ok(SendWr {
            wr_id: body.wr_id,
            opcode,
            flags: SendFlags::from_bits_truncate(body.flags),
            payload,
            imm_data: body.immediate,
            remote_addr: body.remote_address,
            rkey: Rkey(body.rkey),
            compare_add: body.compare_or_add,
            swap: body.swap,
            ud: is_datagram.then(|| self.datagram_target(host, &body)).transpose()?,
            bind: is_bind.then(|| self.bind(host, &body)).transpose()?,
        })
    }

    fn datagram_target(&self, host: HostId, body: &SendRecord) -> Answer<UdTarget> {
        let ah = self.handles(host).ah(body.ah)?;
        Ok(UdTarget { ah, remote_qpn: Qpn(body.remote_qpn), remote_qkey: body.remote_qkey })
    }

    fn bind(&self, host: HostId, body: &SendRecord) -> Answer<Bind> {
        let handles = self.handles(host);
        Ok(Bind {
            mw: handles.mw(body.mw)?,
            rkey: Rkey(body.rkey),
            mr: (body.mr != 0).then(|| handles.mr(body.mr)).transpose()?.map(|region| region.id),
            addr: body.remote_address,
            length: body.bind_length,
            access: Access::from_bits_retain(body.bind_access),
        })
    }

    fn sent(&mut self, machine: &mut Machine<'_>, host: HostId, handle: u32, request: &SendWr) {
        self.work_requests += 1;
        if let Some((&id, qp)) =
            self.handles(host).qp(handle).ok().and_then(|id| self.qps.get_key_value(&id))
        {
            let is_signaled = qp.init.sq_sig_all || request.flags.contains(SendFlags::SIGNALED);
            machine.watch_send(host, (id, qp.qpn), request, is_signaled);
        }
        let (opcode, flags) = (request.opcode as u64, request.flags.bits().into());
        machine.trace(host, "send", &[handle.into(), opcode, flags, request.payload.length()]);
    }
}

pub fn records_of(call: &Call) -> Answer<Vec<u8>> {
    let [address, size, ..] = call.args;
    if size > MAX_BATCH_BYTES {
        let reason = "the batch is larger than any send queue";
        return Err(Denial::Refused(rustix::io::Errno::NOMEM, reason.into()));
    }
    Ok(call.memory.read_array(address, size as usize)?)
}
