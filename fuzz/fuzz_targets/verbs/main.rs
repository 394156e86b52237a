//! Arbitrary verbs calls, right and wrong, against what the model promises whatever a program does.
#![no_main]

mod input;
mod ledger;
#[allow(dead_code, unused_imports, reason = "the model's tests use the rest")]
#[path = "../../../model/tests/rules/rig/mod.rs"]
mod rig;

use input::{Call, Input, Request, Span};
use ledger::Ledger;
use rig::*;

/// Fewer than a CQ holds, so that no completion is lost to an overrun.
const MOST_CALLS: usize = 200;
const ENDS: usize = 4;

libfuzzer_sys::fuzz_target!(|input: Input| {
    let mut cluster = Cluster::new(input.0.setup());
    for (end, call) in input.1.iter().take(MOST_CALLS) {
        cluster.checking_writes(|cluster| cluster.call(usize::from(*end) % ENDS, call));
    }
    cluster.checking_writes(Cluster::flush);
    cluster.ledger.close();
});

struct Region {
    info: MrInfo,
    range: MrRange,
    access: Access,
}

/// Two connections between two hosts.
struct Cluster {
    rig: Rig,
    ledger: Ledger,
    regions: Vec<Region>,
    /// Those of regions and windows that are gone stay, to be used by mistake.
    keys: Vec<(Lkey, Rkey)>,
    windows: Vec<(MwId, Rkey)>,
}

fn pick<T>(items: &[T], index: u8) -> Option<&T> {
    items.get(usize::from(index).checked_rem(items.len())?)
}

impl Cluster {
    fn new(setup: Setup) -> Self {
        let ledger = Ledger::new(&setup);
        let mut rig = setup.connected();
        rig.add_pair(port(A, 0), port(B, 0));
        let mut cluster = Self { rig, ledger, regions: vec![], keys: vec![], windows: vec![] };
        for end in 0..ENDS {
            // The rig's own region covers all memory, so no write could miss it.
            cluster.rig.deregister(cluster.rig.ends[end].mr).unwrap();
            cluster.rig.ends[end].mr = cluster.register(end, Span::of(end), ALL_ACCESS).unwrap();
        }
        cluster
    }

    /// Nothing is written outside the regions that allowed it just before or after `action`.
    fn checking_writes(&mut self, action: impl FnOnce(&mut Self)) {
        let before = self.writable();
        action(self);
        let allowed = [before, self.writable()].concat();
        for (space, bytes) in self.rig.ram.writes.drain(..).filter(|it| !it.1.is_empty()) {
            let holds = |it: &MrRange| {
                it.space == space && it.addr <= bytes.start && bytes.end <= it.addr + it.length
            };
            assert!(allowed.iter().any(holds), "{bytes:x?} of {space:?} is in no region");
        }
    }

    fn writable(&self) -> Vec<MrRange> {
        let regions = self.regions.iter().filter(|it| it.access.contains(Access::LOCAL_WRITE));
        regions.map(|region| region.range).collect()
    }

    /// A refused call changes nothing, so refusals are dropped.
    fn call(&mut self, end: usize, call: &Call) {
        let End { qp, cq, pd, peer, .. } = self.rig.ends[end];
        match *call {
            Call::Post(ref request) => self.post(end, request),
            Call::Receive(first, second) => {
                let parts =
                    Vec::from_iter([Some(first), second].iter().flatten().map(|it| it.at(end)));
                if self.rig.try_receive(end, self.ledger.next_id(), &parts).is_ok() {
                    self.ledger.posted_receive(end);
                }
            }
            Call::Poll => self.poll(end),
            Call::Arm { solicited_only } => _ = self.rig.model.req_notify_cq(cq, solicited_only),
            Call::Wait { steps } => (0..=steps % 32).for_each(|_| _ = self.rig.step()),
            Call::Chance { seed, percent } => {
                self.rig.draws = Draws::seeded(seed.into(), percent.into());
            }
            Call::Modify { state, other_bits } => {
                let state = QpState::from_raw(u32::from(state) % 7).unwrap();
                self.modify(end, state, QpAttrMask::from_bits_retain(other_bits.unwrap_or(0)));
            }
            Call::Reconnect => {
                for state in [QpState::Reset, QpState::Init, QpState::Rtr, QpState::Rts] {
                    self.modify(end, state, QpAttrMask::empty());
                    self.modify(peer, state, QpAttrMask::empty());
                }
            }
            Call::Destroy => {
                if self.rig.call(|model, env| model.destroy_qp(env, qp)).is_ok() {
                    self.ledger.discarded(end);
                }
            }
            Call::Register(span, access) => _ = self.register(end, span, access.into()),
            Call::Reregister(index, span, access) => self.reregister(index, span, access.into()),
            Call::Deregister(index) => {
                if let Some(&Region { info, .. }) = pick(&self.regions, index)
                    && self.rig.deregister(info).is_ok()
                {
                    self.regions.retain(|region| region.info != info);
                }
            }
            Call::AllocWindow { second_type } => {
                let mw_type = if second_type { MwType::Two } else { MwType::One };
                self.windows.extend(self.rig.model.alloc_mw(pd, mw_type));
            }
            Call::DeallocWindow(index) => {
                if let Some(&(mw, _)) = pick(&self.windows, index) {
                    _ = self.rig.call(|model, env| model.dealloc_mw(env, mw));
                }
            }
        }
    }

