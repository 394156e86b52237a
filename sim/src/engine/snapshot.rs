//! A whole run between two of its steps, from which any number of others can go on.

use rdmasim_replay::{Recorder, Scenario};

use super::delays::Delays;
use super::faults::Injector;
use super::linger::Linger;
use super::observers::SavedObservers;
use super::options::{Question, RunOptions};
use super::panics::Panics;
use super::run::Run;
use super::start::Starts;
use crate::checks::Verifier;
use crate::cpu::Cpu;
use crate::event::SiteKind;
use crate::files::Files;
use crate::kernel::SavedKernel;
use crate::net::Network;
use crate::nic::Nics;
use crate::sys::{ForkServer, Uncopyable, uncopyable};
use crate::syscalls::Segments;

/// The parts that hold no process.
#[derive(Clone)]
struct Parts {
    net: Network,
    files: Files,
    nics: Nics,
    segments: Vec<Segments>,
    cpu: Cpu,
    injector: Injector,
    panics: Panics,
    steps: u64,
    linger: Linger,
    starts: Starts,
    delays: Delays,
    hosts_awaited: usize,
    observers: SavedObservers,
}

pub(super) struct Snapshot {
    kernel: SavedKernel,
    parts: Parts,
    /// By host.
    arenas: Vec<Vec<u8>>,
    recorder: Recorder,
}

impl Snapshot {
    /// The run must be a plain one: see [`RunOptions::is_plain`].
    pub fn of(run: Run<'_>) -> Result<Self, Uncopyable> {
        let Run {
            mut kernel,
            observers,
            net,
            mut files,
            nics,
            segments,
            cpu,
            injector,
            panics,
            steps,
            linger,
            starts,
            delays,
            hosts_awaited,
            debugger: _,
            options: _,
            place: _,
            image: _,
        } = run;
        if net.carries_descriptors() {
            return uncopyable("a descriptor is on its way through a socket");
        }
        let hosts = kernel.scenario().host_ids();
        let arenas = hosts
            .map(|host| kernel.arena(host).bytes()[..nics.arena_length(host)].to_vec())
            .collect();
        let recorder = kernel.recorder().clone();
        let kernel = kernel.save(
            files.namespace().view().copies().chain(segments.iter().flat_map(Segments::files)),
        )?;
        let parts = Parts {
            net,
            files,
            nics,
            segments,
            cpu,
            injector,
            panics,
            steps,
            linger,
            starts,
            delays,
            hosts_awaited,
            observers: observers.save(),
        };
        Ok(Self { kernel, parts, arenas, recorder })
    }

    /// How many events of the trace lie before it.
    pub fn events(&self) -> u64 {
        self.recorder.events()
    }

    /// Whether a run from the start would get here.
    pub fn is_on_the_way(
        &self,
        recorder: &Recorder,
        options: &RunOptions<'_>,
        verifier: &mut Verifier,
    ) -> bool {
        let last = self.kernel.turn();
        let is_question_open = match options.question {
            None | Some(Question::Try { .. }) => true,
            // The page of doorbells may have been opened for good.
            Some(Question::Locate(site) | Question::CopyAfter(site)) => {
                site.turn > last.turn && site.kind != SiteKind::Ring
            }
            Some(Question::Confirm(_)) => false,
        };
        is_question_open
            && options
                .alterations(verifier)
                .into_iter()
                .all(|it| self.parts.nics.can_alter(it, last))
            && self.parts.observers.checks.suit(verifier)
            && recorder.agrees_with(&self.recorder)
    }

    /// If this fails, the recorder and the verifier are as they were.
    pub fn thaw<'a>(
        &mut self,
        (scenario, servers): (&'a Scenario, &'a mut [ForkServer]),
        recorder: &'a mut Recorder,
        options: &'a RunOptions<'a>,
        verifier: &'a mut Verifier,
    ) -> Result<Run<'a>, Uncopyable> {
        let (mut kernel, inodes) = self.kernel.thaw(scenario, recorder, servers)?;
        kernel.recorder().resume(&self.recorder);
        for (host, saved) in scenario.host_ids().zip(&self.arenas) {
            kernel.arena(host).bytes()[..saved.len()].copy_from_slice(saved);
        }
        let Parts {
            observers,
            net,
            mut files,
            mut nics,
            segments,
            cpu,
            injector,
            panics,
            steps,
            linger,
            starts,
            delays,
            hosts_awaited,
        } = self.parts.clone();
        files.namespace().rebind(&inodes);
        nics.alter(options.alterations(verifier));
        let observers = observers.thaw(scenario, verifier);
        Ok(Run {
            kernel,
            observers,
            net,
            files,
            nics,
            segments,
            cpu,
            injector,
            panics,
            steps,
            linger,
            starts,
            delays,
            hosts_awaited,
            debugger: None,
            options,
            place: None,
            image: None,
        })
    }
}
