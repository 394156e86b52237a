//! Which page traps a turn gets, and who hears of what they catch.

use rdmasim_model::HostId;
use syscalls::Sysno;

use super::Buffers;
use super::clocks::Point;
use super::sighting::Pause;
use super::touch::Touch;
use crate::abi::op;
use crate::checks::context::Context;
use crate::cpu::{TrapOutcome, TrapPlan};
use crate::event::Call;
use crate::sys::Request;

const STEPS_TO_LOCATE: u64 = 32 << 10;

fn pause_in(call: &Call) -> Pause {
    match call.request {
        Request::System(Sysno::nanosleep | Sysno::clock_nanosleep) => Pause::Sleep,
        Request::Library(op::IDLE) | Request::System(Sysno::sched_yield) => Pause::Wait,
        _ if call.waited => Pause::Wait,
        _ => Pause::None,
    }
}

impl Buffers<'_> {
    /// The traps for the turn in which the thread returns from `call`.
    pub fn plan_turn(&mut self, call: &Call) -> Option<TrapPlan> {
        if !self.is_watching {
            return None;
        }
        if let Some(rerun) = self.verifier.rerun() {
            rerun.begin_turn(call.host, pause_in(call));
        } else if let Some(watch) = &mut self.watch {
            watch.begin_turn(call.host, self.turn + 1, pause_in(call));
            self.fences.begin_turn(call.host);
        }
        self.plan(call)
    }

    /// Those that the running thread is to have from now on.
    pub fn plan(&mut self, call: &Call) -> Option<TrapPlan> {
        let turn = self.turn + 1;
        let mut plan = if let Some(rerun) = self.verifier.rerun() {
            rerun.plan(turn)?
        } else if let Some(watch) = &self.watch {
            watch.plan(call.host, turn, self.fences.traps().collect())
        } else {
            TrapPlan::exact(self.verifier.proven()?.moment.trap(turn)?, STEPS_TO_LOCATE)
        };
        plan.traps.retain(|trap| trap.span.space == call.process.space());
        (!plan.traps.is_empty()).then_some(plan)
    }

    /// The running thread is about to make a trapped access, with so much in its log. Gives whether its
    /// turn ends there. Otherwise the run goes on as if there were no traps.
    pub(in crate::checks) fn touch(
        &mut self,
        call: &Call,
        logged: u32,
        cx: &Context<'_, '_>,
    ) -> bool {
        let point = Point { turn: self.turn + 1, logged };
        let Some(touch) = Touch::of_call(call, point, cx.now, &mut self.code) else { return false };
        if let Some(watch) = &mut self.watch {
            watch.touch(&touch);
            self.verifier.raise(self.fences.touch(&touch));
            return false;
        }
        // The runtime only guesses how wide an access is.
        let is_caught = |plan: TrapPlan| {
            plan.traps.iter().any(|trap| trap.catches(&touch.bytes, touch.changes_memory, logged))
        };
        self.plan(call).is_some_and(is_caught)
            && self.verifier.rerun().is_none_or(|rerun| rerun.touch(&touch, cx))
    }

    /// A turn has ended at the access that was proven wrong.
    pub(super) fn report_touch(&mut self, call: &Call, cx: &mut Context<'_, '_>) {
        if let Some(proven) = self.verifier.take_proven() {
            let text = format!("{} {}", cx.world.describe(call.thread), proven.deed);
            let places = call.memory.read(call.args[1]).map(|it| cx.world.backtrace(call, &it));
            cx.report_access(proven.check, call.host, text, places.unwrap_or_default());
        }
    }

    /// The turn's traps have been lifted.
    pub fn note_traps(&mut self, host: HostId, TrapOutcome { steps, has_lapsed }: TrapOutcome) {
        if let Some(rerun) = self.verifier.rerun() {
            rerun.end_turn(steps, has_lapsed);
        } else if let Some(watch) = &mut self.watch {
            watch.end_turn(host, steps);
        }
    }
}
