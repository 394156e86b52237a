use std::fs::File;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction};

use crate::functions::Image;
use crate::{Patch, Plan, Words, gaps};

const START: u64 = 0x1000;
const AREA: u64 = 0x8000;
const WORDS: Words = Words {
    rounds_left: 0,
    pauses_left: 8,
    atomics_left: 16,
    spare: 24,
    reads_left: 32,
    reads: 40,
    now: 48,
    cpu: 56,
    ticks_per_read: 10,
    counter_at_start: 0,
    refills: [1, 1],
    rounds_unused: 64,
    trap: *b"\xf4trap",
    detour: 0xfa,
};

fn image(functions: &[&[u8]]) -> Image {
    let mut end = START;
    let ranges = functions.iter().map(|function| {
        end += function.len() as u64;
        end - function.len() as u64..end
    });
    let (bytes, functions) = (functions.concat(), ranges.collect());
    Image { start: START, bytes, functions, resolvers: Vec::new() }
}

fn plan(function: &[u8]) -> Plan {
    Plan::of_image(&image(&[function]), &WORDS)
}

/// The offsets of the function's instructions that have moved.
fn moved(plan: &Plan) -> Vec<u64> {
    plan.origins().iter().filter(|it| it.is_moved).map(|it| it.address - START).collect()
}

fn first_instruction(plan: &Plan, offset: usize) -> Instruction {
    let (code, _) = plan.link(AREA as i64);
    Decoder::with_ip(64, &code[offset..], AREA + offset as u64, DecoderOptions::NONE).decode()
}

/// mov eax, [rdi]; test eax, eax; je 0; ret
const SPIN: [u8; 7] = [0x8b, 0x07, 0x85, 0xc0, 0x74, 0xfa, 0xc3];

#[test]
fn a_short_branch_moves_with_the_instructions_before_it() {
    let plan = plan(&SPIN);
    assert_eq!((plan.loops(), moved(&plan)), (1, vec![0, 2, 4]));
    let (_, patches) = plan.link(AREA as i64);
    let jump = Decoder::with_ip(64, &patches[0].bytes, START, DecoderOptions::NONE).decode();
    assert_eq!((patches.len(), patches[0].address, jump.near_branch_target()), (1, START, AREA));
}

#[test]
fn a_long_branch_stays_where_it_is() {
    // test [rdi], eax; je 0; ret
    let plan = plan(&[0x85, 0x07, 0x0f, 0x84, 0xf8, 0xff, 0xff, 0xff, 0xc3]);
    assert_eq!((plan.loops(), moved(&plan)), (1, vec![]));
    assert_eq!(first_instruction(&plan, 0).code(), Code::Sub_rm64_imm8);
}

#[test]
fn flags_that_the_next_round_reads_are_kept() {
    // adc rax, [rdi]; dec ecx; jne 0; ret
    let plan = plan(&[0x48, 0x13, 0x07, 0xff, 0xc9, 0x0f, 0x85, 0xf5, 0xff, 0xff, 0xff, 0xc3]);
    assert_eq!(first_instruction(&plan, 0).code(), Code::Mov_rm64_r64);
}

#[test]
fn a_return_from_a_side_path_is_no_loop() {
    // je 3; ret; inc eax; jmp 2
    assert_eq!(plan(&[0x74, 0x01, 0xc3, 0xff, 0xc0, 0xeb, 0xfb]).patch_count(), 0);
}

#[test]
fn a_branch_with_no_room_goes_through_padding() {
    // jmp 0; nop dword [rax + rax]
    let plan = plan(&[0xeb, 0xfe, 0x0f, 0x1f, 0x44, 0x00, 0x00]);
    let patches = plan.link(AREA as i64).1;
    assert_eq!(Vec::from_iter(patches.iter().map(|it| it.address - START)), [2, 1]);
    assert_eq!(plan.detours(), []);
}

#[test]
fn with_no_padding_a_long_instruction_makes_room() {
    // mov rax, 0; jmp 10
    let plan = plan(&[0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xeb, 0xfe]);
    let patches = plan.link(AREA as i64).1;
    assert_eq!(Vec::from_iter(patches.iter().map(|it| it.address - START)), [5, 0, 11]);
    assert_eq!((moved(&plan), plan.detours()), (vec![0], &[][..]));
}

