//! Where in its program a thread is. Only reports use this, and none of it enters the trace.

mod module;
mod symbols;
mod unwind;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use rdmasim_model::HostId;
use rdmasim_replay::journal::Place;

use super::protocol::op;
use super::sys::{self, GuestMemory, Notification};
use crate::supervisor::launch::fork_server::Heard;
use crate::supervisor::os::call::{ERESTARTNOINTR, Request};
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::os::registers::Registers;
use crate::supervisor::os::threads::{Thread, ThreadId};
use module::Module;

const MOST_PLACES_IN_FULL: usize = 20;
const MOST_PLACES_IN_BRIEF: usize = 3;

/// The files that a host has mapped. Each is read once, however many runs fail.
pub struct Modules {
    /// Symbols files below it are named by their path from it.
    directory: PathBuf,
    by_file: BTreeMap<String, Option<Rc<Module>>>,
}

/// What a process had mapped when that was last looked up.
#[derive(Default)]
pub struct Layout(Vec<Mapping>);

impl Modules {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), by_file: BTreeMap::new() }
    }

    pub fn unwind(
        &mut self,
        memory: GuestMemory,
        layout: &mut Layout,
        registers: &Registers,
    ) -> Backtrace {
        let frames = unwind::frames(self, memory, &layout.0, registers);
        if frames.iter().all(|frame| frame.module.is_some()) {
            return Backtrace(frames);
        }
        layout.0 = Mapping::all(memory).into_iter().flatten().filter(|it| it.executable).collect();
        Backtrace(unwind::frames(self, memory, &layout.0, registers))
    }

    fn frame(&mut self, memory: GuestMemory, mappings: &[Mapping], address: u64) -> Frame {
        let mapping = mappings.iter().find(|mapping| mapping.range.contains(&address));
        let within = mapping.and_then(|mapping| {
            let module = (self.by_file.entry(mapping.file_id.clone()))
                .or_insert_with(|| Module::open(memory, mapping, &self.directory).map(Rc::new))
                .clone()?;
            Some(Frame {
                address: module.address_of(mapping.offset_of(address))?,
                module: Some(module),
                mapped: address,
            })
        });
        within.unwrap_or(Frame { module: None, address, mapped: address })
    }
}

#[derive(Clone)]
struct Frame {
    module: Option<Rc<Module>>,
    /// Of a byte of the current instruction, as the module was linked.
    address: u64,
    /// The same, as the module is mapped.
    mapped: u64,
}

/// A thread's frames, innermost first. Names are looked up only when it is shown.
#[derive(Clone, Default)]
pub struct Backtrace(Vec<Frame>);

impl Backtrace {
    /// Tells backtraces apart without looking up a name.
    pub fn key(&self) -> Vec<(usize, u64)> {
        let module = |frame: &Frame| frame.module.as_ref().map_or(0, |it| Rc::as_ptr(it).addr());
        self.0.iter().map(|frame| (module(frame), frame.address)).collect()
    }

    pub fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        for frame in &self.0 {
            match &frame.module {
                Some(module) => places.extend(module.places(frame.address)),
                None => places.push(symbols::unknown(frame.address)),
            }
        }
        // Leaves out the libraries that start `main` and threads.
        let calls_a_host = |place: &Place| {
            // With only line tables, a function's name has no path.
            ["rdmasim::cluster::", "run_host_closure<"]
                .iter()
                .any(|it| place.function.starts_with(it))
        };
        places.truncate(places.iter().position(calls_a_host).unwrap_or(usize::MAX));
        let own = (places.iter().position(Place::is_main))
            .or_else(|| places.iter().rposition(|place| place.is_users));
        places.truncate(own.map_or(places.len(), |last| last + 1));
        places.dedup();
        places
    }

    /// Where the user's own code is in the innermost frame that has any, and how many functions of
    /// others are inlined there.
    pub fn innermost_own(&self) -> Option<(u64, usize)> {
        self.0.iter().find_map(|frame| {
            let places = frame.module.as_ref()?.places(frame.address);
            Some((frame.mapped, places.iter().position(|place| place.is_users)?))
        })
    }

    /// A line for each function.
    pub fn in_full(&self) -> Vec<String> {
        chain(self.places(), "  ").take(MOST_PLACES_IN_FULL).collect()
    }

    /// The innermost functions of the user's own code, to follow a sentence.
    pub fn in_brief(&self) -> String {
        let places = self.places().into_iter().filter(|place| place.is_users);
        chain(places, ", ").take(MOST_PLACES_IN_BRIEF).collect()
    }
}

/// "in a", "from b", "from c", each after `lead`.
fn chain(places: impl IntoIterator<Item = Place>, lead: &str) -> impl Iterator<Item = String> {
    let words = ["in"].into_iter().chain(std::iter::repeat("from"));
    words.zip(places).map(move |(word, place)| format!("{lead}{word} {}", place.text))
}

/// What a process may be about to die of.
pub struct Fault {
    pub signal: i32,
    pub what: String,
    pub address: Option<u64>,
    pub backtrace: Backtrace,
}

impl Fault {
    pub fn details(&self) -> Vec<String> {
        [self.what.clone()].into_iter().chain(self.backtrace.in_full()).collect()
    }
}

impl Machine<'_> {
    pub fn backtrace(
        &mut self,
        host: HostId,
        memory: GuestMemory,
        registers: &Registers,
    ) -> Backtrace {
        self.server(host).modules.unwind(memory, &mut Layout::default(), registers)
    }

    /// Of a thread that will never run again, since this stops it for good. `call` is the
    /// notification that it waits in, if any.
    pub fn last_backtrace(&mut self, id: ThreadId, call: Option<u64>) -> Backtrace {
        let host = self.threads[id].host;
        let memory = self.processes[self.threads[id].process].memory().ok();
        (self.halt(id, call).zip(memory))
            .map(|((_, registers), memory)| self.backtrace(host, memory, &registers))
            .unwrap_or_default()
    }

    /// Only a signal's handler is given all of a thread's registers. It waits in the call that
    /// this gives.
    pub fn halt(&mut self, id: ThreadId, call: Option<u64>) -> Option<(Notification, Registers)> {
        let &Thread { host, process, real_tid, .. } = &self.threads[id];
        let memory = self.processes[process].memory().ok().filter(|_| self.can_probe(id))?;
        sys::send_probe(memory.0, real_tid).ok()?;
        if let Some(call) = call {
            self.server(host).listener.answer(call, Some(ERESTARTNOINTR));
        }
        let heard = self.next_call_of(id)?;
        let (Request::Library(op::STEPPED), [saved_at, ..]) = Request::decode(&heard) else {
            return None;
        };
        Some((heard, memory.read(saved_at).ok()?))
    }

    /// A thread that it has just created may report first.
    pub fn next_call_of(&mut self, id: ThreadId) -> Option<Notification> {
        const PATIENCE: Duration = Duration::from_secs(10);
        let &Thread { host, process, real_tid, .. } = &self.threads[id];
        loop {
            let real = self.processes[process].real().ok()?;
            match self.servers[host.index()].listen(real, Some(PATIENCE)).ok()? {
                Heard::Call(call) if call.real_tid == real_tid => return Some(call),
                Heard::Call(born) => self.host(host).newborn = Some(born),
                Heard::Death | Heard::Silence => return None,
            }
        }
    }
}
