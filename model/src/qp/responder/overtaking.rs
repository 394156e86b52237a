//! Noticing the harm that a missing fence does. It changes nothing that a program can see.

use std::ops::Range;

use super::Responder;
use super::execute::locate;
use super::fetch::Reading;
use super::reply::Duty;
use crate::memory::{Reach, Target};
use crate::packet::{Body, Header, Packet};
use crate::qp::Step;
use crate::{Access, HostBytes, Notice, Overtaking};

const BYTES_COMPARED: u32 = 16 << 10;

impl Responder {
    /// A request is about to pass the READs that are waiting: keeps what they should find.
    pub(super) fn note_passing(&mut self, step: &mut Step) {
        for reply in &mut self.replies {
            if let Duty::Read(Reading { header, in_order: in_order @ None, .. }) = &mut reply.duty
                && let length = header.length.min(BYTES_COMPARED)
                && let Ok(reach) = locate(step, header, 0, length, Access::REMOTE_READ)
            {
                reach.read(step.env, in_order.insert(vec![0; length as usize]));
            }
        }
    }
}

impl Reading {
    /// `reply` holds what was just sampled from `reach`.
    pub(super) fn compare_with_order(&mut self, step: &mut Step, reply: &Packet, reach: &Reach) {
        let in_order = self.in_order.as_ref().and_then(|bytes| bytes.get(reply.offset as usize..));
        let pairs = || in_order.unwrap_or_default().iter().zip(&reply.data);
        let Some(first) = pairs().position(|(old, new)| old != new) else { return };
        let last = pairs().rposition(|(old, new)| old != new).unwrap_or(first);
        let Some((target, bytes)) = reach.parts_of(first..last + 1).next() else { return };
        let (host, offset) = (step.qp.nic.host, reply.offset + first as u32);
        step.world.notify(Notice::Overtaking(Box::new(Overtaking::Changed {
            request: (reply.origin.qp, reply.origin.sequence),
            offset,
            remote: (self.header.rkey, self.header.remote_addr.wrapping_add(offset.into())),
            qpn: step.qp.qpn,
            remote_bytes: HostBytes::new(host, target, bytes.len()),
        })));
        self.in_order = Some(Vec::new());
    }
}

/// These offsets of a message are to be placed at `target`.
pub(super) fn note_placing(step: &mut Step, packet: &Packet, target: Target, part: Range<u32>) {
    let Body::Request(Header { unfilled: [start, end], .. }) = packet.body else { return };
    let spoiled = start.max(part.start)..end.min(part.end);
    if !spoiled.is_empty() {
        let target = HostBytes::new(
            step.qp.nic.host,
            target.plus(spoiled.start - part.start),
            spoiled.len(),
        );
        step.world.notify(Notice::Overtaking(Box::new(Overtaking::Unfilled {
            qpn: step.qp.qpn,
            target,
        })));
    }
}
