//! Turning the records of posts into the model's work requests.

use std::{mem, slice};

use rdmasim_model::{
    Access, Address, Bind, Destination, HostId, Lkey, Opcode, Payload, QpId, Qpn, RecvWr, Refusal,
    Rkey, SendFlags, SendWr, Sge, WorkQueue,
};
use rdmasim_replay::journal::wr_id_text;
use zerocopy::FromBytes;

use super::Nics;
use super::denial::{Answer, Denial, invalid};
use super::handles::Object;
use super::log::{Record, damaged, records};
use super::outstanding::list_wr_ids;
use crate::abi::wire::{self, MAX_PAYLOAD, SendRecord};
use crate::event::Call;
use crate::kernel::Kernel;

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

impl Nics {
    /// A post that the guest library could not vouch for, so the model gives the real answer.
    pub(super) fn post_slowly(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
        let bytes = records_of(call)?;
        let record = records(&bytes).next().ok_or_else(damaged)??;
        self.outdate_posted(call.host, &record);
        self.post(kernel, call.host, &record)?;
        Ok(0)
    }

    pub(super) fn post_batch(&mut self, kernel: &mut Kernel<'_>, call: &Call) -> Answer {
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
        if self.withholds(kernel, qp, &requests) {
            return Ok(0);
        }
        self.model.post_send_batch(&mut kernel.env(), qp, &requests)?;
        for (request, record) in requests.iter().zip(&batch) {
            self.accept(kernel, WorkQueue::Send(qp), record);
            self.sent(kernel, call.host, first.header.handle, request);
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
        kernel: &mut Kernel<'_>,
        host: HostId,
        record: &Record,
    ) -> Answer<()> {
        let mut sges = mem::take(&mut self.spare_sges);
        let queue = self.queue_named_by(host, record)?;
        match queue {
            WorkQueue::Send(qp) => {
                let request = self.send_request(host, qp, record, &mut sges)?;
                if self.withholds(kernel, qp, slice::from_ref(&request)) {
                    return Ok(());
                }
                self.model.post_send(&mut kernel.env(), qp, &request)?;
                self.sent(kernel, host, record.header.handle, &request);
            }
            _ => self.post_receive(kernel, host, queue, record, &mut sges)?,
        }
        self.accept(kernel, queue, record);
        self.spare_sges = sges;
        Ok(())
    }

    fn post_receive(
        &mut self,
        kernel: &mut Kernel<'_>,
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
                self.model.post_recv(&mut kernel.env(), qp, &request)
            }
        };
        if let Err(refusal) = result {
            return Err(Denial::from(self.with_held_receives(queue, wr_id, refusal)));
        }
        self.received(kernel, host, record.header.handle, Payload::Sges(sges).length());
        Ok(())
    }

    pub(super) fn received(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        handle: u32,
        length: u64,
    ) {
        self.work_requests += 1;
        kernel.trace(host, "recv", &[handle.into(), length]);
    }

    /// Adds what a full queue holds to the reason why a receive was refused.
    fn with_held_receives(&self, queue: WorkQueue, wr_id: u64, mut refusal: Refusal) -> Refusal {
        let held = self.outstanding.of(queue);
        if refusal.errno == rdmasim_model::Errno::NoMemory && held.len() > 0 {
            refusal.reason += &format!(
                "; it held wr_ids {} and refused {}",
                list_wr_ids(held),
                wr_id_text(wr_id)
            );
        }
        refusal
    }

    /// The queue has accepted the request in `record`.
    fn accept(&mut self, kernel: &mut Kernel<'_>, queue: WorkQueue, record: &Record) {
        let Some(mut request) = record.request(kernel.site()) else { return };
        if let (WorkQueue::Send(qp), false) = (queue, request.is_signaled) {
            request.is_signaled = self.qps.get(&qp).is_some_and(|qp| qp.init.sq_sig_all);
        }
        self.traffic.note_post(&request);
        kernel.emit(self.outstanding.enter(queue, request));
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
        let is_addressed = init.qp_type.addresses_requests();
        let is_bind = opcode == Opcode::BindMw && !init.qp_type.is_datagram();
        Ok(SendWr {
            flags: SendFlags::from_bits_truncate(body.flags),
            imm_data: body.immediate,
            remote_addr: body.remote_address,
            rkey: Rkey(body.rkey),
            compare_add: body.compare_or_add,
            swap: body.swap,
            remote_srqn: body.remote_srqn,
            destination: is_addressed.then(|| self.destination(host, &body)).transpose()?,
            bind: is_bind.then(|| self.bind(&body)),
            ..SendWr::new(body.wr_id, opcode, payload)
        })
    }

    fn destination(&self, host: HostId, body: &SendRecord) -> Answer<Destination> {
        let address = Address::Handle(self.handles(host).ah(body.ah)?);
        Ok(Destination { address, qpn: Qpn(body.remote_qpn), key: body.remote_key })
    }

    fn bind(&self, body: &SendRecord) -> Bind {
        let (mw, mr) = self.model.bind_operands(Rkey(body.mw), Lkey(body.mr));
        Bind {
            mw,
            rkey: Rkey(body.rkey),
            mr,
            addr: body.remote_address,
            length: body.bind_length,
            access: Access::from_bits_retain(body.bind_access),
        }
    }

    pub(super) fn sent(
        &mut self,
        kernel: &mut Kernel<'_>,
        host: HostId,
        handle: u32,
        request: &SendWr,
    ) {
        self.work_requests += 1;

        let (opcode, flags) = (request.opcode as u64, request.flags.bits().into());
        kernel.trace(host, "send", &[handle.into(), opcode, flags, request.length()]);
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
