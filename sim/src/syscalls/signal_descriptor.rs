//! `signalfd`.

use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::io::would_block;
use super::signal::{Info, from_info};
use super::vectors::Buffers;
use super::{Context, returned};
use crate::kernel::{DONE, DescriptorId, Kind, OpenFile, Served, Signal, Target, Wait};

/// `struct signalfd_siginfo`.
type SignalRecord = [i32; 32];

pub fn open(cx: &mut Context<'_, '_>, fd: i32, set: u64, flags: i32) -> Served {
    let (id, fd) = match fd {
        _ if flags & !(libc::SFD_NONBLOCK | libc::SFD_CLOEXEC) != 0 => {
            return Err(Errno::INVAL.into());
        }
        -1 => cx.kernel.open_simulated(cx.call, Kind::Signals, flags)?,
        _ => match cx.file(fd)?.target {
            Target::Simulated(id, Kind::Signals) => (id, fd),
            _ => return Err(Errno::INVAL.into()),
        },
    };
    cx.kernel.set_writable(id, false);
    cx.kernel.watch_signals(id, cx.call.thread, Some(set));
    returned(fd)
}

/// The signal was pending before its descriptor was opened.
pub fn hold(cx: &mut Context<'_, '_>, info: Info) -> Served {
    let signal = from_info(info.read()?[0], info)?;
    let thread = (signal.code == libc::SI_TKILL).then_some(cx.call.thread);
    if signal.number > 0 && cx.kernel.hold_signal(signal, cx.call.process, thread) {
        DONE
    } else {
        Err(Errno::INVAL.into())
    }
}

pub fn release(cx: &mut Context<'_, '_>, set: u64) -> Served {
    cx.kernel.release_signals(cx.call.thread, set);
    DONE
}

pub fn read(
    cx: &mut Context<'_, '_>,
    file: &OpenFile,
    id: DescriptorId,
    buffers: &Buffers,
) -> Served {
    let room = buffers.length() as usize / size_of::<SignalRecord>();
    if room == 0 {
        return Err(Errno::INVAL.into());
    }
    let records = Vec::from_iter(
        std::iter::from_fn(|| cx.kernel.read_signal(id, cx.call.thread)).take(room).map(record),
    );
    if records.is_empty() {
        return would_block(file, Wait::for_change("for a signal"));
    }
    buffers.write(cx.memory(), 0, records.as_bytes())?;
    returned(records.as_bytes().len())
}

fn record(Signal { number, code, details: [sender, user, low, high] }: Signal) -> SignalRecord {
    let mut record = SignalRecord::default();
    (record[0], record[2]) = (number, code);
    // A timer's signal has its id and overrun where others have their sender.
    let [first, second] = if code == libc::SI_TIMER { [6, 8] } else { [3, 4] };
    (record[first], record[second]) = (sender, user);
    if number == libc::SIGCHLD && code > 0 {
        record[10] = low;
    } else {
        record[11..14].copy_from_slice(&[low, low, high]);
    }
    record
}
