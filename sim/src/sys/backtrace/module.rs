//! A program or library that a guest has mapped.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use addr2line::gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindSection, UnwindTableRow,
};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache};
use rdmasim_replay::journal::Place;

use super::python::Interpreter;
use super::symbols::Symbols;
use crate::abi::LIBRARY_FD;
use crate::sys::mappings::{LIBRARY_NAME, Mapping};
use crate::sys::memory::GuestMemory;

const SYSTEM_DIRECTORIES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
/// Libraries that make verbs calls for a program, wherever they are installed.
const MIDDLEWARE: [&str; 11] = [
    "libucp",
    "libuct",
    "libucs",
    "libucm",
    "libucc",
    "libfabric",
    "libmpi",
    "libmpich",
    "libopen-pal",
    "librdmacm",
    "libstdc++",
];
/// And the folders of their plug-ins, and of Python's.
const PLUG_INS: [&str; 5] = ["ucx", "openmpi", "libfabric", "site-packages", "lib-dynload"];

#[derive(Default)]
struct Section {
    address: u64,
    bytes: Vec<u8>,
}

pub struct Module {
    file: File,
    name: String,
    is_users: bool,
    directory: PathBuf,
    /// Parts of the file, each with the address at which it was linked.
    segments: Vec<(Range<u64>, u64)>,
    /// As it was linked.
    interpreter: Option<Interpreter>,
    is_go: bool,
    unwind_index: Section,
    unwind_rules: Section,
    known_rules: RefCell<BTreeMap<u64, Option<Rc<UnwindTableRow<usize>>>>>,
    symbols: OnceCell<Symbols>,
}

impl Module {
    pub fn open(memory: GuestMemory, mapping: &Mapping, directory: &Path) -> Option<Self> {
        let path = Path::new(&mapping.path);
        let is_ours = mapping.is_guest_library();
        let (file, name) = if is_ours {
            let inherited = format!("/proc/{}/fd/{LIBRARY_FD}", memory.0.as_raw_pid());
            (File::open(inherited).ok()?, LIBRARY_NAME.into())
        } else if path.is_absolute() && path.is_file() {
            (File::open(path).ok()?, path.file_name()?.display().to_string())
        } else {
            return None;
        };
        let cache = ReadCache::new(&file);
        let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
        let [unwind_index, unwind_rules] = [".eh_frame_hdr", ".eh_frame"].map(|name| {
            let section = elf.section_by_name(name)?;
            Some(Section { address: section.address(), bytes: section.data().ok()?.to_vec() })
        });
        let segments = (elf.segments())
            .map(|segment| {
                let (start, size) = segment.file_range();
                (start..start.saturating_add(size), segment.address())
            })
            .collect();
        let is_plug_in = |folder: &Path| {
            PLUG_INS.iter().any(|it| folder.ends_with(it))
                && folder.iter().any(|it| it == "lib" || it == "lib64")
        };
        let is_installed = SYSTEM_DIRECTORIES.iter().any(|system| path.starts_with(system))
            || name.split_once(".so").is_some_and(|(stem, _)| {
                MIDDLEWARE.contains(&stem) || path.ancestors().any(is_plug_in)
            });
        let exported = |name: &str| {
            let mut defined = elf.dynamic_symbols().filter(ObjectSymbol::is_definition);
            defined.find(|symbol| symbol.name() == Ok(name)).map(|symbol| symbol.address())
        };
        let interpreter = exported("Py_Version")
            .and_then(|version| Some(Interpreter { runtime: exported("_PyRuntime")?, version }));
        let is_go = elf.section_by_name(".gopclntab").is_some();
        Some(Self {
            file,
            name,
            is_users: !is_ours && !is_installed,
            directory: directory.to_owned(),
            segments,
            interpreter,
            is_go,
            unwind_index: unwind_index.unwrap_or_default(),
            unwind_rules: unwind_rules.unwrap_or_default(),
            known_rules: RefCell::default(),
            symbols: OnceCell::new(),
        })
    }

    /// If it is CPython, which is mapped `shift` bytes past where it was linked.
    pub fn interpreter(&self, shift: u64) -> Option<Interpreter> {
        let Interpreter { runtime, version } = self.interpreter?;
        Some(Interpreter {
            runtime: runtime.wrapping_add(shift),
            version: version.wrapping_add(shift),
        })
    }

    /// Go's code has no unwind tables, and always keeps a frame pointer.
    pub fn keeps_frame_pointers(&self) -> bool {
        self.is_go
    }

    /// The linked address of the file's byte at `offset`.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.segments.iter().find(|(part, _)| part.contains(&offset))?;
        address.checked_add(offset - part.start)
    }

    /// How to find the caller of the function that is at `address`.
    pub fn unwind_rules(&self, address: u64) -> Option<Rc<UnwindTableRow<usize>>> {
        let mut known = self.known_rules.borrow_mut();
        known.entry(address).or_insert_with(|| self.find_rules(address).map(Rc::new)).clone()
    }

    fn find_rules(&self, address: u64) -> Option<UnwindTableRow<usize>> {
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(self.unwind_index.address)
            .set_eh_frame(self.unwind_rules.address);
        let index =
            EhFrameHdr::new(&self.unwind_index.bytes, LittleEndian).parse(&bases, 8).ok()?;
        let rules = EhFrame::new(&self.unwind_rules.bytes, LittleEndian);
        let mut context = UnwindContext::new();
        let (table, common) = (index.table()?, EhFrame::cie_from_offset);
        table.unwind_info_for_address(&rules, &bases, &mut context, address, common).ok().cloned()
    }

    /// Innermost first. There are several where functions were inlined.
    pub fn places(&self, address: u64) -> Vec<Place> {
        self.symbols
            .get_or_init(|| Symbols::load(&self.file, &self.name, self.is_users, &self.directory))
            .places(address)
    }
}
