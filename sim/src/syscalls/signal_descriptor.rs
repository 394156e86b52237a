//! `signalfd`.

use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::arguments::Ptr;
use super::io::would_block;
use super::vectors::Buffers;
use super::{Context, returned};
use crate::kernel::{DescriptorId, Kind, OpenFile, Served, Signal, Target, Wait, unsupported};

/// `struct signalfd_siginfo`.
type SignalRecord = [i32; 32];

pub fn signalfd(cx: &mut Context<'_, '_>, fd: i32, mask: Ptr<u64>, size: u64) -> Served {
    signalfd4(cx, fd, mask, size, 0)
}

pub fn signalfd4(
    cx: &mut Context<'_, '_>,
    fd: i32,
    mask: Ptr<u64>,
    _size: u64,
    flags: i32,
) -> Served {
    let mask = mask.read()?;
    if cx.kernel.signal_sets(cx.call.thread).pending & mask != 0 {
        return unsupported("signalfd for a signal that is already pending");
    }
    let (id, descriptor) = match fd {
        -1 => cx.kernel.open_simulated(cx.call, Kind::Signals, flags)?,
        descriptor => match cx.file(descriptor)?.target {
            Target::Simulated(id, Kind::Signals) => (id, descriptor),
            _ => return Err(Errno::INVAL.into()),
        },
    };
    cx.kernel.set_writable(id, false);
    cx.kernel.set_signal_mask(id, cx.call.process, mask);
    returned(descriptor)
}

pub fn read(
    cx: &mut Context<'_, '_>,
    file: &OpenFile,
    id: DescriptorId,
    buffers: &Buffers,
) -> Served {
    let reader = cx.kernel.signal_reader(id).ok_or(Errno::BADF)?;
    let room = buffers.length() as usize / size_of::<SignalRecord>();
    if reader.process != cx.call.process {
        return unsupported("a signalfd that another process opened");
    } else if room == 0 {
        return Err(Errno::INVAL.into());
    } else if reader.pending.is_empty() {
        return would_block(file, Wait::for_change("for a signal"));
    }
    let records: Vec<SignalRecord> = reader.pending.iter().take(room).map(record).collect();
    buffers.write(cx.memory(), 0, records.as_bytes())?;
    cx.kernel.consume_signals(id, records.len());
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
