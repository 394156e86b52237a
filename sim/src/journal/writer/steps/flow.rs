//! Ties each value that an instruction reads to the instruction that left it there.
//!
//! Code that is not followed also writes. So a tie holds only while the register or the bytes
//! still have the value that the instruction gave them.

use std::collections::BTreeMap;
use std::rc::Rc;

use iced_x86::{ConditionCode, FlowControl, Mnemonic, OpKind, Register};
use rdmasim_model::HostId;
use rdmasim_replay::journal::{Input, Role, StackId, Step, Turn};
use rustc_hash::FxHashMap;

use super::stores::Stores;
use crate::cpu::{Instruction, number, reads, register_value, writes};
use crate::event::{ProcessId, ThreadId};
use crate::sys::{GuestMemory, Registers};

const GENERAL: usize = 16;
const FLAGS: usize = GENERAL + 32;
/// Only instructions that save or restore the processor's state touch more.
const WIDEST_ACCESS: usize = 64;

/// A thread that is about to run an instruction.
pub struct Stop {
    pub id: ThreadId,
    pub host: HostId,
    pub process: ProcessId,
    pub memory: GuestMemory,
    pub registers: Registers,
    pub thread_pointer: u64,
}

impl Stop {
    fn space(&self) -> (HostId, ProcessId) {
        (self.host, self.process)
    }
}

#[derive(Clone, Default)]
pub struct Flow {
    steps: Vec<Step>,
    threads: BTreeMap<ThreadId, LastStep>,
    pub stores: Stores,
    code: FxHashMap<(ProcessId, u64), (Rc<Instruction>, Option<StackId>)>,
}

/// Of a thread, whose effects show at its next stop.
#[derive(Clone)]
struct LastStep {
    index: usize,
    registers: Registers,
    store: Option<(u64, usize)>,
    /// See [`return_depth`].
    return_depth: Option<u64>,
    /// The step that last wrote each general register, each vector register and the flags.
    writers: [Option<usize>; FLAGS + 1],
}

fn slot(register: Register) -> Option<usize> {
    match register.full_register() {
        Register::RSP => None,
        whole if whole.is_gpr() => Some(whole.number()),
        whole => whole.is_vector_register().then(|| GENERAL + whole.number()),
    }
}

fn role(instruction: &iced_x86::Instruction) -> Role {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Mov | Movzx | Movsx | Movsxd | Cdqe | Push | Pop => Role::Copy,
        Cmp | Sub => Role::Compare,
        Test if instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register() =>
        {
            Role::Compare
        }
        Test => Role::Mask,
        _ if instruction.condition_code() != ConditionCode::None => Role::Decide,
        _ => Role::Other,
    }
}

/// Whether its flags are the business of a patch, a stack guard or a variadic function's prologue.
fn is_not_the_programs(instruction: &Instruction, memory: GuestMemory) -> bool {
    let next = |it: &Instruction| Instruction::at(memory, it.decoded.next_ip());
    let decoded = &instruction.decoded;
    instruction.is_counting()
        || (decoded.segment_prefix(), decoded.memory_displacement64()) == (Register::FS, 0x28)
        || (decoded.mnemonic(), decoded.op0_register()) == (Mnemonic::Test, Register::AL)
            && (next(instruction).and_then(|branch| next(&branch)))
                .is_some_and(|it| it.decoded.mnemonic() == Mnemonic::Movaps)
}

/// The stack pointer after its return, if it may call code that is not followed: the kernel's, or
/// the guest library's.
fn return_depth(instruction: &iced_x86::Instruction, stack_pointer: u64) -> Option<u64> {
    match instruction.flow_control() {
        FlowControl::IndirectCall => Some(stack_pointer),
        FlowControl::IndirectBranch => Some(stack_pointer.wrapping_add(8)),
        _ => (instruction.mnemonic() == Mnemonic::Syscall).then_some(stack_pointer),
    }
}

