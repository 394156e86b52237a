//! Happens-before by experiment.
//!
//! Clocks cannot follow news through flags and shared memory, and they cannot tell it from unrelated
//! traffic. So the run is repeated with one request withheld or one thread stopped for good: what
//! still happens did not depend on that, by any route.

use std::time::Duration;

use rdmasim_model::{HostId, Note, SimTime};

use super::dumps::Dump;
use super::hypothesis::{Case, Hypothesis, Hypothesis::*};
use super::resends::Resend;
use super::sighting::Pause;
use super::touch::Touch;
use crate::checks::context::Context;
use crate::cpu::{Trap, TrapPlan};
use crate::event::{Dma, Event, ProcessId, Span, TornPart};

/// A rerun's delays differ from the first run's, so it waits this much longer for an access, and
/// longer still while chance holds a thread up.
const MARGIN: Duration = Duration::from_millis(2);
/// Bounds on the cost, before the point at which the run departs from the first and after it.
const MOST_EARLY_STEPS: u64 = 2048;
const MOST_STEPS: u64 = 32 << 10;

/// How a run went.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub ended_at: SimTime,
    pub work_requests: u64,
    pub trace_hash: Option<rdmasim_replay::Hash64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The run has yet to depart from the first.
    Same,
    /// For `Sampled`, the byte is registered, and loads are watched as far as that is cheap.
    Early,
    /// It has departed, and this is the deadline for an answer.
    Asking(SimTime),
    Cleared,
    Upheld,
}

#[derive(Clone)]
pub(super) struct Rerun {
    pub hypothesis: Hypothesis,
    pub case: Case,
    first_run: Extent,
    phase: Phase,
    steps: u64,
    /// For `Polled`: whether it has looked, and whether it has paused since.
    look: Option<bool>,
    /// The present turn's trap has done its work.
    is_spent: bool,
    stops_thread: bool,
    resend: Option<Resend>,
    dump: Option<Dump>,
}

impl Rerun {
    pub fn new(hypothesis: Hypothesis, case: Case, first_run: Extent) -> Self {
        let phase =
            if hypothesis == Noticed { Phase::Asking(twice(first_run)) } else { Phase::Same };
        Self {
            resend: (hypothesis == Resent)
                .then(|| Resend::new(case.request, case.touch.bytes.clone())),
            dump: (hypothesis == Dumped).then(|| Dump::new(&case)),
            hypothesis,
            case,
            first_run,
            phase,
            steps: 0,
            look: None,
            is_spent: false,
            stops_thread: false,
        }
    }

    pub fn printed(&self) -> Option<Vec<u8>> {
        self.dump.as_ref()?.text.clone()
    }

