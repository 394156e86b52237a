//! A burst travels as one event. Here chance parts one, so that things happen in mid-message.

use std::time::Duration;

use super::Requester;
use crate::Choice;
use crate::chance::Split;
use crate::qp::Step;
use crate::timers::Event;

/// How long after the first part of a message the rest leaves.
const GAP: Duration = Duration::from_micros(40);

impl Requester {
    /// How many packets of the request at the cursor leave now, if `most` could.
    pub(super) fn part_burst(&mut self, step: &mut Step, most: u32) -> u32 {
        let request = &mut self.queue[self.cursor];
        let header = request.header;
        let is_new = self.send_psn == request.psn && self.send_psn == self.unsent_psn;
        if !is_new || most < 2 {
            return most;
        }
        // MSG-5: packets of an unaligned WRITE would end inside a line.
        if header.opcode.is_write()
            && !header.remote_addr.is_multiple_of(step.world.profile.tearing_unit)
        {
            return most;
        }
        if step.harm(Choice::MessageCut).is_some() {
            step.world.timers.schedule(step.env.now, Event::QpFails(step.qp.id));
            return Split::InHalf.head(most);
        }
        let split = Split::from_draw(step.draw(Choice::MessageSplit, Split::KINDS));
        if split != Split::Nowhere {
            step.disturb_for(GAP);
            request.not_before = step.now() + GAP;
        }
        split.head(most)
    }
}
