//! Whether the loop that a thread has been stepped through computes or waits.
//!
//! The answer sets how fast time passes for the thread, and never what the thread does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::{FlowControl, Mnemonic, Register};
use rustc_hash::FxHashSet;

use super::history::{Access, History, Step};
use super::instruction::register_value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guess {
    #[default]
    Computes,
    /// It tests memory that it does not change, but it may also end by itself.
    MayWait,
    /// Only a change to that memory ends it.
    Waits,
    /// It even comes back to the same state, so nobody can tell how many rounds it has made.
    Repeats,
}

/// A loop that does not just compute.
#[derive(Clone)]
pub struct Loop {
    pub guess: Guess,
    pub addresses: BTreeSet<u64>,
    /// What it reads and leaves unchanged.
    pub inputs: Vec<Range<u64>>,
    /// For reports: an address whose contents decide whether it goes on.
    pub awaited: Option<u64>,
}

/// An instruction that acts on a comparison.
struct Test {
    /// Of the step.
    index: usize,
    address: u64,
    compared: [Option<u64>; 2],
    /// The last memory that was read for it, and that the loop does not write.
    polled: Option<u64>,
}

impl Loop {
    /// One that is known to repeat, and nothing else.
    pub fn endless() -> Self {
        Self {
            guess: Guess::Repeats,
            addresses: BTreeSet::new(),
            inputs: Vec::new(),
            awaited: None,
        }
    }

    pub fn of(history: &History) -> Option<Self> {
        let steps = history.cycle().unwrap_or(history.finished());
        // A cycle may begin between a load and its test.
        let rounds = if history.cycle().is_some() { 3 } else { 1 };
        let tests = tests(&Vec::from_iter(std::iter::repeat_n(steps, rounds).flatten()));
        let awaited = awaited(&tests);
        let guess =
            if history.cycle().is_some() { Guess::Repeats } else { guess(steps, &tests, awaited)? };
        let changed =
            BTreeSet::from_iter(steps.iter().flat_map(Step::changes).map(|it| it.address));
        let loads = accesses(steps).filter(|it| it.reads && !changed.contains(&it.address));
        let addresses = steps.iter().map(|step| step.registers.rip).collect();
        Some(Self { guess, addresses, inputs: loads.map(Access::bytes).collect(), awaited })
    }
}

pub fn accesses(steps: &[Step]) -> impl Iterator<Item = &Access> {
    steps.iter().flat_map(|step| &step.accesses)
}

/// For a loop whose state does not repeat. It waits if the second half of its steps does nothing new.
fn guess(steps: &[Step], tests: &[Test], awaited: Option<u64>) -> Option<Guess> {
    let (first, second) = steps.split_at(steps.len() / 2);
    let act = |step: &Step| (step.registers.rip, step.accesses.first().map(|it| it.address));
    let earlier = FxHashSet::from_iter(first.iter().map(act));
    if second.is_empty() || !second.iter().all(|step| earlier.contains(&act(step))) {
        return None;
    }
    let (first, second) = tests.split_at(tests.partition_point(|test| test.index < first.len()));
    let earlier = FxHashSet::from_iter(first.iter().map(|test| (test.address, test.compared)));
    let nears_an_end = second.iter().any(|test| !earlier.contains(&(test.address, test.compared)));
    // A loop that pauses counts only to back off, or to give up after an age.
    let pauses = steps.iter().any(|step| step.instruction.counts_a_pause());
    match awaited {
        _ if !nears_an_end => Some(Guess::Waits),
        Some(_) if pauses => Some(Guess::Waits),
        Some(_) => Some(Guess::MayWait),
        None => None,
    }
}

fn tests(steps: &[&Step]) -> Vec<Test> {
    // An atomic instruction that fails writes back what it found.
    let is_own = |step: &Step, it: &Access| {
        it.writes && (!step.instruction.is_atomic() || it.before != it.after)
    };
    let own: BTreeSet<u64> = (steps.iter())
        .flat_map(|step| step.accesses.iter().filter(|it| is_own(step, it)).map(|it| it.address))
        .collect();
    let (mut tests, mut polled) = (Vec::new(), None);
    for (index, step) in steps.iter().enumerate() {
        if step.instruction.decoded.flow_control() == FlowControl::Next {
            let loads = step.accesses.iter().filter(|it| it.reads && !own.contains(&it.address));
            polled = loads.map(|load| load.address).next_back().or(polled);
        }
        if let Some(compared) = compared(&steps[..=index]) {
            tests.push(Test {
                index,
                address: step.registers.rip,
                compared,
                polled: polled.take(),
            });
        }
    }
    tests
}

/// The values that decide what the last step does, if it is a test.
fn compared(steps: &[&Step]) -> Option<[Option<u64>; 2]> {
    let (step, earlier) = steps.split_last()?;
    let decoded = &step.instruction.decoded;
    if decoded.is_loop() || decoded.is_loopcc() || decoded.mnemonic() == Mnemonic::Jrcxz {
        let is_patch = earlier.last().is_some_and(|last| last.instruction.is_counting());
        return (!is_patch).then(|| [register_value(&step.registers, Register::RCX), None]);
    }
    let flags = Some(decoded.rflags_read()).filter(|&flags| flags != 0)?;
    let source =
        earlier.iter().rfind(|it| it.instruction.decoded.rflags_modified() & flags != 0)?;
    let operand = |index| {
        let has_one = index < source.instruction.decoded.op_count();
        has_one.then(|| source.operand(index).unwrap_or(source.vectors))
    };
    (!source.instruction.is_counting()).then(|| [operand(0), operand(1)])
}

/// What the last test polls that is made more than once, and always on the same values.
fn awaited(tests: &[Test]) -> Option<u64> {
    let mut by_address = BTreeMap::<u64, Vec<&Test>>::new();
    tests.iter().for_each(|test| by_address.entry(test.address).or_default().push(test));
    by_address
        .retain(|_, same| same.len() > 1 && same.iter().all(|it| it.compared == same[0].compared));
    tests
        .iter()
        .rev()
        .filter(|test| by_address.contains_key(&test.address))
        .find_map(|test| test.polled)
}