impl Flow {
    pub fn count(&self) -> usize {
        self.steps.len()
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    /// The thread runs on, and is not followed.
    pub fn lose(&mut self, id: ThreadId, turn: Turn) {
        if self.threads.remove(&id).is_some() {
            let (index, role, inputs) = (self.steps.len(), Role::Gap, Vec::new());
            let (address, stack_pointer) = (0, 0);
            self.steps.push(Step { index, turn, address, stack_pointer, code: None, role, inputs });
        }
    }

    pub fn note_fault(&mut self, id: ThreadId, registers: &Registers) {
        if let Some(last) = self.threads.get(&id)
            && (0..GENERAL).all(|it| last.registers.general(it) == registers.general(it))
        {
            self.steps[last.index].role = Role::Fault;
        }
    }

    /// `locate` is asked once for each address.
    pub fn follow(&mut self, turn: Turn, stop: &Stop, locate: impl FnOnce() -> Option<StackId>) {
        let (address, index) = (stop.registers.rip, self.steps.len());
        let known = self.code.get(&(stop.process, address)).cloned();
        let found =
            known.or_else(|| Some((Rc::new(Instruction::at(stop.memory, address)?), locate())));
        let Some((instruction, code)) = found else { return self.lose(stop.id, turn) };
        self.code.insert((stop.process, address), (instruction.clone(), code));
        let mut writers = self.settle(stop);
        let (role, inputs) =
            (role(&instruction.decoded), self.inputs(&instruction, stop, &writers));
        let stack_pointer = stop.registers.stack_pointer();
        self.steps.push(Step { index, turn, address, stack_pointer, code, role, inputs });

        let written = instruction.registers.iter().filter(|used| writes(used.access()));
        let return_depth = return_depth(&instruction.decoded, stack_pointer);

        for slot in written.map(|used| used.register()).filter_map(slot) {
            writers[slot] = Some(index);
        }
        if instruction.decoded.rflags_modified() != 0 {
            writers[FLAGS] = (!is_not_the_programs(&instruction, stop.memory)).then_some(index);
        }
        let store = instruction.memory.iter().find(|used| writes(used.access()));
        let store =
            store.and_then(|it| instruction.locate(it, &stop.registers, stop.thread_pointer));
        self.threads.insert(
            stop.id,
            LastStep { index, registers: stop.registers, store, return_depth, writers },
        );
    }

    /// Takes in what the thread's last step did, and gives who wrote each of its registers.
    fn settle(&mut self, stop: &Stop) -> [Option<usize>; FLAGS + 1] {
        let Some(LastStep { index, registers, store, return_depth, mut writers }) =
            self.threads.remove(&stop.id)
        else {
            return [None; FLAGS + 1];
        };
        for (number, writer) in writers.iter_mut().enumerate().take(GENERAL) {
            let is_same = registers.general(number) == stop.registers.general(number);
            *writer = writer.filter(|&writer| writer == index || is_same);
        }
        if let Some((address, size)) = store {
            let bytes = stop.memory.read_array(address, size.min(WIDEST_ACCESS));
            self.stores.note(stop.space(), address, &bytes.unwrap_or_default(), index);
        }
        // Unless it is at the start of what it called, the kernel or the guest library has run.
        if return_depth.is_some_and(|depth| stop.registers.stack_pointer() != depth.wrapping_sub(8))
        {
            writers[Register::RAX.number()] = Some(index);
            self.stores.forget_arguments(stop.space(), &registers);
        }
        writers
    }

    fn inputs(&self, it: &Instruction, stop: &Stop, writers: &[Option<usize>]) -> Vec<Input> {
        let decoded = &it.decoded;
        let of_register = |register: Register, is_index| Input {
            value: register_value(&stop.registers, register).unwrap_or_default(),
            size: register.size(),
            address: None,
            from: slot(register).and_then(|slot| writers[slot]),
            is_index,
        };
        let loaded = it.memory.iter().find(|used| reads(used.access())).map(|used| {
            let place = it.locate(used, &stop.registers, stop.thread_pointer);
            let input = place.and_then(|place| self.load(stop, place)).unwrap_or_default();
            // What a function has saved on its stack was not read by any line.
            Input { address: input.address.filter(|_| !decoded.is_stack_instruction()), ..input }
        });
        let indexes = it.memory.iter().flat_map(|used| [used.base(), used.index()]);
        let indexes = Vec::from_iter(indexes.filter(|&register| slot(register).is_some()));
        let operand = |number| match decoded.op_kind(number) {
            OpKind::Register => of_register(decoded.op_register(number), false),
            OpKind::Memory => loaded.unwrap_or_default(),
            _ => Input { value: decoded.try_immediate(number).unwrap_or(0), ..Input::default() },
        };
        let mut inputs = match (role(decoded), decoded.mnemonic()) {
            (Role::Compare, Mnemonic::Test) => vec![operand(0), Input::default()],
            (Role::Compare | Role::Mask, _) => {
                let (one, other) = (operand(0), operand(1));
                let value = other.value & u64::MAX >> (64 - 8 * one.size.clamp(1, 8));
                vec![one, Input { value, size: one.size, ..other }]
            }
            (_, Mnemonic::Div | Mnemonic::Idiv) => {
                vec![operand(0), of_register(Register::RAX, false)]
            }
            _ => {
                let flags = (decoded.rflags_read() != 0)
                    .then(|| Input { from: writers[FLAGS], ..Input::default() });
                let read = it.registers.iter().filter(|used| reads(used.access()));
                let data = read.map(|used| used.register());
                let data = data.filter(|it| slot(*it).is_some() && !indexes.contains(it));
                flags
                    .into_iter()
                    .chain(loaded)
                    .chain(data.map(|it| of_register(it, false)))
                    .collect()
            }
        };
        inputs.extend(indexes.iter().map(|&register| of_register(register, true)));
        inputs
    }

    fn load(&self, stop: &Stop, (address, size): (u64, usize)) -> Option<Input> {
        let bytes: Vec<u8> = stop.memory.read_array(address, size.min(WIDEST_ACCESS)).ok()?;
        let from = self.stores.writer_of(stop.space(), address, &bytes);
        Some(Input { value: number(&bytes), size, address: Some(address), from, is_index: false })
    }
}