    pub fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Cleared | Phase::Upheld)
    }

    /// Once its run has ended. One that never got to the point proves nothing.
    pub fn clears(&self, own: Extent, has_passed: bool) -> bool {
        match (self.phase, self.hypothesis) {
            // The change is a fact, and only this could excuse it.
            (phase, Resent) => phase == Phase::Cleared,
            (Phase::Same, Dumped) => self.dump.as_ref().is_some_and(Dump::has_read_again),
            (Phase::Asking(_), Noticed) => own.work_requests < self.first_run.work_requests,
            (Phase::Asking(_), Validated(_)) => {
                !has_passed || own.work_requests != self.first_run.work_requests
            }
            (Phase::Asking(_), Mended { .. }) => {
                let course = |run: Extent| (run.work_requests, run.ended_at);
                !has_passed || course(own) != course(self.first_run)
            }
            (Phase::Asking(_), _) => self.clears_by_silence(),
            (phase, _) => phase != Phase::Upheld,
        }
    }

    fn clears_by_silence(&self) -> bool {
        match self.hypothesis {
            Sampled | Unprompted | Unheralded | Retried | Unguarded | Resent | Dumped => false,
            Polled => self.look.is_none(),
            Noticed | Ordered | Unread | Unchecked | Mended { .. } | Validated(_) => true,
        }
    }

    /// What has not come by the deadline is taken never to come.
    pub fn has_answer(&mut self, now: SimTime, delayed_until: SimTime) -> bool {
        if let Phase::Asking(deadline) = self.phase
            && now > deadline.max((delayed_until + MARGIN / 2).min(deadline + 10 * MARGIN))
        {
            self.answer(self.clears_by_silence());
        }
        self.is_over()
    }

    fn answer(&mut self, clears: bool) {
        self.phase = if clears { Phase::Cleared } else { Phase::Upheld };
    }

    /// From now on the run differs, and in the first run the answer had come at `due`.
    fn depart(&mut self, now: SimTime, due: SimTime) {
        if matches!(self.phase, Phase::Same | Phase::Early) {
            (self.phase, self.steps) =
                (Phase::Asking(due.max(now) + (due.max(now) - now) + MARGIN), 0);
        }
    }

    /// Whether the bytes that the race decides are the result of a READ, on its requester.
    fn is_about_result(&self) -> bool {
        self.case.data.1.bytes.start != self.case.touch.address()
            || self.case.data.1.space != self.case.touch.bytes.space
    }

    pub fn observe(&mut self, event: &Event, cx: &Context<'_, '_>) {
        if let Some(resend) = &mut self.resend {
            if resend.observe(event) {
                self.note_read_of_target();
            }
            return;
        } else if let Some(dump) = &mut self.dump {
            if let Some(is_a_dump) = dump.observe(event, cx.site).filter(|_| !self.is_over()) {
                self.answer(is_a_dump);
            }
            return;
        }
        let (case, is_asking) = (&self.case, matches!(self.phase, Phase::Asking(_)));
        match (event, self.hypothesis) {
            (&Event::Registered(rkey), Sampled)
                if self.phase == Phase::Same && case.remote.is_some_and(|it| it.0 == rkey) =>
            {
                self.phase = Phase::Early
            }
            (Event::Withheld, Sampled) => self.depart(cx.now, cx.now),
            (Event::Withheld, Unprompted | Unheralded | Polled) => {
                self.depart(cx.now, case.touch.at)
            }
            (Event::Model(_, note), _) => {
                if let Note::Placed { request, addr, length, .. } = **note
                    && case.data.1.bytes.start.wrapping_sub(addr) < length.into()
                {
                    self.note_placement(request == case.request, cx);
                }
            }
            // What a READ finds may be changed by another NIC as well as by a CPU.
            (Event::Dma(Dma { span, is_write: true, .. }), Unprompted)
                if is_asking
                    && case.remote.is_none()
                    && case.touch.is_store
                    && span.overlaps(&case.touch.bytes) =>
            {
                self.answer(true)
            }
            // The program is done with this memory, so it will never correct what it read there.
            (Event::Deregistered(region), Retried)
                if is_asking
                    && Span::new(region.process.space(), region.address, region.length)
                        .overlaps(&case.touch.bytes) =>
            {
                self.answer(false)
            }
            _ => {}
        }
    }

    /// Only the first counts.
    fn note_read_of_target(&mut self) {
        if !self.is_over() {
            self.answer(self.resend.as_ref().is_some_and(|it| it.is_replaced));
        }
    }

    fn note_placement(&mut self, is_the_requests: bool, cx: &Context<'_, '_>) {
        let is_asking = matches!(self.phase, Phase::Asking(_));
        match (self.hypothesis, is_the_requests) {
            (Ordered | Unguarded, true) if is_asking => self.answer(self.hypothesis == Unguarded),
            (Retried, true) => self.depart(cx.now, self.first_run.ended_at),
            (Unread, true) if self.is_about_result() => {
                self.depart(cx.now, self.first_run.ended_at)
            }
            (Unread, false) if is_asking && self.is_about_result() => self.answer(true),
            (Validated(mask), true) if self.is_about_result() => self.garble(mask, cx),
            (Unchecked | Mended { .. }, true) => {
                let Some(torn) = self.case.torn.clone() else { return };
                let parts: &[&TornPart] = match self.hypothesis {
                    Mended { to_new: false } => &[&torn.fresh],
                    Mended { to_new: true } => &[&torn.stale, &torn.last],
                    _ => &[&torn.stale],
                };
                for part in parts {
                    self.rewrite(&part.span, |offset, byte| *byte = part.other[offset], cx);
                }
            }
            // It has fetched them again, and had not looked.
            (Unchecked, false) if is_asking => self.answer(false),
            _ => {}
        }
    }

    fn garble(&mut self, mask: u8, cx: &Context<'_, '_>) {
        // Words that were equal, as the versions of a record are, must no longer be.
        let garble =
            |offset: usize, byte: &mut u8| *byte ^= (mask ^ (2 * (offset / 8 % 127) as u8)) | 1;
        self.rewrite(&self.case.data.1.clone(), garble, cx);
    }

    fn rewrite(&mut self, span: &Span, change: impl Fn(usize, &mut u8), cx: &Context<'_, '_>) {
        let written = cx.world.memory(ProcessId(span.space.0)).and_then(|memory| {
            let mut bytes: Vec<u8> =
                memory.read_array(span.bytes.start, span.length() as usize).ok()?;
            bytes.iter_mut().enumerate().for_each(|(offset, byte)| change(offset, byte));
            memory.write_bytes(span.bytes.start, &bytes).ok()
        });
        self.phase = written.map_or(Phase::Cleared, |()| Phase::Asking(twice(self.first_run)));
    }

    /// Whether the thread that is about to take this turn is stopped for good.
    pub fn stops(&mut self, turn: u64, now: SimTime) -> bool {
        let is_release =
            (self.hypothesis, self.phase, turn) == (Unguarded, Phase::Same, self.case.release_turn);
        if is_release {
            self.depart(now, self.case.ends_at);
        }
        is_release || std::mem::take(&mut self.stops_thread)
    }

    pub fn begin_turn(&mut self, host: HostId, pause: Pause) {
        self.is_spent = false;
        if host == self.case.touch.host && pause != Pause::None {
            self.look = self.look.map(|_| true);
        }
    }

    pub fn plan(&self, turn: u64) -> Option<TrapPlan> {
        let Case { touch, data, .. } = &self.case;
        let on =
            |span: &Span, stores_only| Trap { span: span.clone(), from_logged: 0, stores_only };
        let trap = match (self.phase, self.hypothesis) {
            _ if self.is_spent => return None,
            (_, Resent) => on(self.resend.as_ref()?.target.as_ref()?, false),
            (_, Dumped) => self.dump.as_ref()?.trap(turn)?,
            (Phase::Early, _) if self.steps < MOST_EARLY_STEPS => {
                let plan = TrapPlan::exact(on(&touch.bytes, false), MOST_EARLY_STEPS - self.steps);
                return Some(TrapPlan { shortest_leap: 8, ..plan });
            }
            (Phase::Same, Unread | Validated(_)) if self.is_about_result() => return None,
            (Phase::Same, Polled | Ordered | Unread | Validated(_)) => touch.moment().trap(turn)?,
            (Phase::Asking(_), Unread) => {
                on(&Span::new(data.1.space, data.1.bytes.start, 1), false)
            }
            (Phase::Asking(_), Retried | Unchecked) => on(&touch.bytes, false),
            (Phase::Asking(_), Sampled | Unprompted | Unheralded | Polled) => {
                on(&touch.bytes, touch.is_store)
            }
            _ => return None,
        };
        Some(TrapPlan::exact(trap, MOST_STEPS.saturating_sub(self.steps)))
    }

    /// The plan's trap has caught it. Gives whether the turn ends there.
    pub fn touch(&mut self, touch: &Touch, cx: &Context<'_, '_>) -> bool {
        let is_alike = touch.is_store == self.case.touch.is_store;
        match (self.phase, self.hypothesis) {
            (Phase::Same, Ordered) => {
                self.depart(cx.now, self.case.ends_at);
                self.stops_thread = true;
            }
            (Phase::Same, Unread) => self.depart(cx.now, self.first_run.ended_at),
            (Phase::Same, Validated(mask)) => self.garble(mask, cx),
            (_, Polled) if is_alike => {
                self.depart(cx.now, self.case.ends_at);
                if self.look.replace(false) == Some(true) {
                    self.answer(true);
                }
                self.is_spent = true;
            }
            (_, Retried) => self.answer(!touch.is_store),
            (_, Resent) if touch.is_store && !self.is_over() => self.answer(false),
            (_, Resent) => self.note_read_of_target(),
            (_, Dumped) => self.dump.iter_mut().for_each(|dump| dump.touch(touch, cx)),
            (_, Unchecked) => self.answer(true),
            (_, Unread) if !touch.is_store || self.is_about_result() => self.answer(touch.is_store),
            (_, Sampled | Unprompted | Unheralded)
                if is_alike || touch.changes_memory && self.case.touch.is_store =>
            {
                self.answer(true)
            }
            _ => {}
        }
        self.stops_thread
    }

    pub fn end_turn(&mut self, steps: u64, has_lapsed: bool) {
        self.steps += steps + 1;
        if matches!(self.hypothesis, Resent | Dumped) && self.steps >= MOST_STEPS && !self.is_over()
        {
            self.answer(false);
        } else if has_lapsed && !self.is_spent && matches!(self.phase, Phase::Asking(_)) {
            // An access that goes unseen cannot accuse.
            match self.hypothesis {
                Unread if self.steps < MOST_STEPS => {}
                Ordered | Validated(_) => {}
                _ => self.answer(true),
            }
        }
    }
}

