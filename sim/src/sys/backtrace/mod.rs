//! Where in its program a thread is. Only reports use this, and none of it enters the trace.

mod module;
mod python;
mod symbols;
mod unwind;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::Path;
use std::rc::Rc;

use module::Module;
use python::ScriptFrame;
use rdmasim_replay::journal::Place;
use rustc_hash::FxBuildHasher;

use super::mappings::Mapping;
use super::memory::GuestMemory;
use super::registers::Registers;

const STACK_POINTER: usize = 4;
const MOST_PLACES_IN_FULL: usize = 20;
const MOST_PLACES_IN_BRIEF: usize = 3;

/// The files that a host has mapped. Each is read once, however many runs fail.
pub struct Modules {
    /// Source files below it are named by their path from it.
    directory: Rc<Path>,
    by_file: RefCell<BTreeMap<String, Option<Rc<Module>>>>,
}

/// What a process had mapped when that was last looked up.
#[derive(Default)]
pub struct Layout(Vec<Mapping>);

impl Layout {
    fn of(memory: GuestMemory) -> Self {
        Self(Mapping::all(memory).into_iter().flatten().filter(|it| it.executable).collect())
    }
}

impl Modules {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.into(), by_file: RefCell::default() }
    }

    pub fn unwind(
        &self,
        memory: GuestMemory,
        layout: &mut Layout,
        registers: &Registers,
    ) -> Backtrace {
        let mut frames = unwind::frames(self, memory, &layout.0, registers);
        if frames.iter().any(|frame| frame.module.is_none()) {
            *layout = Layout::of(memory);
            frames = unwind::frames(self, memory, &layout.0, registers);
        }
        // A script's frames take the place of its interpreter's.
        let script = frames.iter().enumerate().find_map(|(depth, frame)| {
            let interpreter =
                frame.module.as_ref()?.interpreter(frame.mapped.wrapping_sub(frame.address))?;
            Some((depth, interpreter.frames(memory, registers.general(STACK_POINTER))?))
        });
        let (depth, mut script) = script.unwrap_or((frames.len(), Vec::new()));
        frames.truncate(depth);
        for frame in &mut script {
            frame.file = self.directory.join(&frame.file);
        }
        Backtrace { frames, script, directory: Some(self.directory.clone()) }
    }

    /// The one frame of the instruction at `address`.
    pub fn locate(&self, memory: GuestMemory, layout: &mut Layout, address: u64) -> Backtrace {
        if !layout.0.iter().any(|mapping| mapping.range.contains(&address)) {
            *layout = Layout::of(memory);
        }
        Backtrace { frames: vec![self.frame(memory, &layout.0, address)], ..Backtrace::default() }
    }

    fn frame(&self, memory: GuestMemory, mappings: &[Mapping], address: u64) -> Frame {
        let mapping = mappings.iter().find(|mapping| mapping.range.contains(&address));
        let origin = mapping.and_then(|it| super::Moves::read(memory, it)?.origin(address));
        let address = origin.map_or(address, |(origin, _)| origin);
        let mapping = mappings.iter().find(|mapping| mapping.range.contains(&address));
        let within = mapping.and_then(|mapping| {
            let module = (self.by_file.borrow_mut().entry(mapping.file_id.clone()))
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
pub struct Backtrace {
    frames: Vec<Frame>,
    /// The callers of `frames`, if they are Python's.
    script: Vec<ScriptFrame>,
    directory: Option<Rc<Path>>,
}

impl Backtrace {
    /// Tells backtraces apart without looking up a name.
    pub fn key(&self) -> Vec<(usize, u64)> {
        let module = |frame: &Frame| frame.module.as_ref().map_or(0, |it| Rc::as_ptr(it).addr());
        let script = self.script.iter().map(|frame| (usize::MAX, FxBuildHasher.hash_one(frame)));
        self.frames.iter().map(|frame| (module(frame), frame.address)).chain(script).collect()
    }

    /// Whether it is that of a signal's handler, which has interrupted the thread at `other`.
    pub fn interrupts(&self, other: &Self) -> bool {
        let (own, other) = (self.key(), other.key());
        // The innermost frame may be in a system call, whose address is that of its return.
        own.len() > other.len()
            && other.len() > 1
            && own.ends_with(&other[1..])
            && own[own.len() - other.len()].1.abs_diff(other[0].1) <= 2
    }

    pub fn places(&self) -> Vec<Place> {
        let mut places = Vec::new();
        for frame in &self.frames {
            match &frame.module {
                Some(module) => places.extend(module.places(frame.address)),
                None => places.push(symbols::unknown(frame.address)),
            }
        }
        if let Some(directory) = &self.directory {
            places.extend(self.script.iter().map(|frame| symbols::of_script(frame, directory)));
        }
        // Leaves out the libraries that start `main` and threads.
        let calls_a_host = |place: &Place| {
            // With only line tables, a function's name has no path.
            ["rdmasim::cluster::", "run_host_closure<"]
                .iter()
                .any(|it| place.function.starts_with(it))
        };
        places.truncate(places.iter().position(calls_a_host).unwrap_or(usize::MAX));
        let own = (places.iter().position(Place::is_main).filter(|_| self.script.is_empty()))
            .or_else(|| places.iter().rposition(|place| place.is_users));
        places.truncate(own.map_or(places.len(), |last| last + 1));
        places.dedup();
        places
    }

    /// Where the user's own code is in the innermost frame that has any, and how many functions of
    /// others are inlined there.
    pub fn innermost_own(&self) -> Option<(u64, usize)> {
        self.frames.iter().find_map(|frame| {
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
