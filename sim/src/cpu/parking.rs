//! A thread that is known to spin: where it is parked, and what wakes it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use super::Cpu;
use super::counting::{Counting, settled_flow};
use super::history::{Access, Step};
use super::instruction::{number, sign_extend};
use super::taint::{Flow, Place, Taint, Taints};
use crate::abi::ARENA_ADDRESS;
use crate::event::Call;
use crate::kernel::{Condition, DONE, Kernel, OnSignal, Served, Wait};
use crate::sys::{GuestMemory, Mapping, PAGE};

/// Memory this near the stack pointer is taken for local variables.
const FRAMES: u64 = 64 << 10;

pub struct Spin {
    memory: GuestMemory,
    /// What the loop reads, in order.
    watched: Vec<Range<u64>>,
    /// What that held when the thread was parked.
    seen: Vec<u8>,
    /// For reports: an address whose contents decide whether the loop goes on.
    pub awaited: Option<u64>,
    /// For a loop that gives up: its site, and how long it has left.
    limit: Option<(u64, Duration)>,
    /// Whether other threads can see it count, so that it must go on whenever they do.
    pub(super) is_restless: bool,
    pub(super) must_go_on: Cell<bool>,
    /// The site of a loop that has waited out its time, and now has to run on.
    pub(super) expired: Cell<Option<u64>>,
    /// The processor time that the thread has used since it last made a call or saw a change.
    pub(super) silence: Duration,
}

/// How many steps a thread has to take until it is parked.
pub struct Parking {
    pub steps: usize,
    pub spin: Spin,
}

impl Parking {
    /// For a thread at the start of `round`. `origin` is a step that any probe would have chosen.
    pub fn new(round: &[Step], origin: usize, flow: &Flow, memory: GuestMemory) -> Self {
        Self { steps: resting_point(round, origin), spin: Spin::new(round, flow, memory) }
    }

    /// Fails if the registers tell none of the cycle's states apart.
    pub fn in_cycle(cycle: &[Step], memory: GuestMemory) -> Option<Self> {
        let origin = first_unique(cycle, |step| step.registers)?;
        Some(Self::new(cycle, origin, &settled_flow(cycle, Taints::default()), memory))
    }

    /// For a thread that is `ahead` steps past the loop's site.
    pub fn in_count(counting: &Counting<'_>, ahead: usize, memory: GuestMemory) -> Self {
        let Counting { round, flow, time_left, .. } = counting;
        let mut parking = Self::new(round, 0, flow, memory);
        parking.steps = (parking.steps + round.len() - ahead) % round.len();
        parking.spin.limit = time_left.map(|time| (round[0].registers.rip, time));
        parking
    }

    pub fn until(mut self, site: u64, limit: Duration) -> Self {
        self.spin.limit = Some((site, limit));
        self
    }
}

/// The step with the least of the keys that only one step has.
pub fn first_unique<K: Ord>(round: &[Step], key: impl Fn(&Step) -> K) -> Option<usize> {
    let mut steps = BTreeMap::new();
    for (index, step) in round.iter().enumerate() {
        steps.entry(key(step)).and_modify(|only| *only = None).or_insert(Some(index));
    }
    steps.into_values().flatten().next()
}

/// Where to park: at `origin`, or if the loop takes locks, at the atomic instruction before which
/// their words are lowest, since it then holds none.
fn resting_point(round: &[Step], origin: usize) -> usize {
    let atomics = round.iter().filter(|step| step.instruction.is_atomic());
    let locks: BTreeSet<u64> = atomics.flat_map(Step::changes).map(|store| store.address).collect();
    let rise = |store: &Access| {
        i128::from(sign_extend(
            number(&store.after).wrapping_sub(number(&store.before)),
            store.size,
        ))
    };
    let mut level = 0;
    let mut candidates = Vec::new();
    for index in (origin..round.len()).chain(0..origin) {
        for store in round[index].changes().filter(|store| locks.contains(&store.address)) {
            candidates.extend(round[index].instruction.is_atomic().then_some((level, index)));
            level += rise(store);
        }
    }
    candidates.into_iter().min_by_key(|&(level, _)| level).map_or(origin, |(_, index)| index)
}

impl Spin {
    fn new(round: &[Step], flow: &Flow, memory: GuestMemory) -> Self {
        let counts = |address| flow.taints.get(&Place::Byte(address)) >= Some(&Taint::Counter);
        let accesses = || round.iter().flat_map(|step| &step.accesses);
        let mut loads: Vec<Range<u64>> = accesses()
            .filter(|access| access.reads && !counts(access.address))
            .map(Access::bytes)
            .collect();
        loads.sort_by_key(|bytes| bytes.start);
        loads.dedup_by(|next, merged| {
            let touches = next.start <= merged.end;
            merged.end = if touches { merged.end.max(next.end) } else { merged.end };
            touches
        });
        let stack = round[0].registers.stack_pointer();
        let is_restless = accesses().any(|access| {
            access.writes && counts(access.address) && access.address.abs_diff(stack) > FRAMES
        });
        Self {
            memory,
            watched: loads,
            seen: Vec::new(),
            awaited: flow.awaited,
            limit: None,
            is_restless,
            must_go_on: Cell::new(false),
            expired: Cell::new(None),
            silence: Duration::ZERO,
        }
    }

    /// The thread has reached the point where it is parked.
    pub(super) fn begin(mut self, silence: Duration) -> Self {
        self.silence = silence;
        self.seen = self.look();
        self
    }

    /// The watched bytes, less any that are not mapped. Those of one page take one read.
    fn look(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for near in self.watched.chunk_by(|one, next| one.start / PAGE == next.start / PAGE) {
            let (start, end) = (near[0].start, near[near.len() - 1].end);
            if let Ok(span) = self.memory.read_array::<u8>(start, (end - start) as usize) {
                let offset = |address: u64| (address - start) as usize;
                near.iter().for_each(|at| bytes.extend(&span[offset(at.start)..offset(at.end)]));
            }
        }
        bytes
    }

    /// Whether a process of another host could write to what it reads.
    pub(super) fn reads_shared_memory(&self) -> bool {
        let is_watched = |mapping: &Mapping| {
            let Range { start, end } = mapping.range;
            self.watched.iter().any(|bytes| bytes.start < end && start < bytes.end)
        };
        let is_reachable =
            |mapping: &Mapping| mapping.shared && mapping.range.start != ARENA_ADDRESS;
        Mapping::all(self.memory)
            .map_or(true, |mut all| all.any(|it| is_reachable(&it) && is_watched(&it)))
    }
}

/// The loop may end.
impl Condition for Spin {
    fn is_met(&self) -> bool {
        self.must_go_on.get() || self.look() != self.seen
    }
}

impl Cpu<'_> {
    /// Serves the call in which a thread is parked.
    pub fn serve_parked(&mut self, kernel: &Kernel<'_>, call: &Call) -> Served {
        let Some(spin) = self.spins.get(&call.thread) else { return DONE };
        let until = spin.limit.map(|(_, time)| call.started + time);
        if !kernel.thread(call.thread).signalled && !spin.is_met() {
            if until.is_none_or(|until| until > kernel.now()) {
                let wait = Wait { until, ends_if: Some(spin.clone()), ..Wait::parked("in a loop") };
                return wait.on_signal(OnSignal::Defer).forever();
            }
            spin.expired.set(spin.limit.map(|(site, _)| site));
        }
        self.spinners.remove(call.host, call.thread);
        DONE
    }
}