fn twice(first_run: Extent) -> SimTime {
    first_run.ended_at + (first_run.ended_at - SimTime::ZERO) + MARGIN
}

#[cfg(test)]
mod tests {
    use rdmasim_model::RequestId;

    use super::*;
    use crate::checks::findings::Findings;
    use crate::checks::rig::{BUFFER, HOST, Rig, SENDS};

    /// After the request was withheld, if it was, the byte is loaded behind each of these pauses.
    fn clears(hypothesis: Hypothesis, is_withheld: bool, looks: &[Pause]) -> bool {
        let (touch, rig) = (Touch::of(BUFFER, false), Rig::<crate::checks::Checkers>::new());
        let case = Case::of(touch.clone(), RequestId { queue: SENDS, sequence: 1 }, &[]);
        let scenario = rdmasim_replay::Scenario::default();
        let findings = &mut Findings::new(&scenario, None);
        let (cx, mut rerun) =
            (&Context::new(&rig.world, findings), Rerun::new(hypothesis, case, Extent::default()));
        if is_withheld {
            rerun.observe(&Event::Withheld, cx);
        }
        for &pause in looks {
            rerun.begin_turn(HOST, pause);
            rerun.touch(&touch, cx);
        }
        rerun.clears(Extent::default(), true)
    }

    #[test]
    fn an_access_is_cleared_if_it_comes_without_the_write_or_the_rerun_never_gets_there() {
        assert!(clears(Unprompted, true, &[Pause::None]) && clears(Unprompted, false, &[]));
        assert!(!clears(Unprompted, true, &[]));
    }

    #[test]
    fn only_a_single_look_is_no_polling() {
        assert!(clears(Polled, true, &[]) && clears(Polled, true, &[Pause::None, Pause::Sleep]));
        assert!(!clears(Polled, true, &[Pause::Wait, Pause::None]));
    }
}
