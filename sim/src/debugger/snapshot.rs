//! A stopped thread's registers, in the form that gdb knows for x86-64 Linux.

use rustix::io::Errno;

use super::patched::PatchedCode;
use crate::abi::{op, stepped};
use crate::event::ThreadId;
use crate::kernel::Kernel;
use crate::sys::{
    self, Backtrace, ERESTARTNOINTR, GuestMemory, Heard, Notification, Registers, Request,
    SetupError, cannot, saved_vectors,
};

/// The trap and resume flags, which are not the program's doing.
const DEBUG_FLAGS: u64 = 0x1_0100;
const SYSCALL_BYTES: u64 = 2;

/// Where gdb has the registers that follow the general ones, and how long the whole is.
const RIP: usize = 128;
const FLAGS: usize = 136;
const XMM: usize = 276;
const FS_BASE: usize = 544;
const BYTES: usize = 560;
/// Where the XSAVE area has xmm0 to xmm15.
const SAVED_XMM: u64 = 160;
const XMM_BYTES: usize = 256;

/// rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp and r8 to r15, by their numbers in machine code.
const GENERAL: [usize; 16] = [0, 3, 1, 2, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct GdbRegisters(Vec<u8>);

impl GdbRegisters {
    fn word(&self, offset: usize) -> u64 {
        self.0[offset..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

impl gdbstub::arch::Registers for GdbRegisters {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.word(RIP)
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.0.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.get(..BYTES).ok_or(())?.to_vec();
        Ok(())
    }
}

#[derive(Clone)]
pub(super) struct Snapshot {
    pub registers: Registers,
    xmm: Vec<u8>,
    thread_pointer: u64,
    /// The signal frame from which the thread will go on. One that waits in a call has none.
    pub saved_at: Option<u64>,
}

impl Snapshot {
    pub fn of_frame(memory: GuestMemory, saved_at: u64, thread_pointer: u64) -> Option<Self> {
        let mut registers: Registers = memory.read(saved_at).ok()?;
        registers.flags &= !DEBUG_FLAGS;
        let xmm = memory.read_array(xmm_address(memory, saved_at).ok()?, XMM_BYTES).ok()?;
        Some(Self { registers, xmm, thread_pointer, saved_at: Some(saved_at) })
    }

    /// Of a thread that has only just made `call`, so that no signal is pending and no page trap
    /// is set. A probe shows its registers, and it then makes the call again.
    pub fn of_caller(
        kernel: &mut Kernel<'_>,
        id: ThreadId,
        call: &mut Notification,
    ) -> Result<Option<Self>, SetupError> {
        let (host, process) = (kernel.thread(id).host, kernel.thread(id).process);
        let memory = kernel.process(process).memory().map_err(cannot("find the running guest"))?;
        if let (Request::Library(op::STEPPED), [saved_at, ..])
        | (Request::Library(op::TOUCHED | op::FAULTED), [_, saved_at, ..]) =
            Request::decode(call)
        {
            return Ok(Self::of_frame(memory, saved_at, 0));
        }
        if !kernel.can_probe(id) || sys::send_probe(memory.0, call.real_tid).is_err() {
            return Ok(None);
        }
        kernel.listener(host).answer(call.id, Some(ERESTARTNOINTR));
        let mut snapshot = None;
        while let Heard::Call(heard) = kernel.server(host).listen(
            kernel.process(process).real().map_err(cannot("find the running guest"))?,
            None,
        )? {
            match Request::decode(&heard) {
                (Request::Library(op::BORN), _) => kernel.keep_newborn(host, heard),
                (Request::Library(op::STEPPED), [saved_at, _, thread_pointer, ..]) => {
                    snapshot = Self::of_frame(memory, saved_at, thread_pointer);
                    kernel.listener(host).answer(heard.id, Some(stepped::AS_BEFORE));
                }
                _ => {
                    *call = heard;
                    break;
                }
            }
        }
        Ok(snapshot.map(|mut snapshot| {
            snapshot.registers.rip += SYSCALL_BYTES;
            Self { saved_at: None, ..snapshot }
        }))
    }

    pub fn backtrace(&self, kernel: &mut Kernel<'_>, id: ThreadId) -> Backtrace {
        let (host, process) = (kernel.thread(id).host, kernel.thread(id).process);
        let memory = kernel.process(process).memory();
        memory.map(|memory| kernel.backtrace(host, memory, &self.registers)).unwrap_or_default()
    }

    pub fn for_gdb(&self, code: &PatchedCode) -> GdbRegisters {
        let general = GENERAL.map(|number| self.registers.general(number));
        let words =
            general.into_iter().chain([code.shown(self.registers.rip), self.registers.flags]);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        bytes.resize(BYTES, 0);
        bytes[XMM..][..XMM_BYTES].copy_from_slice(&self.xmm);
        bytes[FS_BASE..][..8].copy_from_slice(&self.thread_pointer.to_le_bytes());
        GdbRegisters(bytes)
    }

    pub fn change(
        &mut self,
        memory: GuestMemory,
        new: &GdbRegisters,
        code: &PatchedCode,
    ) -> Result<(), Errno> {
        for (index, number) in GENERAL.into_iter().enumerate() {
            self.registers.set_general(number, new.word(8 * index));
        }
        if new.word(RIP) != code.shown(self.registers.rip) {
            self.registers.rip = code.real(new.word(RIP));
        }
        self.registers.flags = new.word(FLAGS) & u64::from(u32::MAX);
        self.xmm = new.0[XMM..][..XMM_BYTES].to_vec();
        self.store(memory)
    }

    /// Makes the thread go on with these registers, and so without the trap flag.
    pub fn store(&self, memory: GuestMemory) -> Result<(), Errno> {
        let saved_at = self.saved_at.ok_or(Errno::PERM)?;
        memory.write(saved_at, &self.registers)?;
        memory.write_bytes(xmm_address(memory, saved_at)?, &self.xmm)
    }
}

fn xmm_address(memory: GuestMemory, saved_at: u64) -> Result<u64, Errno> {
    Ok(saved_vectors(memory, saved_at)?.wrapping_add(SAVED_XMM))
}
