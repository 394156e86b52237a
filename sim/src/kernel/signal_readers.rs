//! A blocked signal that a `signalfd` is open for stays here until it is read.

use std::collections::{BTreeMap, VecDeque};

use super::Kernel;
use super::descriptors::DescriptorId;
use super::signals::Signal;
use crate::event::ProcessId;

/// Signals below this are pending at most once.
const FIRST_QUEUED: i32 = 32;

pub struct SignalReader {
    pub process: ProcessId,
    mask: u64,
    pub pending: VecDeque<Signal>,
}

pub(super) type SignalReaders = BTreeMap<DescriptorId, SignalReader>;

impl Kernel<'_> {
    /// Whether a descriptor takes this signal, which the process blocks.
    pub(super) fn offer_signal(&mut self, signal: Signal, process: ProcessId) -> bool {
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

    /// Signals that are pending on the descriptor stay so.
    pub fn set_signal_mask(&mut self, id: DescriptorId, process: ProcessId, mask: u64) {
        let pending =
            self.signal_readers.remove(&id).map(|reader| reader.pending).unwrap_or_default();
        self.signal_readers.insert(id, SignalReader { process, mask, pending });
    }

    pub fn signal_reader(&self, id: DescriptorId) -> Option<&SignalReader> {
        self.signal_readers.get(&id)
    }

    /// The guest has read the first `count` pending signals.
    pub fn consume_signals(&mut self, id: DescriptorId, count: usize) {
        let Some(reader) = self.signal_readers.get_mut(&id) else { return };
        reader.pending.drain(..count);
        let readable = !reader.pending.is_empty();
        self.set_readable(id, readable);
    }
}
