//! Letting a loop run over the unwatched bytes of a trapped page, without a step for each.
//!
//! Once an instruction has kept its stride, its page stays open for a number of loop rounds: more the
//! longer the loop has run, and never enough to reach a watched byte. The thread's own counter of
//! rounds ends the leap, so it lends that counter out and gets the rest back.

use super::pace;
use crate::protocol::TrapList;

/// The instruction that is followed, as it was at its last fault.
#[derive(Clone, Copy)]
struct Streak {
    rip: u64,
    address: u64,
    rounds_left: u64,
    stride: Option<i64>,
    rounds: u64,
    /// How far any access since then was from a watched byte, downwards and upwards.
    room: [u64; 2],
}

const LOOPS_KEPT: usize = 16;

struct State {
    streak: Option<Streak>,
    /// The last streak of each loop, by its address.
    loops: [Option<Streak>; LOOPS_KEPT],
    /// The rounds that are kept back during a leap, and the count of empty polls when it began.
    kept: Option<(u64, u64)>,
    last_leap: u64,
}

static mut STATE: State =
    State { streak: None, loops: [None; LOOPS_KEPT], kept: None, last_leap: 0 };

fn state() -> &'static mut State {
    let state = &raw mut STATE;
    // SAFETY: one thread runs at a time, and callers drop the borrow before they yield.
    unsafe { &mut *state }
}

pub fn is_under_way() -> bool {
    state().kept.is_some()
}

/// An unwatched byte is accessed, with so much `room` around it. Gives whether a leap begins. A loop
/// that stays in one place leaps whatever the list says.
pub fn begin(rip: u64, address: u64, room: [u64; 2], list: &TrapList) -> bool {
    let (state, (rounds_left, idled)) = (state(), pace::update(|it| (it.rounds_left, it.idled)));
    let fresh = Streak { rip, address, rounds_left, stride: None, rounds: 0, room };
    let old = state.streak.get_or_insert(fresh);
    let elapsed = old.rounds_left.wrapping_sub(rounds_left);
    old.room = [old.room[0].min(room[0]), old.room[1].min(room[1])];
    if old.rip != rip && elapsed <= state.last_leap + 2 {
        return false;
    }
    let (old, known) =
        (core::mem::replace(old, fresh), &mut state.loops[rip as usize % LOOPS_KEPT]);
    state.last_leap = 0;
    let (stride, wanted) = if old.rip == rip && elapsed as i64 > 0 {
        let stride = address.wrapping_sub(old.address) as i64 / elapsed as i64;
        let rounds = old.rounds + elapsed;
        state.streak = Some(Streak { stride: Some(stride), rounds, ..fresh });
        match old.stride {
            before if before != Some(stride) => return false,
            _ if address == old.address => (0, 4 * rounds),
            _ if list.shortest_leap == 0 => return false,
            _ => {
                *known = state.streak;
                (stride, list.shortest_leap.max(rounds - rounds / 4))
            }
        }
    } else if let Some(Streak { stride: Some(stride), rounds, .. }) =
        known.filter(|it| it.rip == rip && list.expects_repeats != 0)
    {
        state.streak = Some(Streak { stride: Some(stride), ..fresh });
        *known = known.map(|it| Streak { rounds: rounds / 2, ..it });
        (stride, rounds)
    } else {
        return false;
    };
    let room = if old.rip == rip { old.room } else { room };
    let clear = room[usize::from(stride >= 0)].checked_div(stride.unsigned_abs());
    let leap = wanted.min(clear.unwrap_or(u64::MAX)).min(rounds_left.saturating_sub(2));
    if leap < 2 {
        return false;
    }
    // The round that finds the counter at 0 is the leap's last.
    (state.kept, state.last_leap) = (Some((rounds_left - (leap - 1), idled)), leap);
    pace::update(|pace| pace.rounds_left = leap - 1);
    true
}

/// Gives the thread its rounds back, and says whether it had lent them. If the counter has
/// trapped, `uncounted` is how many rounds the trap stands for.
pub fn end(uncounted: Option<u64>) -> bool {
    let Some((kept, idled)) = state().kept.take() else { return false };
    pace::update(|pace| {
        // What stands for `rdtsc` refills the counter by itself.
        let is_lent = pace.idled == idled;
        if is_lent {
            pace.rounds_left =
                uncounted.map_or_else(|| kept + pace.rounds_left, |rounds| kept - rounds);
        }
        is_lent
    })
}

pub fn forget_streak() {
    state().streak = None;
}
