//! What a host says about itself, and its random bytes.

use super::arguments::Ptr;
use super::vectors::Buffers;
use super::{Context, returned};
use crate::abi::{MEMORY_BYTES, UPTIME_NANOS};
use crate::kernel::{DONE, Served};

pub fn uname(cx: &mut Context<'_, '_>, into: Ptr<[[u8; 65]; 6]>) -> Served {
    let fields =
        ["Linux", cx.kernel.host_name(cx.call.host), "6.1.0", "#1 SMP", "x86_64", "(none)"];
    let padded = fields.map(|text| {
        let mut field = [0; 65];
        field.iter_mut().zip(text.bytes().take(64)).for_each(|(to, byte)| *to = byte);
        field
    });
    into.write(&padded)?;
    DONE
}

pub fn sysinfo(cx: &mut Context<'_, '_>, into: Ptr<[u64; 14]>) -> Served {
    let uptime = UPTIME_NANOS.saturating_add(cx.kernel.now().as_nanos()) / 1_000_000_000;
    let (processes, memory_unit) = (1, 1);
    let info: [u64; 14] =
        [uptime, 0, 0, 0, MEMORY_BYTES, MEMORY_BYTES, 0, 0, 0, 0, processes, 0, 0, memory_unit];
    into.write(&info)?;
    DONE
}

pub fn getrandom(cx: &mut Context<'_, '_>, address: u64, length: u64) -> Served {
    random(cx, &Buffers::one(address, length))
}

pub fn random(cx: &mut Context<'_, '_>, buffers: &Buffers) -> Served {
    const MOST_AT_ONCE: u64 = (32 << 20) - 1;
    let mut bytes = vec![0; buffers.length().min(MOST_AT_ONCE) as usize];
    cx.kernel.fill_random(cx.call.host, &mut bytes);
    buffers.write(cx.memory(), 0, &bytes)?;
    returned(bytes.len())
}
