//! Which of a loop's values change from one round to the next, and which branches depend on them.

use std::cmp::Reverse;

use iced_x86::{ConditionCode, FlowControl, Mnemonic, OpAccess, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::history::Step;
use super::instruction::{reads, writes};

/// How a value differs between rounds. Mixing two gives the greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Taint {
    #[default]
    Fixed,
    /// Fixed until somebody writes to this address. Reversed, so that of two addresses the lower
    /// is kept, which is less likely to be a local variable's.
    Loaded(Reverse<u64>),
    /// It changes by the same amount in each round.
    Counter,
    Wild,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    /// A general register, less its low byte.
    General(usize),
    LowByte(usize),
    Flag(u32),
    /// All other registers, as one.
    Vectors,
    Byte(u64),
}

pub type Taints = FxHashMap<Place, Taint>;

/// What one round shows.
#[derive(Default)]
pub struct Flow {
    /// At its end.
    pub taints: Taints,
    /// An address whose contents decide a branch.
    pub awaited: Option<u64>,
    /// The indices of each comparison of a counter, and of the instruction that it decides.
    pub limits: Vec<(usize, usize)>,
    /// Whether a later round may take another path or touch other addresses, in some other way.
    pub may_stray: bool,
}

fn places_of(register: Register) -> Vec<Place> {
    let number = register.full_register().number();
    match register {
        Register::AH | Register::BH | Register::CH | Register::DH => vec![Place::General(number)],
        _ if register.is_gpr8() => vec![Place::LowByte(number)],
        _ if register.is_gpr() => vec![Place::LowByte(number), Place::General(number)],
        _ if register.is_segment_register() || register.is_ip() => Vec::new(),
        Register::None => Vec::new(),
        _ => vec![Place::Vectors],
    }
}

/// Of a value whose parts have these taints.
fn whole(parts: impl Iterator<Item = Taint> + Clone) -> Taint {
    match parts.clone().max().unwrap_or_default() {
        Taint::Counter if parts.min() != Some(Taint::Counter) => Taint::Wild,
        greatest => greatest,
    }
}

fn flags(mask: u32) -> impl Iterator<Item = Place> {
    (0..u32::BITS).filter(move |bit| mask >> bit & 1 != 0).map(Place::Flag)
}

/// The branches that go both ways within a round, as those of inner loops do.
fn forks(round: &[Step]) -> FxHashSet<u64> {
    let path = || round.iter().map(|step| step.registers.rip);
    let mut targets = FxHashMap::default();
    (path().zip(path().cycle().skip(1)))
        .filter(|&(from, to)| *targets.entry(from).or_insert(to) != to)
        .map(|(from, _)| from)
        .collect()
}

impl Flow {
    /// Follows `changing`, the taints at the start, through a round.
    pub fn through(round: &[Step], changing: Taints) -> Self {
        let mut flow = Self { taints: changing, ..Self::default() };
        let mut comparison: Option<(usize, u32)> = None;
        let forks = forks(round);
        for (index, step) in round.iter().enumerate() {
            let decoded = &step.instruction.decoded;
            let mut condition = flow.greatest(flags(decoded.rflags_read()));
            // Until the limit is reached, a branch, `setcc` or `cmov` always does the same.
            if let Some((compared, set)) = comparison
                && condition == Taint::Counter
                && decoded.condition_code() != ConditionCode::None
                && decoded.rflags_read() & !set == 0
            {
                flow.limits.push((compared, index));
                condition = Taint::Fixed;
            }
            let result = flow.result_of(step, condition);
            match (decoded.flow_control(), result) {
                (FlowControl::Next, _) if !decoded.is_string_instruction() => {}
                (_, Taint::Counter | Taint::Wild) => flow.may_stray = true,
                (FlowControl::ConditionalBranch, Taint::Loaded(address))
                    if !forks.contains(&step.registers.rip) =>
                {
                    flow.awaited = flow.awaited.into_iter().chain([address.0]).min();
                }
                _ => {}
            }
            if decoded.rflags_modified() != 0 {
                comparison = Some((index, decoded.rflags_modified()));
            }
            flow.spread(step, result);
        }
        flow
    }

