//! The instructions that count, and those that stand for `rdtsc`.

use crate::Words;
use crate::assembler::{Assembler, JMP, SHORT_JMP};
use crate::body::Body;

const JRCXZ: u8 = 0xe3;
/// `mov rcx, gs:[..]` and `mov gs:[..], rcx`.
const LOAD_RCX: [u8; 5] = [0x65, 0x48, 0x8b, 0x0c, 0x25];
const STORE_RCX: [u8; 5] = [0x65, 0x48, 0x89, 0x0c, 0x25];
/// `lea rcx, [rcx + ..]`, which leaves the flags alone.
const ADD_TO_RCX: [u8; 3] = [0x48, 0x8d, 0x49];
const ADD_RAX_TO_RCX: [u8; 4] = [0x48, 0x8d, 0x0c, 0x08];

/// Takes one from the counter and goes on at `then` or below, or else traps before `next`.
pub fn count(
    out: &mut Assembler,
    words: &Words,
    body: &Body<'_>,
    counter: u32,
    next: u64,
    then: Option<u64>,
) {
    let mut done = None;
    if body.are_flags_dead(next) {
        // sub qword gs:[counter], 1; jae
        out.access(&[0x65, 0x48, 0x83, 0x2c, 0x25], counter);
        out.put(&[1]);
        match then {
            Some(target) => out.refer(&[0x0f, 0x83], target),
            None => done = Some(out.skip(0x73)),
        }
    } else {
        out.access(&STORE_RCX, words.spare);
        out.access(&LOAD_RCX, counter);
        let spent = out.skip(JRCXZ);
        store_sum(out, counter, -1);
        out.access(&LOAD_RCX, words.spare);
        match then {
            Some(target) => out.refer(&[JMP], target),
            None => done = Some(out.skip(SHORT_JMP)),
        }
        out.land(spent);
        out.access(&LOAD_RCX, words.spare);
    }
    out.put(&words.trap);
    // The low bit says that going on at `next` comes to this count again.
    out.refer(&[counter as u8 | u8::from(then.is_none())], next);
    done.inspect(|&skip| out.land(skip));
}

/// As `rdtsc`. When it is time to yield, the real instruction runs, and traps.
pub fn read_counter(out: &mut Assembler, words: &Words, original: &[u8], gives_cpu: bool) {
    let Words { reads_left, reads, now, spare, ticks_per_read, counter_at_start, .. } = *words;
    const SAVE_RCX: [u8; 3] = [0x48, 0x89, 0xca];
    const RESTORE_RCX: [u8; 3] = [0x48, 0x89, 0xd1];
    out.put(&SAVE_RCX);
    out.access(&LOAD_RCX, reads_left);
    let (spent, left) = (out.skip(JRCXZ), out.skip(SHORT_JMP));
    out.land(spent);
    out.put(&RESTORE_RCX);
    out.put(original);
    out.put(&[JMP, 0, 0, 0, 0]);
    let done = out.length();
    out.land(left);
    store_sum(out, reads_left, -1);
    let Words { rounds_left, pauses_left, refills, rounds_unused, .. } = *words;
    // mov rax, gs:[rounds_unused]
    out.access(&[0x65, 0x48, 0x8b, 0x04, 0x25], rounds_unused);
    out.access(&LOAD_RCX, rounds_left);
    out.put(&ADD_RAX_TO_RCX);
    out.access(&STORE_RCX, rounds_unused);
    for (word, amount) in [(reads, 1), (now, ticks_per_read as i8)] {
        out.access(&LOAD_RCX, word);
        store_sum(out, word, amount);
    }
    for (word, refill) in [rounds_left, pauses_left].into_iter().zip(refills) {
        // mov qword gs:[word], refill
        out.access(&[0x65, 0x48, 0xc7, 0x04, 0x25], word);
        out.put(&refill.to_le_bytes());
    }
    // mov rax, counter_at_start; lea rcx, [rax + rcx]; mov eax, ecx
    out.put(&[&[0x48, 0xb8], &counter_at_start.to_le_bytes()[..]].concat());
    out.put(&[&ADD_RAX_TO_RCX[..], &[0x89, 0xc8]].concat());
    out.access(&STORE_RCX, spare);
    if gives_cpu {
        out.access(&LOAD_RCX, words.cpu)
    } else {
        out.put(&RESTORE_RCX)
    }
    // mov edx, gs:[spare + 4]
    out.access(&[0x65, 0x8b, 0x14, 0x25], spare + 4);
    out.land_far(done);
}

fn store_sum(out: &mut Assembler, word: u32, amount: i8) {
    out.put(&ADD_TO_RCX);
    out.put(&[amount as u8]);
    out.access(&STORE_RCX, word);
}
