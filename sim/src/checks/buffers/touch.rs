//! A load or store that a trap has caught.

use std::ops::Range;

use rdmasim_model::{HostId, SimTime, SpaceId};
use rdmasim_replay::Check;
use rustc_hash::FxHashMap;

use super::clocks::Point;
use super::verifier::{Moment, Suspicion};
use crate::cpu::{Instruction, opmask};
use crate::event::{Call, Span};
use crate::sys::{Mapping, PAGE, RDI, RSI, Registers};

#[derive(Clone)]
pub(super) struct Touch {
    pub host: HostId,
    pub at: SimTime,
    pub point: Point,
    /// Stands for the instruction, and in libc for its caller too.
    pub site: u64,
    pub bytes: Span,
    /// False for an instruction that also reads what it changes.
    pub is_store: bool,
    pub changes_memory: bool,
    /// If it is a load in libc, the first two argument registers.
    libc_arguments: Option<[u64; 2]>,
}

/// Which pages of code are libc's.
#[derive(Clone, Default)]
pub(super) struct Code(FxHashMap<(SpaceId, u64), bool>);

impl Touch {
    /// From the call that the runtime makes before the access happens.
    pub fn of_call(call: &Call, point: Point, at: SimTime, code: &mut Code) -> Option<Self> {
        let ([address, saved_at, changes, by_kernel, ..], memory) = (call.args, call.memory);
        let (registers, space) = (memory.read::<Registers>(saved_at).ok()?, call.process.space());
        let is_in_libc = *code.0.entry((space, registers.rip / PAGE)).or_insert_with(|| {
            Mapping::around(memory, registers.rip).is_some_and(|it| it.path.contains("/libc.so"))
        });
        let instruction = Instruction::at(memory, registers.rip).filter(|_| by_kernel == 0);
        let (start, length) = match &instruction {
            Some(it) => (it.memory.iter().filter_map(|used| it.locate(used, &registers, 0)))
                .find(|&(start, length)| address.wrapping_sub(start) < length as u64)
                .map_or((address, 1), |(start, length)| {
                    let active = opmask::active_bytes(&it.decoded, memory, saved_at);
                    let active = active.unwrap_or(0..length as u64);
                    (start + active.start, active.end - active.start)
                }),
            None => (address, by_kernel.max(1)),
        };
        // Its string functions and system calls are leaves, so the return address is on top.
        let caller = memory.read::<u64>(registers.stack_pointer()).ok().filter(|_| is_in_libc);
        Some(Self {
            host: call.host,
            at,
            point,
            site: caller.unwrap_or(registers.rip),
            bytes: Span::new(space, start, length),
            is_store: changes != 0 && !instruction.is_some_and(|it| it.updates_memory()),
            changes_memory: changes != 0,
            libc_arguments: (changes == 0 && by_kernel == 0 && is_in_libc)
                .then(|| [RDI, RSI].map(|number| registers.general(number))),
        })
    }

    /// A store that no trap has caught, and that had happened by `at`.
    pub fn change_of(host: HostId, bytes: Span, at: SimTime) -> Self {
        let (point, libc_arguments) = (Point::default(), None);
        Self {
            host,
            at,
            point,
            site: 0,
            bytes,
            is_store: true,
            changes_memory: true,
            libc_arguments,
        }
    }

    /// The same access, as one to its first byte within `span`.
    pub fn narrowed_to(&self, span: &Span) -> Option<Self> {
        let first = self.bytes.bytes.start.max(span.bytes.start);
        (self.bytes.overlaps(span))
            .then(|| Self { bytes: Span::new(span.space, first, 1), ..self.clone() })
    }

    pub fn address(&self) -> u64 {
        self.bytes.bytes.start
    }

    /// String functions load whole vectors, and so read a little past their string at either end.
    pub fn may_stray_into(&self, span: &Span) -> bool {
        const REACH: u64 = 256;
        let (address, Range { start, end }) = (self.address(), span.bytes.clone());
        self.libc_arguments.is_some_and(|[first, second]| {
            let is_near_an_end = address < start + REACH || address + REACH > end;
            let is_aimed = first == address || second == address || second == start;
            is_near_an_end && !(is_aimed && address >= start)
        })
    }

    pub fn moment(&self) -> Moment {
        Moment {
            span: self.bytes.clone(),
            from: self.point,
            last_turn: self.point.turn,
            stores_only: self.changes_memory,
        }
    }

    pub fn suspect(&self, check: Check, deed: String) -> Suspicion {
        Suspicion::new(check, self.host, self.moment(), deed, self.site)
    }
}

#[cfg(test)]
impl Touch {
    /// Of one byte, by the program's own code.
    pub fn of(address: u64, is_store: bool) -> Self {
        let byte = Span::new(SpaceId(0), address, 1);
        Self {
            is_store,
            changes_memory: is_store,
            ..Self::change_of(HostId(0), byte, SimTime::ZERO)
        }
    }
}
