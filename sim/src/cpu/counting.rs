//! Loops that never repeat a state because they count, and yet only wait.

use std::time::Duration;

use iced_x86::{ConditionCode, Mnemonic};
use rustc_hash::FxHashMap;

use super::history::Step;
use super::instruction::{sign_extend, truncate};
use super::taint::{Flow, Place, Taint, Taints};

const LONGEST_ROUND: usize = 4096;
/// What a `pause` counts for. Every other instruction counts for a nanosecond.
const PAUSE_NANOS: u64 = 40;
/// A limit that is further off than this is as good as none.
const FOREVER: Duration = Duration::from_secs(3600);

/// A loop that keeps to one path until memory changes or its count runs out.
pub struct Counting<'a> {
    /// The latest, from its site on.
    pub round: &'a [Step],
    pub flow: Flow,
    /// Until its count runs out.
    pub time_left: Option<Duration>,
    /// Whether it changes anything but counters.
    pub computes: bool,
}

/// The instruction that stands for a loop: of those that run once in a round, the first in the
/// outermost function. It is longer than a breakpoint, so that a thread just past one is known.
fn site_of(round: &[Step]) -> Option<u64> {
    let mut runs: FxHashMap<u64, usize> = FxHashMap::default();
    round.iter().for_each(|step| *runs.entry(step.registers.rip).or_default() += 1);
    (round.iter())
        .filter(|step| runs[&step.registers.rip] == 1 && step.instruction.code.len() > 1)
        .min_by_key(|step| (!step.registers.stack_pointer(), step.registers.rip))
        .map(|step| step.registers.rip)
}

/// The length of the round with which `steps` end, if it fills half of them and comes three times.
pub fn period(steps: &[Step], is_same: impl Fn(&Step, &Step) -> bool) -> Option<usize> {
    (1..=LONGEST_ROUND.min(steps.len() / 3)).find(|&length| {
        let pairs = steps.iter().rev().skip(length).zip(steps.iter().rev());
        pairs.take((2 * length).max(steps.len() / 2)).all(|(early, late)| is_same(early, late))
    })
}

impl<'a> Counting<'a> {
    /// The loop that `steps` end in, wherever in it they end.
    pub fn anywhere(steps: &'a [Step]) -> Option<Self> {
        let length = period(steps, |early, late| early.registers.rip == late.registers.rip)?;
        let site = site_of(&steps[steps.len() - length..])?;
        Self::at_site(&steps[..=steps.iter().rposition(|step| step.registers.rip == site)?])
    }

    /// The loop whose site is the last of `steps`, if that has just ended two rounds.
    pub fn at_site(steps: &'a [Step]) -> Option<Self> {
        let (now, past) = steps.split_last()?;
        let site = now.registers.rip;
        let mut rounds = past.iter().rev().take(LONGEST_ROUND);
        let length = 1 + rounds.position(|step| step.registers.rip == site)?;
        let (previous, round) = past[past.len().checked_sub(2 * length)?..].split_at(length);
        let is_same = |(early, late): (&Step, &Step)| early.does_the_same(late);
        if !previous.iter().zip(round).all(is_same) || site_of(round) != Some(site) {
            return None;
        }
        let changing = changes(round, now);
        if changing.is_empty() {
            return None;
        }
        let flow = settled_flow(round, changing.clone());
        let limits = flow.limits.iter().map(|&limit| rounds_left([previous, round], limit));
        let rounds = limits.collect::<Option<Vec<u64>>>()?.into_iter().min();
        let time_left = rounds
            .map(|rounds| Duration::from_nanos(rounds.saturating_mul(nanos(round))))
            .filter(|&time| time < FOREVER);
        let computes = changing.keys().any(|place| flow.taints.get(place) == Some(&Taint::Wild));
        // A loop that ends by itself is a wait only if it does nothing but look and count.
        let waits = time_left.is_none() || flow.awaited.is_some() && !computes;
        (waits && !flow.may_stray).then_some(Self { round, flow, time_left, computes })
    }
}

