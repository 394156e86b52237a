//! Hangs that keep time: after a fault, timers tick and heartbeats flow, and RDMA delivers nothing.

use std::time::Duration;

use rdmasim_model::SimTime;

use crate::engine::run::Run;
use crate::kernel::LONG_QUIET;
use crate::verdict::{Failure, Stop, Verdict};

/// It is longer than [`LONG_QUIET`], so that the rules which can say more come first.
const HANG: Duration = LONG_QUIET.saturating_mul(2);
/// A few long sleeps are no hang.
const FEWEST_TICKS: u64 = 10_000;
/// A program that holds no broken QP may just have a long wait to see out. It gets so many.
const MOST_TICKS: u64 = 200_000;
/// After so many, timers fire late, or a fast one would take hours to reach [`HANG`].
const PUNCTUAL_TICKS: u64 = 30_000;
/// Too short to set off a heartbeat's deadline.
const LATEST: Duration = Duration::from_millis(25);
/// Anything sooner is work that goes on.
const SHORTEST_TICK: Duration = Duration::from_micros(1);

/// How often only a timer has moved the run on, with nothing delivered in between.
#[derive(Clone)]
pub(super) struct Ticking {
    since: SimTime,
    ticks: u64,
}

impl Run<'_> {
    /// Precedes each step of a run that has faults.
    pub fn check_ticking(&mut self) -> Result<(), Stop> {
        let (now, of_nics) = (self.kernel.now(), self.nics.next_deadline());
        let is_tick = |&next: &SimTime| {
            next - now >= SHORTEST_TICK && of_nics.is_none_or(|deadline| deadline > next)
        };
        let Some(next) = self.kernel.next_time().filter(is_tick) else { return Ok(()) };
        let is_at_rest = self.net.is_still() && !self.kernel.is_next_delayed();
        if !self.injector.has_excuse() || !is_at_rest {
            return Ok(());
        }
        let ticking = self.injector.ticking.get_or_insert(Ticking { since: now, ticks: 0 });
        ticking.ticks += 1;
        let Ticking { since, ticks } = *ticking;
        let is_change_coming = self.injector.is_pending() || self.is_start_coming();
        if ticks >= FEWEST_TICKS && now - since >= HANG && !is_change_coming {
            if self.is_hang_tolerated() || self.is_stall_excused() {
                return Err(Stop::Verdict(self.passed()));
            }
            let what = format!("timers have run until {now}, and RDMA delivered nothing");
            if self.clings_to_broken_qp() {
                let summary = format!("the run stalled at {since}: {what}");
                return Err(Failure { summary, ..self.report_stall() }.into());
            } else if ticks >= MOST_TICKS {
                return Err(Stop::Verdict(Verdict::Undecided(format!(
                    "since {since}, after a fault, {what}; no host holds a broken QP, so this may be \
                     a hang or a long wait\nhelp: give the program a deadline, or shorten its timers"
                ))));
            }
        }
        if ticks > PUNCTUAL_TICKS {
            let late = next + LATEST.min((now - since) / 256);
            self.kernel.advance_to(of_nics.map_or(late, |deadline| deadline.min(late)));
        }
        Ok(())
    }

    fn clings_to_broken_qp(&self) -> bool {
        let went_down = |host| self.injector.went_down.contains(&host);
        let mut running =
            self.kernel.scenario().host_ids().filter(|&it| self.kernel.is_running(it));
        running.any(|host| self.nics.model().holds_broken_qp(host, went_down))
    }
}
