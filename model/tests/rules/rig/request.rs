//! Work requests in a few words. Addresses are offsets into a host's memory.

use super::*;

/// A signaled request that uses each side's own region, unless a key is given.
#[derive(Clone)]
pub struct Wr {
    pub raw: SendWr<'static>,
    pub parts: Vec<(u64, u32)>,
    pub inline: bool,
    pub lkey: Option<Lkey>,
    pub rkey: Option<Rkey>,
}

pub fn op(opcode: Opcode, local: u64, remote: u64, length: u32) -> Wr {
    let raw = SendWr {
        flags: SendFlags::SIGNALED,
        remote_addr: BASE + remote,
        ..SendWr::new(0, opcode, Payload::Sges(&[]))
    };
    Wr { raw, parts: vec![(local, length)], inline: false, lkey: None, rkey: None }
}

pub fn send(local: u64, length: u32) -> Wr {
    op(Opcode::Send, local, 0, length)
}

pub fn write(local: u64, remote: u64, length: u32) -> Wr {
    op(Opcode::Write, local, remote, length)
}

pub fn read(local: u64, remote: u64, length: u32) -> Wr {
    op(Opcode::Read, local, remote, length)
}

pub fn fetch_add(local: u64, remote: u64, amount: u64) -> Wr {
    op(Opcode::FetchAdd, local, remote, 8).with(|wr| wr.raw.compare_add = amount)
}

impl Wr {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn id(self, wr_id: u64) -> Self {
        self.with(|wr| wr.raw.wr_id = wr_id)
    }

    pub fn unsignaled(self) -> Self {
        self.with(|wr| wr.raw.flags -= SendFlags::SIGNALED)
    }

    pub fn inline(self) -> Self {
        self.with(|wr| wr.inline = true)
    }

    pub fn lkey(self, lkey: Lkey) -> Self {
        self.with(|wr| wr.lkey = Some(lkey))
    }

    pub fn rkey(self, rkey: Rkey) -> Self {
        self.with(|wr| wr.rkey = Some(rkey))
    }

    pub fn imm(self, imm_data: u32) -> Self {
        self.with(|wr| wr.raw.imm_data = imm_data)
    }

    pub fn to(self, address: Address, qpn: Qpn, key: u64) -> Self {
        self.with(|wr| wr.raw.destination = Some(Destination { address, qpn, key }))
    }

    pub fn fenced(self) -> Self {
        self.with(|wr| wr.raw.flags |= SendFlags::FENCE)
    }
}

fn sges(parts: &[(u64, u32)], lkey: Lkey) -> Vec<Sge> {
    parts.iter().map(|&(offset, length)| Sge { addr: BASE + offset, length, lkey }).collect()
}

impl Rig {
    pub fn try_post(&mut self, end: usize, wr: Wr) -> Outcome {
        let End { qp, mr, pd, peer, .. } = self.ends[end];
        let sges = sges(&wr.parts, wr.lkey.unwrap_or(mr.lkey));
        let inline = wr.inline.then(|| self.bytes(end, wr.parts[0].0, wr.parts[0].1).to_vec());
        let mut raw = SendWr {
            payload: inline.as_deref().map_or(Payload::Sges(&sges), Payload::Inline),
            rkey: wr.rkey.unwrap_or(self.ends[peer].mr.rkey),
            ..wr.raw
        };
        if self.setup.service == QpType::Ud && raw.destination.is_none() {
            let ah = self.model.create_ah(pd, self.path_to_peer(end))?;
            let (address, qpn) = (Address::Handle(ah), self.ends[peer].qpn);
            raw.destination = Some(Destination { address, qpn, key: QKEY.into() });
        }
        self.call(|model, env| model.post_send(env, qp, &raw))
    }

    /// A SEND of 8 bytes from A.
    pub fn datagram(&mut self, path: AhAttr, remote_qpn: Qpn, remote_qkey: u32) -> Wr {
        let ah = self.model.create_ah(self.ends[A].pd, path).unwrap();
        send(0, 8).to(Address::Handle(ah), remote_qpn, remote_qkey.into())
    }

    pub fn post(&mut self, end: usize, wr: Wr) {
        self.try_post(end, wr).unwrap();
    }

    /// Posts to the SRQ if there is one.
    pub fn try_receive(&mut self, end: usize, wr_id: u64, parts: &[(u64, u32)]) -> Outcome {
        let End { qp, mr, srq, .. } = self.ends[end];
        let wr = RecvWr { wr_id, sges: &sges(parts, mr.lkey) };
        match srq {
            Some(srq) => self.model.post_srq_recv(srq, &wr),
            None => self.call(|model, env| model.post_recv(env, qp, &wr)),
        }
    }

    /// Its `wr_id` is its offset.
    pub fn receive(&mut self, end: usize, offset: u64, length: u32) {
        self.try_receive(end, offset, &[(offset, length)]).unwrap();
    }
}
