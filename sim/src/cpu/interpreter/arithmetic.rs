//! The results and flags of integer arithmetic, from the processor itself.

use std::arch::asm;

use iced_x86::{ConditionCode, Mnemonic};

/// Carry, parity, adjust, zero, sign and overflow.
const STATUS: u64 = 0x8d5;

pub struct Computed {
    pub value: u64,
    /// The upper half of a full product.
    pub high: u64,
    pub flags: u64,
}

/// Does `mnemonic` on operands of `size` bytes. One with a single operand takes `left`.
pub fn compute(
    mnemonic: Mnemonic,
    size: usize,
    [left, right]: [u64; 2],
    flags: u64,
) -> Option<Computed> {
    let (mut value, mut high, mut status) = (left, 0, flags & STATUS);
    macro_rules! run {
        ($name:literal, $($size:literal => $operands:literal),+) => {
            match size {
                // SAFETY: none of these can fault, or touches more than the named registers and the status.
                $($size => unsafe {
                    asm!(
                        "pushfq", "and qword ptr [rsp], {others}", "or [rsp], {status}", "popfq",
                        concat!($name, " ", $operands),
                        "pushfq", "pop {status}",
                        status = inout(reg) status, others = const !STATUS as i64,
                        inout("rax") value, in("rcx") right, inout("rdx") high,
                    )
                },)+
                _ => return None,
            }
        };
    }
    macro_rules! by_form {
        (
            unary: $($one:ident $one_name:literal)+,
            binary: $($two:ident $two_name:literal)+,
            shifts: $($shift:ident $shift_name:literal)+,
            wide: $($wide:ident $wide_name:literal)+,
        ) => {
            match mnemonic {
                $(Mnemonic::$one => run!($one_name, 1 => "al", 2 => "ax", 4 => "eax", 8 => "rax"),)+
                $(Mnemonic::$two => {
                    run!($two_name, 1 => "al, cl", 2 => "ax, cx", 4 => "eax, ecx", 8 => "rax, rcx")
                })+
                $(Mnemonic::$shift => {
                    run!($shift_name, 1 => "al, cl", 2 => "ax, cl", 4 => "eax, cl", 8 => "rax, cl")
                })+
                $(Mnemonic::$wide => run!($wide_name, 4 => "eax, ecx", 8 => "rax, rcx"),)+
                Mnemonic::Mul => run!("mul", 4 => "ecx", 8 => "rcx"),
                _ => return None,
            }
        };
    }
    by_form! {
        unary: Inc "inc" Dec "dec" Neg "neg" Not "not",
        binary: Add "add" Adc "adc" Sub "sub" Sbb "sbb" Cmp "cmp" And "and" Or "or" Xor "xor" Test "test",
        shifts: Shl "shl" Shr "shr" Sar "sar" Rol "rol" Ror "ror",
        wide: Imul "imul" Bt "bt" Bts "bts" Btr "btr",
    }
    Some(Computed { value, high, flags: flags & !STATUS | status & STATUS })
}

pub fn holds(condition: ConditionCode, flags: u64) -> bool {
    use ConditionCode as Code;
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 != 0);
    let is_less = sign != overflow;
    match condition {
        Code::None => true,
        Code::o => overflow,
        Code::no => !overflow,
        Code::b => carry,
        Code::ae => !carry,
        Code::e => zero,
        Code::ne => !zero,
        Code::be => carry || zero,
        Code::a => !carry && !zero,
        Code::s => sign,
        Code::ns => !sign,
        Code::p => parity,
        Code::np => !parity,
        Code::l => is_less,
        Code::ge => !is_less,
        Code::le => is_less || zero,
        Code::g => !is_less && !zero,
    }
}
