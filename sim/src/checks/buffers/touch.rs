//! A load or store that a trap has caught.

use std::ops::Range;

use rdmasim_model::{HostId, SimTime};
use rdmasim_replay::Check;

use super::Buffers;
use super::verifier::{Moment, Suspicion};
use crate::checks::context::Context;
use crate::cpu::Instruction;
use crate::event::{Call, Span};
use crate::sys::{Mapping, Registers};

const RSI: usize = 6;
const RDI: usize = 7;

#[derive(Clone)]
pub(super) struct Touch {
    /// How many the run had before it.
    pub number: u64,
    pub host: HostId,
    pub at: SimTime,
    /// The instruction's address.
    pub site: u64,
    /// The first that it touches.
    pub byte: Span,
    /// False for an instruction that also reads what it changes.
    pub is_store: bool,
    /// If it is a load in libc, the first two argument registers.
    libc_arguments: Option<[u64; 2]>,
}

impl Touch {
    /// String functions load whole vectors, and so read a little past their string at either end.
    pub fn may_stray_into(&self, span: &Span) -> bool {
        const REACH: u64 = 256;
        let (address, Range { start, end }) = (self.byte.bytes.start, span.bytes.clone());
        self.libc_arguments.is_some_and(|[first, second]| {
            let is_near_an_end = address < start + REACH || address + REACH > end;
            is_near_an_end && first != address && second != address && second != start
        })
    }

    pub fn suspect(&self, check: Check, deed: String) -> Suspicion {
        let (host, site) = (self.host, self.site);
        Suspicion {
            check,
            host,
            moment: Moment::Touch(self.number),
            deed,
            site,
            case: None,
            is_only_a_cause: false,
        }
    }
}

impl Buffers<'_> {
    /// The runtime makes this call for a trapped access, before the access happens.
    pub(super) fn touch(&mut self, call: &Call, cx: &mut Context<'_, '_>) {
        let [address, registers, is_store, is_by_kernel, ..] = call.args;
        let Ok(registers) = call.memory.read::<Registers>(registers) else { return };
        let is_in_libc = || {
            Mapping::around(call.memory, registers.rip)
                .is_some_and(|it| it.path.contains("/libc.so"))
        };
        let updates =
            || Instruction::at(call.memory, registers.rip).is_some_and(|it| it.updates_memory());
        let touch = Touch {
            number: self.verifier.count_touch(),
            host: call.host,
            at: cx.now,
            site: registers.rip,
            byte: Span::new(call.process.space(), address, 1),
            is_store: is_store != 0 && (is_by_kernel != 0 || !updates()),
            libc_arguments: (is_store == 0 && is_by_kernel == 0 && is_in_libc())
                .then(|| [RDI, RSI].map(|number| registers.general(number))),
        };
        let watcher = &mut self.watchers[call.host.index()];
        if let Some(rerun) = self.verifier.rerun() {
            return rerun.touch(&touch);
        }
        let proven = self.verifier.take_proven_at(&touch, watcher.turns);
        // The run that reports must go on as the first did, unless only it has trapped this store.
        if proven.as_ref().is_none_or(|(check, _)| *check != Check::SourceReuse) {
            watcher.results.touch(&touch);
            watcher.unplaced.touch(&touch, self.verifier);
            self.verifier.raise(watcher.fences.touch(&touch));
        }
        if let Some((check, deed)) = proven {
            let text = format!("{} {deed}", cx.world.describe(call.thread));
            cx.report_access(check, call.host, text, cx.world.backtrace(call, &registers));
        }
    }
}

#[cfg(test)]
impl Touch {
    /// Of the first byte of `span`, by the program's own code.
    pub fn of(span: &Span, is_store: bool) -> Self {
        let byte = Span::new(span.space, span.bytes.start, 1);
        Self {
            number: 0,
            host: HostId(0),
            at: SimTime::ZERO,
            site: 1,
            byte,
            is_store,
            libc_arguments: None,
        }
    }
}