    fn taint(&self, place: Place) -> Taint {
        self.taints.get(&place).copied().unwrap_or_default()
    }

    fn greatest(&self, places: impl Iterator<Item = Place>) -> Taint {
        places.map(|place| self.taint(place)).max().unwrap_or_default()
    }

    fn in_register(&self, register: Register) -> Taint {
        whole(places_of(register).iter().map(|&place| self.taint(place)))
    }

    /// `condition` is the taint of the flags that it reads.
    fn result_of(&mut self, step: &Step, condition: Taint) -> Taint {
        let instruction = &step.instruction;
        let mut registers: Vec<Register> = (instruction.registers.iter())
            .filter(|used| reads(used.access()))
            .map(|used| used.register())
            .collect();
        // What is loaded does not take after its address.
        for pointer in instruction.memory.iter().flat_map(|used| [used.base(), used.index()]) {
            self.may_stray |= self.in_register(pointer) >= Taint::Counter;
            if let Some(index) = registers.iter().position(|&register| register == pointer) {
                registers.swap_remove(index);
            }
        }
        let mut inputs: Vec<Taint> =
            registers.into_iter().map(|used| self.in_register(used)).collect();
        inputs.extend(instruction.uses_x87().then(|| self.taint(Place::Vectors)));
        inputs.push(condition);
        for access in step.accesses.iter().filter(|access| access.reads) {
            let loaded = Taint::Loaded(Reverse(access.address));
            let taint = |byte| self.taints.get(&Place::Byte(byte)).copied().unwrap_or(loaded);
            inputs.push(whole(access.bytes().map(taint)));
        }
        let counters = inputs.iter().filter(|&&taint| taint == Taint::Counter).count();
        match inputs.into_iter().max().unwrap_or_default() {
            Taint::Counter if !keeps_counting(step, counters) => Taint::Wild,
            result => result,
        }
    }

    fn spread(&mut self, step: &Step, result: Taint) {
        let instruction = &step.instruction;
        for used in instruction.registers.iter().filter(|used| writes(used.access())) {
            let register = used.register();
            if register == Register::RSP && instruction.decoded.is_stack_instruction() {
                continue;
            }
            let is_certain = matches!(used.access(), OpAccess::Write | OpAccess::ReadWrite);
            for place in places_of(register) {
                let is_replaced = match place {
                    Place::General(_) => is_certain && register.size() >= 4,
                    Place::LowByte(_) => is_certain,
                    _ => false,
                };
                let kept = if is_replaced { result } else { self.taint(place) };
                self.taints.insert(place, whole([kept, result].into_iter()));
            }
        }
        if instruction.uses_x87() {
            self.taints.insert(Place::Vectors, self.taint(Place::Vectors).max(result));
        }
        let bytes = step.accesses.iter().filter(|access| access.writes).flat_map(|at| at.bytes());
        let places = bytes.map(Place::Byte).chain(flags(instruction.decoded.rflags_modified()));
        self.taints.extend(places.map(|place| (place, result)));
    }
}

/// Whether the result is still a counter, given that so many of the inputs are.
fn keeps_counting(step: &Step, counters: usize) -> bool {
    use Mnemonic::*;
    let decoded = &step.instruction.decoded;
    // Narrower counters wrap around too soon.
    let is_wide = step.instruction.width() >= 4;
    match decoded.mnemonic() {
        // A `cmov`, whose condition is fixed.
        _ if decoded.condition_code() != ConditionCode::None => is_wide,
        Push | Pop | Cdqe => true,
        Cmp => is_wide,
        Test => is_wide && decoded.op0_register() == decoded.op1_register(),
        Mov | Movsxd | Lea | Add | Sub | Inc | Dec | Xadd => is_wide && counters == 1,
        _ => false,
    }
}
