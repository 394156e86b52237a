//! The process as gdb sees it while it is stopped, and what gdb wants of it once it goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fs;

use gdbstub::arch::Arch;
use gdbstub::common::{Signal, Tid};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::*;
use gdbstub::target::ext::breakpoints::*;
use gdbstub::target::ext::{auxv, thread_extra_info};
use gdbstub::target::{Target, TargetError, TargetResult};

use super::patched::PatchedCode;
use super::snapshot::{GdbRegisters, Snapshot};
use crate::sys::GuestMemory;

/// What the processor's debug registers can watch: four aligned words.
const WATCHED_WORDS: usize = 4;
const WORD: u64 = 8;

pub(super) struct Debuggee {
    pub memory: GuestMemory,
    /// With their descriptions. The one that stopped comes first.
    pub threads: Vec<(Tid, String)>,
    pub snapshots: BTreeMap<Tid, Snapshot>,
    pub code: PatchedCode,
    /// As gdb knows them.
    breakpoints: BTreeSet<u64>,
    /// What each watched range held when it was last seen, by address and length.
    pub watches: BTreeMap<(u64, u64), Vec<u8>>,
    pub stepping: Option<Tid>,
    resumed: Vec<Tid>,
    /// Whether gdb believes that only `resumed` run, and so must hear of no other thread.
    pub is_locked: bool,
}

impl Debuggee {
    pub fn new(memory: GuestMemory) -> Self {
        Self {
            memory,
            threads: Vec::new(),
            snapshots: BTreeMap::new(),
            code: PatchedCode::default(),
            breakpoints: BTreeSet::new(),
            watches: BTreeMap::new(),
            stepping: None,
            resumed: Vec::new(),
            is_locked: false,
        }
    }

    /// The real addresses.
    pub fn breakpoints(&self) -> impl Iterator<Item = u64> {
        self.breakpoints.iter().map(|&address| self.code.real(address))
    }

    pub fn has_breakpoint(&self, address: u64) -> bool {
        self.breakpoints.contains(&self.code.shown(address))
            && self.breakpoints().any(|it| it == address)
    }

    pub fn may_report(&self, tid: Tid) -> bool {
        self.snapshots.contains_key(&tid) && (!self.is_locked || self.resumed.contains(&tid))
    }

    pub fn entry_point(&self) -> Option<u64> {
        let vector = self.auxiliary_vector();
        let words = Vec::from_iter(vector.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        words.chunks_exact(2).find(|pair| pair[0] == libc::AT_ENTRY).map(|pair| pair[1])
    }

    fn auxiliary_vector(&self) -> Vec<u8> {
        fs::read(format!("/proc/{}/auxv", self.memory.0.as_raw_pid())).unwrap_or_default()
    }

    pub fn watched_words(&self) -> BTreeSet<u64> {
        let words = |&(address, length): &(u64, u64)| {
            (address & !(WORD - 1)..address.saturating_add(length)).step_by(WORD as usize)
        };
        self.watches.keys().flat_map(|range| words(range).take(WATCHED_WORDS + 1)).collect()
    }

    /// The address of a watched range that has changed since it was last seen.
    pub fn changed_watch(&mut self) -> Option<u64> {
        let (&range, _) =
            self.watches.iter().find(|(range, seen)| self.contents(**range) != **seen)?;
        self.watches.insert(range, self.contents(range));
        Some(range.0)
    }

    fn contents(&self, (address, length): (u64, u64)) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        let readable = self.memory.inspect(address, &mut bytes).unwrap_or(0);
        bytes.truncate(readable);
        bytes
    }
}

pub(super) enum Amd64 {}

impl Arch for Amd64 {
    type Usize = u64;
    type Registers = GdbRegisters;
    type BreakpointKind = usize;
    type RegId = ();
}

type Done = Result<(), Infallible>;

impl Target for Debuggee {
    type Arch = Amd64;
    type Error = Infallible;

    fn base_ops(&mut self) -> BaseOps<'_, Amd64, Infallible> {
        BaseOps::MultiThread(self)
    }

    fn support_breakpoints(&mut self) -> Option<BreakpointsOps<'_, Self>> {
        Some(self)
    }

    fn support_auxv(&mut self) -> Option<auxv::AuxvOps<'_, Self>> {
        Some(self)
    }
}

impl MultiThreadBase for Debuggee {
    fn read_registers(&mut self, into: &mut GdbRegisters, tid: Tid) -> TargetResult<(), Self> {
        *into = self.snapshots.get(&tid).ok_or(())?.for_gdb(&self.code);
        Ok(())
    }

