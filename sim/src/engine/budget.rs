//! How much of a run's time chance may take.

use std::time::Duration;

use rdmasim_model::SimTime;

/// Time that chance may spend. It holds `most` at first, and gains half of the time that passes.
/// So over any stretch chance takes `most`, half of that stretch, and one overdraft.
#[derive(Clone)]
pub(super) struct Budget {
    /// In nanoseconds.
    left: i64,
    most: i64,
    counted_until: SimTime,
    /// Time up to here has been paid for.
    paid_until: SimTime,
}

fn nanos(span: Duration) -> i64 {
    i64::try_from(span.as_nanos()).unwrap_or(i64::MAX)
}

impl Budget {
    pub fn new(most: Duration) -> Self {
        let most = nanos(most);
        Self { left: most, most, counted_until: SimTime::ZERO, paid_until: SimTime::ZERO }
    }

    pub fn is_spent(&mut self, now: SimTime) -> bool {
        let gained = nanos(now - self.counted_until) / 2;
        self.left = self.left.saturating_add(gained).min(self.most);
        self.counted_until = now;
        self.left <= 0
    }

    /// Delays that overlap are paid for once.
    pub fn pay(&mut self, now: SimTime, until: SimTime) {
        self.left = self.left.saturating_sub(nanos(until - self.paid_until.max(now)));
        self.paid_until = self.paid_until.max(until);
    }

    /// Pays for the time up to `until`, unless the budget is spent.
    pub fn grants(&mut self, now: SimTime, until: SimTime) -> bool {
        let is_granted = until <= self.paid_until || !self.is_spent(now);
        if is_granted {
            self.pay(now, until);
        }
        is_granted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// How many of so many rounds of 10 µs get a delay of 1 ms.
    fn granted(budget: &mut Budget, now: &mut SimTime, rounds: u32) -> usize {
        let round = |_: &u32| {
            *now = *now + Duration::from_micros(10);
            let is_granted = budget.grants(*now, *now + MILLISECOND);
            *now = *now + MILLISECOND * is_granted.into();
            is_granted
        };
        (0..rounds).filter(round).count()
    }

    #[test]
    fn waiting_takes_a_few_milliseconds_and_then_half_of_the_time() {
        let (mut budget, mut now) = (Budget::new(5 * MILLISECOND), SimTime::ZERO);
        assert_eq!(granted(&mut budget, &mut now, 20), 11);
        assert!((99..=101).contains(&granted(&mut budget, &mut now, 10_000)));
    }

    #[test]
    fn a_long_sleep_saves_up_no_more_than_the_start() {
        let (mut budget, mut now) = (Budget::new(5 * MILLISECOND), SimTime::ZERO);
        now = now + 10_000 * MILLISECOND;
        assert_eq!(granted(&mut budget, &mut now, 20), 11);
    }

    #[test]
    fn a_delay_that_was_granted_stays_so_when_the_budget_is_spent() {
        let mut budget = Budget::new(MILLISECOND);
        let at = |millis| SimTime::ZERO + millis * MILLISECOND;
        assert!(budget.grants(at(0), at(9)) && budget.grants(at(1), at(9)));
        assert!(!budget.grants(at(1), at(10)));
    }
}
