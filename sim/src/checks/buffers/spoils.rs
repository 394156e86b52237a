//! Bytes that are wrong because of what two requests did to each other, or because one was dropped.
//! That is harmless until a CPU reads them.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Opcode, SimTime, SpaceId, WorkQueue};
use rdmasim_replay::Check;

use super::clocks::Point;
use super::hazards::{Hazard, Role};

use super::traffic::{Sent, Spoiler};
use crate::checks::context::Context;
use crate::event::{Dma, Span, WorkRequest};

const MOST_OPEN: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Spoils {
    /// Nothing has replaced their bytes yet.
    open: Vec<Hazard>,
    closed: Vec<Hazard>,
    /// WRITEs that a queue has refused, and that it has not been given again.
    dropped: Vec<(WorkQueue, WorkRequest)>,
    /// Where each queue's WRITEs land.
    targets: BTreeMap<WorkQueue, (HostId, SpaceId)>,
}

impl Spoils {
    fn open(&mut self, hazard: Hazard) {
        if self.open.len() < MOST_OPEN && self.closed.len() < MOST_OPEN * MOST_OPEN {
            let is_rare = self.open.len() + self.closed.len() < MOST_OPEN;
            self.open.push(Hazard { is_rare, ..hazard });
        }
    }

    /// Bytes of `sent` have landed after `turn`.
    pub fn note_placement(&mut self, sent: &Sent, dma: &Dma, turn: u64, cx: &Context<'_, '_>) {
        let Sent { id, request, spoiler, .. } = sent;
        self.close(|hazard| hazard.span.overlaps(&dma.span), turn);
        if request.opcode.is_some_and(Opcode::is_write) {
            self.targets.insert(id.queue, (dma.host, dma.span.space));
        }
        let (request, check, how) = match *spoiler {
            None => return,
            Some(Spoiler::Torn(ref result)) => {
                if result.fresh.span.overlaps(&dma.span) {
                    let (span, role) = (result.fresh.span.clone(), Role::Torn(result.clone()));
                    let hazard = sent.hazard(dma.host, span, u64::MAX, cx.now, role);
                    self.open(Hazard { from: Point::after_turn(turn), ..hazard });
                }
                return;
            }
            Some(Spoiler::Overwrote(opcode)) => {
                let sender = cx.host_name(request.site.host);
                (
                    *id,
                    Check::DataRace,
                    format!(
                        "what {request} had taken from its source on {sender} after a {opcode} had landed there"
                    ),
                )
            }
            Some(Spoiler::Passed(later)) => (
                later,
                Check::DataRace,
                format!("the bytes of {request}, which had landed on those of a later WRITE"),
            ),
            Some(Spoiler::Unfilled) => (
                *id,
                Check::DataRace,
                format!(
                    "what {request} had taken from its source before a READ of another QP had filled that"
                ),
            ),
            Some(Spoiler::Unplaced(write)) => (
                write,
                Check::StaleRead,
                format!(
                    "what {request} had found while a completed WRITE of another QP was not yet placed there"
                ),
            ),
        };
        let hazard =
            sent.hazard(dma.host, dma.span.clone(), u64::MAX, cx.now, Role::Spoiled { check, how });
        self.open(Hazard { from: Point::after_turn(turn), request, ..hazard });
    }

    /// A post that is no second try shows that the program has moved on.
    pub fn note_post(&mut self, sent: &Sent, now: SimTime) {
        let Sent { id, request, .. } = sent;
        let Some(&(host, space)) = self.targets.get(&id.queue) else { return };
        let target = |it: &WorkRequest| Span::new(space, it.remote_address, it.length);
        let written = request.opcode.is_some_and(Opcode::is_write).then(|| target(request));
        let is_written = |span: &Span| written.as_ref().is_some_and(|it| it.overlaps(span));
        let is_made_up_for = |it: &Hazard| {
            matches!(it.role, Role::Spoiled { check: Check::IgnoredPostError, .. })
                && is_written(&it.span)
        };
        self.close(is_made_up_for, request.site.turn);
        for (_, dropped) in Vec::from_iter(self.dropped.extract_if(.., |it| it.0 == id.queue)) {
            if !is_written(&target(&dropped)) {
                let how = format!(
                    "old bytes, since the post of {dropped} was refused and never repeated"
                );
                let role = Role::Spoiled { check: Check::IgnoredPostError, how };
                let hazard = sent.hazard(host, target(&dropped), u64::MAX, now, role);
                self.open(Hazard { from: Point::after(request.site), ..hazard });
            }
        }
    }

    fn close(&mut self, is_over: impl Fn(&Hazard) -> bool, last_turn: u64) {
        let over = self.open.extract_if(.., |hazard| is_over(hazard));
        self.closed.extend(over.map(|hazard| Hazard { last_turn, ..hazard }));
    }

    pub fn note_refusal(&mut self, queue: WorkQueue, request: &WorkRequest) {
        let is_known = |(_, it): &(_, WorkRequest)| it.moves_same_bytes(request);
        if request.opcode == Some(Opcode::Write)
            && self.dropped.len() < MOST_OPEN
            && !self.dropped.iter().any(is_known)
        {
            self.dropped.push((queue, request.clone()));
        }
    }

    pub fn into_hazards(self) -> impl Iterator<Item = Hazard> {
        self.closed.into_iter().chain(self.open).filter(|it| it.from.turn <= it.last_turn)
    }
}
