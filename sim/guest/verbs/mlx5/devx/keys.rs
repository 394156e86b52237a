//! The command that makes an indirect key.

use super::mailbox::{Field, Input};
use super::objects::Object;
use crate::verbs::abi::Context;
use crate::verbs::libc::EINVAL;
use crate::verbs::supervisor::{Errno, call, input, lacking, output};
use crate::verbs::wire::{Call, KeySetup};

const PD: Field = Field(0x68, 24);
const ENTRY_BYTES: usize = 16;

/// Gives the key's index too.
pub fn make_key(context: &Context, command: Input) -> Result<(u32, Object), Errno> {
    const WANTED_INDEX: Field = Field(0x48, 24);
    const ENTRIES: Field = Field(0x300, 32);
    const TAG: Field = Field(0x38, 8);
    let key = command.at(0x80);
    if command.get(WANTED_INDEX) != 0 {
        return lacking("DEVX CREATE_MKEY with an index of the program's choice");
    }
    let entry_length = entry_length(key)?;
    check_plain(key)?;
    let (list, entries) = (command.at(0x880).bytes(), command.get(ENTRIES));
    if list.len() / ENTRY_BYTES < entries as usize {
        return Err(EINVAL);
    }
    let mut setup = KeySetup {
        start: key.wide(Field(0x80, 64)),
        length: key.wide(Field(0xc0, 64)),
        list: input(list.as_ptr()),
        entries,
        entry_length,
        access: access_flags(key),
        key: key.get(TAG),
    };
    let handle = call(Call::CreateKey, [key.wide(PD), output(&mut setup)])? as u32;
    Ok((setup.key >> 8, Object { context, handle, destroy: Call::DestroyKey, qp_type: 0 }))
}

/// The entries of a KSM key have one length, and those of a KLM key each their own.
fn entry_length(key: Input) -> Result<u32, Errno> {
    const KLM: u32 = 2;
    const KSM: u32 = 3;
    const LOG_ENTRY_LENGTH: Field = Field(0x1db, 5);
    match key.get(Field(0x3, 3)) << 2 | key.get(Field(0x16, 2)) {
        KLM => Ok(0),
        KSM => Ok(1 << key.get(LOG_ENTRY_LENGTH)),
        _ => lacking("DEVX CREATE_MKEY for a key that is not indirect"),
    }
}

fn check_plain(key: Input) -> Result<(), Errno> {
    const ANY_QP: u32 = 0xff_ffff;
    for (field, plain, feature) in [
        (Field(0x1, 1), 0, "DEVX CREATE_MKEY for a key that UMR is to fill in"),
        (Field(0x20, 24), ANY_QP, "DEVX CREATE_MKEY for a key of one QP"),
        (Field(0x60, 1), 0, "DEVX CREATE_MKEY for the whole address space"),
        (Field(0x61, 1), 0, "DEVX CREATE_MKEY with signatures"),
        (Field(0x67, 1), 0, "DEVX CREATE_MKEY for a key that a peer may invalidate"),
    ] {
        if key.get(field) != plain {
            return lacking(feature);
        }
    }
    Ok(())
}

/// As verbs number them: LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ and REMOTE_ATOMIC.
fn access_flags(key: Input) -> u32 {
    let rights = [0x14, 0x12, 0x13, 0x11].map(|offset| key.get(Field(offset, 1)));
    rights.into_iter().rfold(0, |flags, right| flags << 1 | right)
}
