//! The test's own thread takes real steps, and each is compared with what was foreseen.

use std::arch::asm;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::ptr;

use iced_x86::{Decoder, DecoderOptions, Instruction, RflagsBits};

use super::effect::{Effect, Place};
use crate::cpu::history::TRAP_FLAG;
use crate::cpu::instruction::truncate;
use crate::sys::Registers;

const STATUS: [(u32, u64); 6] = [
    (RflagsBits::CF, 1),
    (RflagsBits::PF, 1 << 2),
    (RflagsBits::AF, 1 << 4),
    (RflagsBits::ZF, 1 << 6),
    (RflagsBits::SF, 1 << 7),
    (RflagsBits::OF, 1 << 11),
];

thread_local! {
    static FORESEEN: Cell<Option<(Instruction, Effect)>> = const { Cell::new(None) };
    static WRONG: Cell<Option<(Instruction, [Registers; 2])>> = const { Cell::new(None) };
    /// The steps that were not known, and those that were.
    static STEPS: Cell<[u64; 2]> = const { Cell::new([0; 2]) };
}

fn load(Place { address, size }: Place) -> Option<u64> {
    let mut value = [0; 8];
    // SAFETY: the stepped instruction has these bytes for an operand.
    unsafe { ptr::copy_nonoverlapping(address as *const u8, value.as_mut_ptr(), size) };
    Some(u64::from_le_bytes(value))
}

/// It may interrupt the allocator, so it allocates nothing.
extern "C" fn compare(_: i32, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: this is how the kernel saves them, and code follows each instruction.
    let (real, code, thread_pointer) = unsafe {
        let real: Registers = *(&raw const (*context).uc_mcontext.gregs).cast();
        (real, &*(real.rip as *const [u8; 15]), libc::pthread_self())
    };
    if let Some((instruction, Effect { mut registers, store })) = FORESEEN.take() {
        let is_defined = |bit| instruction.rflags_undefined() & bit == 0;
        let defined: u64 = STATUS.iter().filter(|it| is_defined(it.0)).map(|it| it.1).sum();
        registers.flags = registers.flags & defined | real.flags & !defined;
        let is_stored =
            |(place, value): (Place, u64)| load(place) == Some(truncate(value, place.size));
        if registers != real || !store.is_none_or(is_stored) {
            WRONG.set(Some((instruction, [registers, real])));
        }
    }
    let instruction = Decoder::with_ip(64, code, real.rip, DecoderOptions::NONE).decode();
    let effect = Effect::of(&instruction, &real, thread_pointer, &load);
    let mut steps = STEPS.get();
    steps[usize::from(effect.is_some())] += 1;
    STEPS.set(steps);
    FORESEEN.set(effect.map(|effect| (instruction, effect)));
}

/// Gives the share of the steps that were known, in percent.
fn assert_foresees(work: impl FnOnce()) -> u64 {
    // The decoder builds its tables on first use.
    _ = Decoder::new(64, &[], DecoderOptions::NONE);
    // SAFETY: no other test uses the signal, and the flag is only this thread's.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (compare as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGTRAP, &action, ptr::null_mut());
        asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG);
        work();
        asm!("pushfq", "and qword ptr [rsp], {}", "popfq", const !TRAP_FLAG as i64);
    }
    assert_eq!(WRONG.take(), None);
    let [unknown, known] = STEPS.take();
    100 * known / (known + unknown)
}

#[test]
fn compiled_code_does_as_foreseen() {
    let known = assert_foresees(|| {
        let scatter = |it: i64| black_box(it).wrapping_mul(0x1e37_79b9_7f4a_7c15) >> (it % 60);
        let mut numbers = Vec::from_iter((0..40).map(scatter));
        numbers.sort();
        let texts =
            BTreeMap::from_iter(numbers.iter().map(|it| (format!("{it:+} {it:x}"), *it as f32)));
        black_box(format!("{texts:?}"));
    });
    assert!(known >= 90, "{known}%");
}

#[test]
fn rare_forms_do_as_foreseen_at_the_edges_of_their_values() {
    const VALUES: [u64; 8] =
        [0, 1, 33, 0x80, 0xffff_ffff, 0x1234_5678_8000_7fff, 1 << 63, u64::MAX];
    let run = |(left, right): (u64, u64)| {
        let mut word = right;
        // SAFETY: these touch the named registers and `word`, and leave the stack as it was.
        unsafe {
            asm!(
                ".irp instruction, \"add ah, cl\", \"adc ax, cx\", \"sbb eax, [rdi]\", \"sub qword ptr [rdi], -3\", \
                 \"xor al, ch\", \"and ax, -2\", \"or [rdi], ecx\", \"test byte ptr [rdi], 0x81\", \"neg eax\", \
                 \"not word ptr [rdi]\", \"inc al\", \"dec rax\", \"shl eax, cl\", \"shr ax, 1\", \"sar byte ptr [rdi], 3\", \
                 \"rol rax, cl\", \"ror eax, 7\", \"imul eax, ecx\", \"imul rax, [rdi], -7\", \"mul ecx\", \"mul qword ptr [rdi]\", \
                 \"bt eax, ecx\", \"bts rax, rcx\", \"btr eax, 31\", \"xchg eax, ecx\", \"xchg ah, al\", \"xchg [rdi], cx\", \
                 \"xadd eax, eax\", \"lock xadd [rdi], eax\", \"lock cmpxchg [rdi], edx\", \"cmpxchg [rdi], dl\", \
                 \"movsx eax, ch\", \"movsxd rax, ecx\", \"movzx ax, byte ptr [rdi]\", \"mov ah, cl\", \"mov eax, eax\", \
                 \"lea eax, [rax + 8 * rcx - 1]\", \"lea rax, [eax + ecx]\", \"cdq\", \"cdqe\", \"cqo\", \"mov rax, fs:[0]\"",
                "mov rax, rsi", "mov rcx, r8", "mov [rdi], rcx", "cmp rax, rcx", "\\instruction",
                ".endr",
                ".irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g",
                "mov rax, rsi", "cmp rax, r8", "set\\condition dh", "cmov\\condition eax, [rdi]", "j\\condition 2f", "nop", "2:",
                ".endr",
                "jrcxz 3f", "push -1", "pop rax", "push rsp", "pop rsp", "3:",
                "push rbp", "mov rbp, rsp", "push qword ptr [rdi]", "leave",
                in("rdi") &raw mut word, in("rsi") left, in("r8") right,
                out("rax") _, out("rcx") _, out("rdx") _,
            );
        }
    };
    let known = assert_foresees(|| {
        VALUES.into_iter().flat_map(|left| VALUES.map(|right| (left, right))).for_each(run)
    });
    assert!(known >= 98, "{known}%");
}
