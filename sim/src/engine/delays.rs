//! A legal delay is only there to let others pass it. Once everything waits for it, it ends,
//! unless a budget lets it last. So a seed does not make a run much slower, and a program's
//! generous deadline holds.

use std::time::Duration;

use rdmasim_model::{Choice, Deadline};
use rdmasim_replay::Scenario;

use super::budget::Budget;
use crate::kernel::Kernel;
use crate::nic::Nics;

/// For delays at their full length, which is what passes a program's own short deadline.
const WAITING: Duration = Duration::from_millis(5);
/// For any delays at all, since none ends early while a part of the cluster is busy.
const DELAYED: Duration = Duration::from_millis(25);
/// Only a held thread is due later than this.
const LONGEST_DELAY: Duration = Duration::from_millis(1);
/// The full length of a hold, once all else waits for it.
const WAIT_FOR_HOLD: Duration = Duration::from_micros(250);

#[derive(Clone)]
pub(super) struct Delays {
    /// Absent if the scenario scripts a delay, which must then last as long as it says.
    waiting: Option<Budget>,
    delayed: Budget,
}

impl Delays {
    pub fn new(scenario: &Scenario) -> Self {
        let is_delay = |fault: Choice| !fault.is_harsh() && fault.is_about_time();
        let is_scripted = scenario.injections().any(|injection| is_delay(injection.fault));
        let waiting = (!is_scripted).then(|| Budget::new(WAITING));
        Self { waiting, delayed: Budget::new(DELAYED) }
    }

    /// Precedes each step. Gives true if the NICs have done something, which counts as that step.
    pub fn shorten(&mut self, kernel: &mut Kernel<'_>, nics: &mut Nics) -> bool {
        let (now, of_nics) = (kernel.now(), nics.next_event());
        let until = kernel.delayed_until().max(nics.model().delayed_until());
        kernel.recorder().set_calm(self.delayed.is_spent(now));
        if until <= now && !of_nics.is_some_and(Deadline::is_delayed) {
            return false;
        }
        let times = kernel.next_time().into_iter().chain(of_nics.map(|next| next.at));
        let Some(soonest) = times.min().filter(|&soonest| soonest > now) else { return false };
        self.delayed.pay(now, until.min(soonest));
        let Some(waiting) = &mut self.waiting else { return false };

        let of_kernel = match of_nics {
            Some(next) if next.at == soonest => None,
            _ => kernel.next_work().filter(|(_, work)| of_nics.is_none_or(|it| work.at < it.at)),
        };
        let Some(next) = of_kernel.map(|(_, work)| work).or(of_nics) else { return false };
        let end = next.earliest.max(now);
        // It is no delay, or a poller has a turn before it could end.
        if next.at <= end || soonest < end {
            return false;
        }
        let is_hold = next.at - end > LONGEST_DELAY && of_kernel.is_some();
        let at = if is_hold { end + WAIT_FOR_HOLD } else { next.at };
        match (waiting.grants(end, at), of_kernel) {
            (true, Some((ticket, _))) if is_hold => {
                kernel.bring_forward(ticket, Deadline { at, ..next })
            }
            (true, _) => {}
            (false, Some((ticket, _))) => kernel.bring_forward(ticket, Deadline::fixed(end)),
            (false, None) => {
                kernel.advance_to(end);
                nics.end_delay(kernel);
                return true;
            }
        }
        false
    }
}