    fn register(&mut self, end: usize, span: Span, access: Access) -> Outcome<MrInfo> {
        let range = span.range(self.rig.host(end));
        let info = self.rig.model.reg_mr(self.rig.ends[end].pd, range, access)?;
        self.regions.push(Region { info, range, access });
        self.keys.push((info.lkey, info.rkey));
        Ok(info)
    }

    fn reregister(&mut self, index: u8, span: Span, access: Access) {
        let Some(region) = self.regions.get_mut(usize::from(index)) else { return };
        let range = span.range(region.range.space.0 as usize);
        let change = MrChange { range: Some(range), access: Some(access), pd: None };
        if let Ok(info) = self.rig.call(|model, env| model.rereg_mr(env, region.info.id, change)) {
            *region = Region { info, range, access };
        }
    }

    fn modify(&mut self, end: usize, state: QpState, other_bits: QpAttrMask) {
        let attr = self.rig.attr(end, state);
        let masks = [required(self.rig.setup.service, state), QpAttrMask::STATE];
        let mut outcomes = masks.iter().map(|&mask| self.rig.modify(end, attr, mask ^ other_bits));
        if outcomes.any(|outcome| outcome.is_ok()) && self.rig.state(end) == QpState::Reset {
            self.ledger.discarded(end);
        }
    }

    fn post(&mut self, end: usize, request: &Request) {
        let End { mr, peer, .. } = self.rig.ends[end];
        let id = self.ledger.next_id();
        let mut wr = request.between(end, peer).id(id).imm(id as u32);
        wr.lkey = request.lkey.and_then(|index| Some(pick(&self.keys, index)?.0));
        wr.rkey = request.rkey.and_then(|index| Some(pick(&self.keys, index)?.1));
        match (wr.raw.opcode, pick(&self.windows, request.window)) {
            (Opcode::BindMw, Some(&(mw, Rkey(old)))) => {
                let rkey = Rkey(old & !0xff | id as u32 & 0xff);
                let (offset, length) = wr.parts[0];
                let (addr, length, access) = (BASE + offset, length.into(), request.access.into());
                wr.raw.bind = Some(Bind { mw, rkey, mr: Some(mr.id), addr, length, access });
                self.keys.push((Lkey(rkey.0), rkey));
            }
            (Opcode::LocalInv | Opcode::SendWithInv, _) => {
                wr.raw.imm_data = wr.rkey.unwrap_or_default().0;
            }
            _ => {}
        }
        let raw = wr.raw;
        if self.rig.try_post(end, wr).is_ok() {
            self.ledger.posted_send(end, &raw);
        }
    }

    fn poll(&mut self, end: usize) {
        for completion in self.rig.poll(end) {
            self.ledger.completed(end, &completion);
        }
    }

    /// Lets all finish that can, and makes the rest fail.
    fn flush(&mut self) {
        self.rig.settle();
        for stuck in self.rig.model.stuck_qps() {
            assert!(!stuck.to_string().is_empty());
        }
        (0..ENDS).for_each(|end| self.modify(end, QpState::Err, QpAttrMask::empty()));
        self.rig.settle();
        (0..ENDS).for_each(|end| self.poll(end));
    }
}