fn nanos(round: &[Step]) -> u64 {
    let is_pause = |step: &Step| step.instruction.decoded.mnemonic() == Mnemonic::Pause;
    round.iter().map(|step| if is_pause(step) { PAUSE_NANOS } else { 1 }).sum()
}

/// What `round` has changed, as seen at the step after it. Each is a counter until shown otherwise.
pub fn changes(round: &[Step], after: &Step) -> Taints {
    let before = &round[0];
    let mut changing = Taints::default();
    for number in (0..16).filter(|&n| before.registers.general(n) != after.registers.general(n)) {
        changing.extend(
            [Place::General(number), Place::LowByte(number)].map(|part| (part, Taint::Counter)),
        );
    }
    if before.vectors != after.vectors {
        changing.insert(Place::Vectors, Taint::Wild);
    }
    let stores = || round.iter().flat_map(|step| &step.accesses).filter(|access| access.writes);
    let mut first_and_last: FxHashMap<u64, (u8, u8)> = FxHashMap::default();
    for store in stores() {
        for (address, (&old, &new)) in store.bytes().zip(store.before.iter().zip(&store.after)) {
            first_and_last.entry(address).or_insert((old, new)).1 = new;
        }
    }
    let differs = |address| first_and_last.get(&address).is_some_and(|(old, new)| old != new);
    for store in stores().filter(|store| store.bytes().any(differs)) {
        changing.extend(store.bytes().map(|address| (Place::Byte(address), Taint::Counter)));
    }
    changing
}

/// Repeats the round until what changes at its end is what was taken to change at its start.
pub fn settled_flow(round: &[Step], mut changing: Taints) -> Flow {
    loop {
        let flow = Flow::through(round, changing.clone());
        let mut is_settled = true;
        for (&place, &taint) in flow.taints.iter().filter(|(_, taint)| **taint >= Taint::Counter) {
            let assumed = changing.entry(place).or_default();
            is_settled &= *assumed >= taint;
            *assumed = taint.max(*assumed);
        }
        if is_settled {
            // Once more, for values that are loaded in one round and tested in the next.
            return Flow::through(round, flow.taints);
        }
    }
}

/// The two numbers whose order the flags show after `step`.
fn compared(step: &Step) -> Option<(u64, u64)> {
    let other = match step.instruction.decoded.mnemonic() {
        Mnemonic::Cmp | Mnemonic::Sub => step.operand(1)?,
        Mnemonic::Add => step.operand(1)?.wrapping_neg(),
        Mnemonic::Dec => 1,
        Mnemonic::Inc => u64::MAX,
        Mnemonic::Test => 0,
        _ => return None,
    };
    Some((step.operand(0)?, other))
}

/// About how many rounds it takes until a branch on a counter goes the other way.
fn rounds_left(rounds: [&[Step]; 2], (comparison, branch): (usize, usize)) -> Option<u64> {
    use ConditionCode::*;
    let (early, late) = (compared(&rounds[0][comparison])?, compared(&rounds[1][comparison])?);
    let width = rounds[1][comparison].instruction.width();
    let gap = |(left, right): (u64, u64)| left.wrapping_sub(right);
    let stride = sign_extend(gap(late).wrapping_sub(gap(early)), width);
    if stride == 0 {
        return Some(u64::MAX);
    }
    let ordered_gap = match rounds[1][branch].instruction.decoded.condition_code() {
        e | ne => {
            let ahead = if stride > 0 { gap(late).wrapping_neg() } else { gap(late) };
            return Some(truncate(ahead, width) / stride.unsigned_abs());
        }
        b | ae | be | a => {
            i128::from(truncate(late.0, width)) - i128::from(truncate(late.1, width))
        }
        l | ge | le | g | s | ns => {
            i128::from(sign_extend(late.0, width)) - i128::from(sign_extend(late.1, width))
        }
        o | no => return Some(u64::MAX),
        _ => return Option::None,
    };
    // A gap that widens closes only if the counter overflows.
    Some(match ordered_gap.signum() * i128::from(stride.signum()) {
        1 => u64::MAX,
        _ => ordered_gap.unsigned_abs() as u64 / stride.unsigned_abs(),
    })
}
