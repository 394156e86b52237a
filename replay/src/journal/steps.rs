//! The instructions that threads ran in a rerun of single steps, and where their values came from.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Event, EventId, Journal, Lane, Place, StackId, What};

const MOST_SOURCES: usize = 4000;

/// A turn in which a thread may have done more than go on waiting.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub number: u64,
    pub lane: Lane,
    /// The last event before it.
    pub after: EventId,
}

/// One instruction.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its place in [`Journal::steps`].
    pub index: usize,
    pub turn: Turn,
    pub address: u64,
    pub stack_pointer: u64,
    /// Its function and line, and the calls that were inlined there.
    pub code: Option<StackId>,
    pub role: Role,
    /// Operands come first, and then the registers that make up addresses.
    pub inputs: Vec<Input>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Copy,
    /// Of its first two inputs.
    Compare,
    /// It tests the bits that its first two inputs share.
    Mask,
    /// It acts on the flags, which are its first input.
    Decide,
    /// It has faulted.
    Fault,
    Other,
    /// It stands for instructions that were not followed.
    Gap,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Input {
    /// Its first eight bytes, and 0 for the flags and for a vector register.
    pub value: u64,
    pub size: usize,
    /// Where it was loaded from.
    pub address: Option<u64>,
    /// The step that left this value there.
    pub from: Option<usize>,
    /// It is a part of an address.
    pub is_index: bool,
}

impl Journal {
    /// What a thread ran before an event, the latest first.
    pub fn steps_before(&self, lane: Lane, end: EventId) -> impl Iterator<Item = &Step> + Clone {
        self.steps.iter().rev().filter(move |it| it.turn.lane == lane && it.turn.after < end)
    }

    /// Innermost first.
    pub fn code(&self, step: &Step) -> &[Place] {
        step.code.and_then(|id| self.stacks.get(id.0 as usize)).map_or(&[], Vec::as_slice)
    }

    /// The program's own lines at the step. There are several where functions were inlined.
    pub fn own_lines(&self, step: &Step) -> impl Iterator<Item = &Place> + Clone + use<'_> {
        self.code(step).iter().filter(|place| place.is_users && place.line.is_some())
    }

    /// The step's own line, or else that of the call into the library that it is in.
    pub fn line_of(&self, step: &Step) -> Option<&Place> {
        let earlier = self.steps[..=step.index].iter().rev();
        let own = earlier.filter(|it| it.turn.lane == step.turn.lane);
        let mut callers = own
            .take_while(|it| it.role != Role::Gap)
            .filter(|it| it.stack_pointer >= step.stack_pointer);
        callers.find_map(|it| {
            let mut lines = self.own_lines(it);
            lines.clone().find(|place| !place.is_in_header()).or(lines.next())
        })
    }

    /// The instruction that faults at `end`, or else the one behind the program's last decision.
    pub fn deciding_step(&self, end: &Event) -> Option<&Step> {
        let mut steps = self.steps_before(end.lane, end.id);
        if let What::Ended { fault: Some(_), .. } = end.what {
            let place = self.stack(self.get(end.id)?).first();
            return steps.find(|it| it.role == Role::Fault && self.code(it).first() == place);
        }
        // A stalled thread repeats itself, and only what it does in its wait bears on that.
        let wait = self.before_in_lane(end).next().filter(|_| matches!(end.what, What::Stalled(_)));
        let steps = steps.skip_while(|it| wait.is_some() && it.role == Role::Gap);
        let steps = steps.take_while(|it| {
            it.role != Role::Gap && wait.is_none_or(|wait| it.turn.after >= wait.id)
        });
        let mut decisions =
            steps.filter(|it| it.role == Role::Decide && self.own_lines(it).next().is_some());
        self.steps.get(decisions.find_map(|it| it.inputs.first()?.from)?)
    }

    /// The program's first load of `size` bytes that finds another value in `rerun`, and both values.
    pub fn first_other_load<'a>(
        &'a self,
        rerun: &'a Self,
        size: usize,
    ) -> Option<(&'a Step, &'a Input, &'a Input)> {
        let turns = |run: &'a Self| run.steps.chunk_by(|a, b| a.turn.number == b.turn.number);
        let own = |run: &'a Self, steps: &'a [Step]| {
            steps.iter().filter(move |it| run.own_lines(it).next().is_some())
        };
        let differs =
            |(a, b): &(&Input, &Input)| a.address.is_some() && a.size == size && a.value != b.value;
        let others = BTreeMap::from_iter(turns(rerun).map(|steps| (steps[0].turn.number, steps)));
        turns(self).find_map(|steps| {
            let pairs = own(self, steps).zip(own(rerun, others.get(&steps[0].turn.number)?));
            pairs.take_while(|(a, b)| a.address == b.address).find_map(|(step, other)| {
                step.inputs.iter().zip(&other.inputs).find(differs).map(|(a, b)| (step, a, b))
            })
        })
    }

    /// The step that made the value, past those that only copied it; or else the one that read it.
    pub fn origin_of<'a>(&'a self, mut step: &'a Step, mut input: &'a Input) -> Option<&'a Step> {
        while let Some(from) = input.from {
            step = &self.steps[from];
            let is_copied =
                |it: &&Input| step.role == Role::Copy && !it.is_index && it.value == input.value;
            let Some(copied) = step.inputs.first().filter(is_copied) else {
                return Some(step).filter(|it| !it.inputs.is_empty() || self.is_on_its_line(it));
            };
            input = copied;
        }
        input.address.map(|_| step)
    }

    /// Compilers move the loading of a constant far, and may give it a line that never runs. It is
    /// believed if the thread then stays on that line, or goes on just below.
    fn is_on_its_line(&self, step: &Step) -> bool {
        let line = |step| self.own_lines(step).next()?.line.as_ref();
        let next = self.steps.get(step.index + 1).and_then(line);
        line(step).is_none_or(|own| {
            next.is_some_and(|it| it.path == own.path && it.number.wrapping_sub(own.number) <= 2)
        })
    }

    /// The step and those that fed it through inputs that are wanted, the nearest first.
    pub fn sources_of<'a>(&'a self, step: &'a Step, wanted: fn(&Input) -> bool) -> Vec<&'a Step> {
        let (mut found, mut known, mut next) = (vec![step], BTreeSet::new(), 0);
        while let Some(&step) = found.get(next).filter(|_| next < MOST_SOURCES) {
            let sources = step.inputs.iter().filter(|it| wanted(it)).filter_map(|it| it.from);
            found.extend(sources.filter(|&from| known.insert(from)).map(|from| &self.steps[from]));
            next += 1;
        }
        found
    }
}

/// Small numbers are mostly counts, and large ones addresses or packed fields.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spare = 64 - 8 * self.size.clamp(1, 8);
        match (self.value << spare) as i64 >> spare {
            signed @ -4096..0 if self.size >= 4 => write!(f, "{signed}"),
            _ if self.value <= 0xffff => write!(f, "{}", self.value),
            _ => write!(f, "{:#x}", self.value),
        }
    }
}
