//! What a host says about itself, and its random bytes.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rdmasim_model::{Chance, Choice, Entity, HostId};
use rustix::io::Errno;
use syscalls::Sysno;

use super::returned;
use super::vectors::Buffers;
use crate::supervisor::os::call::{Call, DONE, Served};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::protocol::UPTIME_NANOS;
use crate::supervisor::virtual_files::{CPUS, MEMORY_BYTES};

/// The supervisor schedules, so wishes about CPUs and priorities are accepted and change nothing.
pub fn scheduling(call: &Call, number: Sysno) -> Served {
    const DEFAULT_PRIORITY: i64 = 20;
    let [first, second, third, ..] = call.args;
    match number {
        Sysno::sched_getaffinity if second < 8 => return Err(Errno::INVAL.into()),
        Sysno::sched_getaffinity => {
            call.memory.write(third, &((1u64 << CPUS) - 1))?;
            return returned(8);
        }
        Sysno::getpriority => return returned(DEFAULT_PRIORITY),
        Sysno::getcpu => {
            [first, second].into_iter().try_for_each(|to| call.memory.write_if_wanted(to, &0u32))?
        }
        Sysno::sched_getparam => call.memory.write(second, &0i32)?,
        _ => {}
    }
    DONE
}

pub fn uname(m: &Machine<'_>, call: &Call) -> Served {
    let fields = ["Linux", m.host_name(call.host), "6.1.0", "#1 SMP", "x86_64", "(none)"];
    let padded = fields.map(|text| {
        let mut field = [0; 65];
        field.iter_mut().zip(text.bytes().take(64)).for_each(|(to, byte)| *to = byte);
        field
    });
    call.memory.write(call.args[0], &padded)?;
    DONE
}

pub fn sysinfo(m: &Machine<'_>, call: &Call) -> Served {
    let uptime = UPTIME_NANOS.saturating_add(m.now.as_nanos()) / 1_000_000_000;
    let (processes, memory_unit) = (1, 1);
    let info: [u64; 14] =
        [uptime, 0, 0, 0, MEMORY_BYTES, MEMORY_BYTES, 0, 0, 0, 0, processes, 0, 0, memory_unit];
    call.memory.write(call.args[0], &info)?;
    DONE
}

pub fn random(m: &mut Machine<'_>, call: &Call, buffers: &Buffers) -> Served {
    const MOST_AT_ONCE: u64 = (32 << 20) - 1;
    let mut bytes = vec![0; buffers.length().min(MOST_AT_ONCE) as usize];
    m.fill_random(call.host, &mut bytes);
    buffers.write(call.memory, 0, &bytes)?;
    returned(bytes.len())
}

impl Machine<'_> {
    pub fn fill_random(&mut self, host: HostId, bytes: &mut [u8]) {
        let generator = self.hosts[host.index()].random.get_or_insert_with(|| {
            let entropy = self.recorder.draw(Choice::Entropy, Entity { host, object: 0 }, u32::MAX);
            let mut key = [0; 32];
            key[..4].copy_from_slice(&entropy.to_le_bytes());
            key[4..6].copy_from_slice(&host.0.to_le_bytes());
            ChaCha8Rng::from_seed(key)
        });
        generator.fill_bytes(bytes);
    }
}