#[test]
fn with_no_room_at_all_a_branch_traps() {
    let plan = plan(&[0xeb, 0xfe]);
    assert_eq!(plan.link(AREA as i64).1, [Patch { address: START, bytes: vec![WORDS.detour] }]);
    assert_eq!((plan.detours()[0].address, moved(&plan)), (START, vec![0]));
}

#[test]
fn a_side_path_within_a_loop_takes_no_round_of_its_own() {
    // test [rdi], eax; je 9; test [rsi], eax; je 0; ret; inc eax; jmp 4
    let function = [0x85, 0x07, 0x74, 0x05, 0x85, 0x06, 0x74, 0xf8, 0xc3, 0xff, 0xc0, 0xeb, 0xf7];
    assert_eq!(plan(&function).loops(), 1);
}

#[test]
fn a_table_may_lead_back_to_its_own_jump() {
    // mov eax, [rdi]; jmp [8 * rax + 0x2000]; ret
    let plan = plan(&[0x8b, 0x07, 0xff, 0x24, 0xc5, 0, 0x20, 0, 0, 0xc3]);
    assert_eq!((plan.loops(), first_instruction(&plan, 0).code()), (1, Code::Sub_rm64_imm8));
}

#[test]
fn tail_calls_are_counted_if_they_go_in_a_circle() {
    let [onward, back] =
        [0, -10].map(|distance: i32| [&[0xe9], &distance.to_le_bytes()[..]].concat());
    assert_eq!(Plan::of_image(&image(&[&onward, &back]), &WORDS).loops(), 1);
    assert_eq!(Plan::of_image(&image(&[&onward, &[0xc3]]), &WORDS).loops(), 0);
}

#[test]
fn a_gap_between_functions_is_code_unless_it_reads_as_data() {
    let is_code = |bytes: &[u8]| {
        let image = Image { functions: Vec::new(), ..image(&[bytes]) };
        !gaps::with_code(&image, START..image.end()).is_empty()
    };
    assert!(is_code(&SPIN) && !is_code(&[&[0, 0], &SPIN[..]].concat()));
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    assert!(!(0..10_000).any(|_| is_code(&[(); 64].map(|()| random()))));
}

#[test]
fn nothing_moves_that_a_table_may_lead_to() {
    // The spin, and then `jmp rax` in place of its `ret`.
    let function = [&SPIN[..6], &[0xff, 0xe0]].concat();
    assert!(!moved(&plan(&function)).contains(&0));
}

#[test]
fn a_moved_instruction_keeps_its_operand() {
    // lock inc dword [rip + 0x100]; ret
    let plan = plan(&[0xf0, 0xff, 0x05, 0, 1, 0, 0, 0xc3]);
    let origin = plan.origins().iter().find(|it| it.is_moved).unwrap();
    let copy = first_instruction(&plan, origin.offset as usize);
    assert_eq!(copy.ip_rel_memory_address(), START + 7 + 0x100);
}

#[test]
fn a_function_of_libc_that_the_processor_picks_is_not_counted() {
    // lea rax, [rip + 1]; ret
    let mut image = image(&[&[0x48, 0x8d, 0x05, 1, 0, 0, 0, 0xc3], &SPIN]);
    assert_eq!(Plan::of_image(&image, &WORDS).loops(), 1);
    image.resolvers.push(START);
    assert_eq!(Plan::of_image(&image, &WORDS).loops(), 0);
}

#[test]
fn a_real_program_has_room_for_nearly_all_loops_and_no_patch_meets_another() {
    let plan =
        Plan::of_file(&File::open(std::env::current_exe().unwrap()).unwrap(), &WORDS).unwrap();
    let (loops, traps) = (plan.loops(), plan.detours().len());
    assert!(loops > 1000 && traps * 1000 < loops, "{traps} of {loops}");
    let mut patches = plan.link(-(1 << 24)).1;
    patches.sort_by_key(|patch| patch.address);
    assert!(patches.windows(2).all(|it| it[0].address + it[0].bytes.len() as u64 <= it[1].address));
}

#[test]
fn a_file_that_is_no_program_has_no_plan() {
    let manifest = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).unwrap();
    assert!(Plan::of_file(&manifest, &WORDS).is_none());
}
