//! What the kernel keeps for each host.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rdmasim_model::{Chance, Choice, Entity, HostId, SimTime};
use rdmasim_replay::Recorder;

use super::Kernel;
use super::schedule::Pacing;
use crate::event::{Call, ProcessId, ThreadId};
use crate::sys::Notification;

#[derive(Clone, Default)]
pub struct HostState {
    pub started_at: Option<SimTime>,
    /// It has crashed or was stopped, and has not started again.
    pub is_down: bool,
    /// Those that have not ended, oldest first.
    pub threads: Vec<ThreadId>,
    /// Those that have not been waited for, oldest first.
    pub processes: Vec<ProcessId>,
    pub threads_made: u32,
    /// The main thread of a test harness, which only waits for the test's.
    harness: Option<ThreadId>,
    /// Only a host of a `Sim` has one.
    pub has_reached_closure: bool,
    /// A thread or process that has reported before its creator did.
    pub(super) newborn: Option<Notification>,
    /// Whether the real kernel ran a call that may have closed a descriptor or made one ready.
    pub unsettled: bool,
    /// The latest time that any of its threads has read.
    pub(super) clock: SimTime,
    /// See [`crate::abi::Pace::skew`].
    pub(super) skew: u64,
    pub(super) pacing: Pacing,
    random: Option<ChaCha8Rng>,
}

impl HostState {
    pub fn own_threads(&self) -> impl Iterator<Item = ThreadId> {
        self.threads.iter().copied().filter(|&id| Some(id) != self.harness)
    }
}

impl Kernel<'_> {
    pub fn host(&self, host: HostId) -> &HostState {
        &self.hosts[host.index()]
    }

    pub(super) fn host_mut(&mut self, host: HostId) -> &mut HostState {
        &mut self.hosts[host.index()]
    }

    /// Whether its first process has started, and has not ended. An idle host runs while it has any.
    pub fn is_running(&self, host: HostId) -> bool {
        let is_idle = self.scenario().host(host).idle;
        let mut processes = self.host(host).processes.iter().map(|&id| &self.processes[id]);
        processes.any(|process| (process.is_first || is_idle) && process.ending.is_none())
    }

    /// The host has crashed, and is about to start again.
    pub fn reset_host(&mut self, host: HostId) {
        let state = self.host_mut(host);
        // The same random bytes again would make the same PSNs and session ids.
        *state = HostState { random: state.random.take(), ..HostState::default() };
    }

    /// The host of a `Sim` has reached its closure. What it has printed so far is its harness's.
    pub fn begin_closure(&mut self, call: &Call) {
        self.output.forget(call.host);
        let host = self.host_mut(call.host);
        host.has_reached_closure = true;
        host.harness = host.threads.first().copied().filter(|&main| main != call.thread);
    }

    pub fn fill_random(&mut self, host: HostId, bytes: &mut [u8]) {
        let generator = &mut self.hosts[host.index()].random;
        generator.get_or_insert_with(|| draw_key(self.recorder, host).1).fill_bytes(bytes);
    }

    /// The start was quiet. This makes the draws that the host and its threads would have begun with.
    pub fn begin_chance(&mut self, host: HostId) {
        self.draw_slowness(host);
        self.host(host).threads.clone().into_iter().for_each(|id| self.forget_rank(id));
        if let Some(generator) = &mut self.hosts[host.index()].random
            && let (1.., other) = draw_key(self.recorder, host)
        {
            *generator = other;
        }
    }
}

/// The value that was drawn, and the generator that it gives.
fn draw_key(recorder: &mut Recorder, host: HostId) -> (u32, ChaCha8Rng) {
    let entropy = recorder.draw(Choice::Entropy, Entity { host, object: 0 }, u32::MAX);
    let mut key = [0; 32];
    key[..4].copy_from_slice(&entropy.to_le_bytes());
    key[4..6].copy_from_slice(&host.0.to_le_bytes());
    (entropy, ChaCha8Rng::from_seed(key))
}
