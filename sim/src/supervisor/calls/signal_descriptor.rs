//! `signalfd`. A blocked signal that one is open for stays with the supervisor until it is read.

use std::collections::{BTreeMap, VecDeque};

use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::io::would_block;
use super::returned;
use super::signal::Signal;
use super::vectors::Buffers;
use crate::supervisor::os::call::{Call, Served, Wait, unsupported};
use crate::supervisor::os::descriptors::{DescriptorId, Kind, OpenFile, Target};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::processes::ProcessId;

/// `struct signalfd_siginfo`.
type SignalRecord = [i32; 32];
/// Signals below this are pending at most once.
const FIRST_QUEUED: i32 = 32;

pub struct SignalReader {
    process: ProcessId,
    mask: u64,
    pending: VecDeque<Signal>,
}

pub type SignalReaders = BTreeMap<DescriptorId, SignalReader>;

impl Machine<'_> {
    /// Whether a descriptor takes this signal, which the process blocks.
    pub fn offer_signal(&mut self, signal: Signal, process: ProcessId) -> bool {
        let mut readers = self.signal_readers.iter_mut();
        let Some((&id, reader)) =
            readers.find(|(_, it)| it.process == process && it.mask & signal.bit() != 0)
        else {
            return false;
        };
        if signal.number >= FIRST_QUEUED
            || reader.pending.iter().all(|it| it.number != signal.number)
        {
            reader.pending.push_back(signal);
        }
        self.signal_readable(id);
        true
    }
}

pub fn open(m: &mut Machine<'_>, call: &Call, flags: i32) -> Served {
    let mask: u64 = call.memory.read(call.args[1])?;
    if m.signal_sets(call.thread).pending & mask != 0 {
        return unsupported("signalfd for a signal that is already pending");
    }
    let (id, descriptor) = match call.int(0) {
        -1 => m.open_simulated(call, Kind::Signals, flags)?,
        descriptor => match m.file(call, descriptor)?.target {
            Target::Simulated(id, Kind::Signals) => (id, descriptor),
            _ => return Err(Errno::INVAL.into()),
        },
    };
    m.set_writable(id, false);
    let pending = m.signal_readers.remove(&id).map(|reader| reader.pending).unwrap_or_default();
    m.signal_readers.insert(id, SignalReader { process: call.process, mask, pending });
    returned(descriptor)
}

pub fn read(
    m: &mut Machine<'_>,
    call: &Call,
    file: &OpenFile,
    id: DescriptorId,
    buffers: &Buffers,
) -> Served {
    let reader = m.signal_readers.get_mut(&id).ok_or(Errno::BADF)?;
    let room = buffers.length() as usize / size_of::<SignalRecord>();
    if reader.process != call.process {
        return unsupported("a signalfd that another process opened");
    } else if room == 0 {
        return Err(Errno::INVAL.into());
    } else if reader.pending.is_empty() {
        return would_block(file, Wait::for_change("for a signal"));
    }
    let records: Vec<SignalRecord> = reader.pending.iter().take(room).map(record).collect();
    buffers.write(call.memory, 0, records.as_bytes())?;
    reader.pending.drain(..records.len());
    let readable = !reader.pending.is_empty();
    m.set_readable(id, readable);
    returned(records.as_bytes().len())
}

fn record(&Signal { number, code, details: [sender, user, low, high] }: &Signal) -> SignalRecord {
    let mut record = SignalRecord::default();
    (record[0], record[2]) = (number, code);
    // A timer's signal has its id and overrun where others have their sender.
    let [first, second] = if code == libc::SI_TIMER { [6, 8] } else { [3, 4] };
    (record[first], record[second]) = (sender, user);
    if number == libc::SIGCHLD {
        record[10] = low;
    } else {
        record[11..14].copy_from_slice(&[low, low, high]);
    }
    record
}