    fn write_registers(&mut self, new: &GdbRegisters, tid: Tid) -> TargetResult<(), Self> {
        let snapshot = self.snapshots.get_mut(&tid).filter(|it| it.saved_at.is_some()).ok_or(())?;
        snapshot.change(self.memory, new, &self.code).or(Err(TargetError::NonFatal))
    }

    fn read_addrs(&mut self, address: u64, into: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        Ok(self.memory.inspect(address, into)?)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8], _: Tid) -> TargetResult<(), Self> {
        Ok(self.memory.patch(address, bytes)?)
    }

    fn list_active_threads(&mut self, add: &mut dyn FnMut(Tid)) -> Done {
        self.threads.iter().for_each(|&(tid, _)| add(tid));
        Ok(())
    }

    fn support_resume(&mut self) -> Option<MultiThreadResumeOps<'_, Self>> {
        Some(self)
    }

    fn support_thread_extra_info(
        &mut self,
    ) -> Option<thread_extra_info::ThreadExtraInfoOps<'_, Self>> {
        Some(self)
    }
}

/// Signals that gdb asks for are never sent, since they would change the run.
impl MultiThreadResume for Debuggee {
    fn resume(&mut self) -> Done {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Done {
        (self.stepping, self.resumed, self.is_locked) = (None, Vec::new(), false);
        Ok(())
    }

    fn set_resume_action_continue(&mut self, tid: Tid, _: Option<Signal>) -> Done {
        self.resumed.push(tid);
        Ok(())
    }

    fn support_single_step(&mut self) -> Option<MultiThreadSingleStepOps<'_, Self>> {
        Some(self)
    }

    fn support_scheduler_locking(&mut self) -> Option<MultiThreadSchedulerLockingOps<'_, Self>> {
        Some(self)
    }
}

impl MultiThreadSingleStep for Debuggee {
    fn set_resume_action_step(&mut self, tid: Tid, signal: Option<Signal>) -> Done {
        self.stepping = Some(tid);
        self.set_resume_action_continue(tid, signal)
    }
}

impl MultiThreadSchedulerLocking for Debuggee {
    fn set_resume_action_scheduler_lock(&mut self) -> Done {
        self.is_locked = true;
        Ok(())
    }
}

impl Breakpoints for Debuggee {
    fn support_sw_breakpoint(&mut self) -> Option<SwBreakpointOps<'_, Self>> {
        Some(self)
    }

    fn support_hw_watchpoint(&mut self) -> Option<HwWatchpointOps<'_, Self>> {
        Some(self)
    }
}

impl SwBreakpoint for Debuggee {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.memory.inspect(address, &mut [0])?;
        self.breakpoints.insert(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(self.breakpoints.remove(&address))
    }
}

impl HwWatchpoint for Debuggee {
    fn add_hw_watchpoint(&mut self, at: u64, len: u64, on: WatchKind) -> TargetResult<bool, Self> {
        self.watches.insert((at, len), Vec::new());
        let fits = on == WatchKind::Write && self.watched_words().len() <= WATCHED_WORDS;
        if fits {
            self.watches.insert((at, len), self.contents((at, len)));
        } else {
            self.watches.remove(&(at, len));
        }
        Ok(fits)
    }

    fn remove_hw_watchpoint(
        &mut self,
        at: u64,
        len: u64,
        _: WatchKind,
    ) -> TargetResult<bool, Self> {
        Ok(self.watches.remove(&(at, len)).is_some())
    }
}

impl auxv::Auxv for Debuggee {
    fn get_auxv(&self, offset: u64, length: usize, into: &mut [u8]) -> TargetResult<usize, Self> {
        let vector = self.auxiliary_vector();
        Ok(fill(into, vector.iter().skip(offset as usize).take(length)))
    }
}

impl thread_extra_info::ThreadExtraInfo for Debuggee {
    fn thread_extra_info(&self, tid: Tid, into: &mut [u8]) -> Result<usize, Infallible> {
        let described = self.threads.iter().filter(|thread| thread.0 == tid);
        Ok(fill(into, described.flat_map(|(_, text)| text.as_bytes())))
    }
}

/// Returns how many bytes fitted.
fn fill<'a>(into: &mut [u8], bytes: impl Iterator<Item = &'a u8>) -> usize {
    into.iter_mut().zip(bytes).map(|(place, byte)| *place = *byte).count()
}
