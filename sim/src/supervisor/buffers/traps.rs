//! Having the guest's runtime catch loads and stores to watched memory, for one turn at a time.

use std::ops::Range;

use rdmasim_model::{HostId, SpaceId};
use rdmasim_replay::journal::What;
use syscalls::Sysno;

use super::{Span, Touch};
use crate::supervisor::call::{Call, DONE, Request, Served};
use crate::supervisor::machine::Machine;
use crate::supervisor::mappings::Mapping;
use crate::supervisor::protocol::{ARM_TRAPS, TrapList, TrappedRange, op};
use crate::supervisor::registers::Registers;
use crate::supervisor::sys::{GuestMemory, queue_signal};

/// Each lapse may have cost a millisecond of stepping over accesses to neighbouring bytes.
const MOST_LAPSES: u32 = 8;
const MAPPINGS_KEPT: usize = 16;
const RSI: usize = 6;
const RDI: usize = 7;

#[derive(Default)]
pub(super) struct Traps {
    lapses: u32,
    /// Mappings that were plain data when they were last looked up.
    plain: Vec<Span>,
}

impl Traps {
    /// The runtime gives every page back as readable and writable, so it must have been just that.
    fn can_protect(&mut self, span: &Span, memory: GuestMemory) -> bool {
        let covers = |mapping: &Span| {
            mapping.overlaps(span)
                && mapping.bytes.start <= span.bytes.start
                && span.bytes.end <= mapping.bytes.end
        };
        if !self.plain.iter().any(covers) {
            let found = Mapping::around(memory, span.bytes.start)
                .filter(|mapping| mapping.writable && !mapping.executable);
            self.plain.truncate(MAPPINGS_KEPT);
            self.plain
                .splice(..0, found.map(|mapping| Span { space: span.space, bytes: mapping.range }));
        }
        self.plain.iter().any(covers)
    }
}

impl Machine<'_> {
    /// The thread is about to return from `call`.
    pub fn set_traps(&mut self, call: &Call) {
        let (thread, process) = (&self.threads[call.thread], &self.processes[call.process]);
        let watcher = &mut self.hosts[call.host.index()].watcher;
        if call.waited || call.request == Request::Library(op::IDLE) {
            watcher.results.note_wait();
        }
        let stores = watcher.sources.trapped().map(|span| (span, true));
        let accesses =
            watcher.results.trapped().chain(watcher.unplaced.trapped()).map(|span| (span, false));
        let mut wanted = stores
            .chain(accesses)
            .filter(|(span, _)| span.space == call.process.space())
            .peekable();
        if wanted.peek().is_none() {
            return;
        }
        let mut list = TrapList::default();
        // A signal of ours would change how the kernel ends an interrupted call, and `sigwait`
        // could take it.
        let mut is_complete = watcher.traps.lapses < MOST_LAPSES
            && !thread.signalled
            && !process.executing
            && call.request != Request::System(Sysno::rt_sigtimedwait);
        for (span, stores_only) in wanted.take(if is_complete { list.ranges.len() } else { 0 }) {
            if watcher.traps.can_protect(span, call.memory) {
                let Range { start, end } = span.bytes;
                list.ranges[list.count as usize] =
                    TrappedRange { start, end, stores_only: stores_only.into() };
                list.count += 1;
            } else {
                is_complete &= stores_only;
            }
        }
        let is_sent = list.count > 0
            && queue_signal(
                call.memory.0,
                Some(thread.real_tid),
                libc::SIGSYS,
                0,
                [ARM_TRAPS, 0, 0, 0],
            )
            .is_ok();
        *self.server(call.host).arena.traps() = list;
        if !is_complete || !is_sent {
            self.lose_track(call.host);
        }
    }

    /// The turn has ended in system call `next`, if the process lives.
    pub fn collect_traps(&mut self, host: HostId, next: Option<i32>) {
        let list = self.server(host).arena.traps();
        // They were lifted for a call that did not end the turn, or for good.
        let has_lapsed =
            list.lifted_for != 0 && next.is_some_and(|number| list.lifted_for != number as u64 + 1);
        (list.count, list.lifted_for) = (0, 0);
        if has_lapsed {
            self.watcher(host).traps.lapses += 1;
            self.lose_track(host);
        }
    }

    fn lose_track(&mut self, host: HostId) {
        self.watcher(host).results.lose_track();
        self.watcher(host).unplaced.lose_track();
    }
}

/// The call that the runtime makes for a trapped access, before the access happens.
pub fn touched(m: &mut Machine<'_>, call: &Call) -> Served {
    let [address, registers, is_store, ..] = call.args;
    let (space, registers): (SpaceId, Registers) =
        (call.process.space(), call.memory.read(registers)?);
    let code = Mapping::around(call.memory, registers.rip);
    let is_libc_load = is_store == 0 && code.is_some_and(|code| code.path.contains("/libc.so"));
    let touch = Touch {
        span: Span { space, bytes: address..address.saturating_add(1) },
        is_store: is_store != 0,
        who: m.describe(&m.threads[call.thread]),
        backtrace: m.backtrace(call.host, call.memory, &registers),
        libc_arguments: is_libc_load.then(|| [RDI, RSI].map(|number| registers.general(number))),
    };
    m.note_at(call.thread, &touch.backtrace, || What::Touched {
        addr: address,
        is_store: is_store != 0,
    });
    let watcher = m.watcher(call.host);
    let touch = watcher.sources.touch(touch).and_then(|touch| watcher.results.touch(touch));
    let mistake = touch.and_then(|touch| watcher.unplaced.touch(touch, watcher.messages));
    m.report_mistake(call.host, mistake);
    DONE
}
