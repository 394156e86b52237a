//! Which bytes of a file are functions. Anything else among its code may be data, and is left alone.

use std::fs::File;
use std::ops::Range;

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::elf::{PF_X, PT_LOAD, R_X86_64_IRELATIVE, STT_GNU_IFUNC};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{
    Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, RelocationFlags,
    SymbolKind,
};

use crate::gaps;

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<&'a File>>;

/// Distances are 32 bits, and the area needs room beside the file.
const LARGEST_ADDRESS: u64 = 1 << 30;

/// A file's code, by the addresses at which it was linked.
pub struct Image {
    pub start: u64,
    pub bytes: Vec<u8>,
    /// In order, and none overlaps another.
    pub functions: Vec<Range<u64>>,
    /// If the file is libc, its functions that pick one of several versions of another.
    pub resolvers: Vec<u64>,
}

impl Image {
    pub fn read(file: &File) -> Option<Self> {
        let cache = ReadCache::new(file);
        let elf = Elf::parse(&cache).ok().filter(|it| it.architecture() == Architecture::X86_64)?;
        let (start, bytes) = code_of(&elf)?;
        let code = start..start + bytes.len() as u64;
        let relocations = || elf.dynamic_relocations().into_iter().flatten();
        let mut resolvers = Vec::new();
        for (address, relocation) in relocations() {
            // The dynamic linker would write to instructions that have moved.
            if code.contains(&address) {
                return None;
            }
            if relocation.flags() == (RelocationFlags::Elf { r_type: R_X86_64_IRELATIVE }) {
                resolvers.push(relocation.addend() as u64);
            }
        }
        let chosen = elf.dynamic_symbols().filter(|it| it.elf_symbol().st_type() == STT_GNU_IFUNC);
        resolvers.extend(chosen.map(|symbol| symbol.address()));

        if !elf
            .dynamic_symbols()
            .any(|it| it.is_definition() && it.name() == Ok("gnu_get_libc_version"))
        {
            resolvers.clear();
        }

        let mut functions = Vec::new();
        for found in [by_unwind_tables(&elf), by_go_table(&elf), Some(by_symbols(&elf))] {
            add_new(&mut functions, found.unwrap_or_default(), &code);
        }
        let mut image = Self { start, bytes, functions, resolvers };
        if let Some(text) = elf.section_by_name(".text") {
            let end = text.address().saturating_add(text.size());
            let found = gaps::with_code(&image, text.address().max(code.start)..end.min(code.end));
            add_new(&mut image.functions, found, &code);
        }
        Some(image)
    }

    pub fn code(&self, range: &Range<u64>) -> &[u8] {
        &self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize]
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// The index of the function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let index = self.functions.partition_point(|function| function.end <= address);
        self.functions.get(index)?.contains(&address).then_some(index)
    }
}

/// All executable segments, with zeros between them.
fn code_of(elf: &Elf<'_>) -> Option<(u64, Vec<u8>)> {
    let endian = elf.endian();
    let mut segments = (elf.elf_program_headers().iter())
        .filter(|it| it.p_type(endian) == PT_LOAD && it.p_flags(endian) & PF_X == PF_X)
        .peekable();
    let start = segments.peek()?.p_vaddr(endian);
    let mut bytes = Vec::new();
    for segment in segments {
        let address = segment.p_vaddr(endian);
        address.checked_add(segment.p_filesz(endian)).filter(|&end| end <= LARGEST_ADDRESS)?;
        bytes.resize(address.checked_sub(start)? as usize, 0);
        bytes.extend(segment.data(endian, elf.data()).ok()?);
    }
    Some((start, bytes))
}

/// Adds those of `found` that overlap no known function.
fn add_new(known: &mut Vec<Range<u64>>, mut found: Vec<Range<u64>>, code: &Range<u64>) {
    found.sort_by_key(|function| (function.start, function.end));
    let mut taken_until = code.start;
    found.retain(|function| {
        let next = known.partition_point(|other| other.end <= function.start);
        let room = known.get(next).map_or(code.end, |other| other.start);
        let is_new = !function.is_empty() && taken_until <= function.start && function.end <= room;
        taken_until = if is_new { function.end } else { taken_until };
        is_new
    });
    known.extend(found);
    known.sort_by_key(|function| function.start);
}

fn by_unwind_tables(elf: &Elf<'_>) -> Option<Vec<Range<u64>>> {
    let section = elf.section_by_name(".eh_frame")?;
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let table = EhFrame::new(section.data().ok()?, LittleEndian);
    let (mut entries, mut functions) = (table.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(function) = entry.parse(EhFrame::cie_from_offset)
            && !function.is_signal_trampoline()
        {
            functions.push(function.initial_address()..function.end_address());
        }
    }
    Some(functions)
}

fn by_symbols(elf: &Elf<'_>) -> Vec<Range<u64>> {
    let functions = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    functions.map(|it| it.address()..it.address().saturating_add(it.size())).collect()
}

/// Go's functions have no unwind tables, and are often stripped of symbols. Its runtime has a table
/// of its own, in this form since Go 1.18.
fn by_go_table(elf: &Elf<'_>) -> Option<Vec<Range<u64>>> {
    const COUNT: usize = 8;
    const TEXT_START: usize = 24;
    const ENTRIES: usize = 64;
    elf.section_by_name(".go.buildinfo")?;
    let is_header = |bytes: &[u8]| matches!(bytes, [0xf0 | 0xf1, 0xff, 0xff, 0xff, 0, 0, 1, 8]);
    let names = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
    let (address, table) = names.into_iter().find_map(|name| {
        let section = elf.section_by_name(name)?;
        let start = 8 * section.data().ok()?.chunks(8).position(is_header)?;
        Some((section.address() + start as u64, &section.data().ok()?[start..]))
    })?;
    let word = |offset: usize| Some(u64::from_le_bytes(*table.get(offset..)?.first_chunk()?));
    let relocated = || {
        let mut relocations = elf.dynamic_relocations()?;
        let (_, found) = relocations.find(|(at, _)| *at == address + TEXT_START as u64)?;
        Some(found.addend() as u64)
    };
    let text = word(TEXT_START).filter(|&start| start != 0).or_else(relocated)?;
    let entries = table.get(word(ENTRIES)? as usize..)?.as_chunks::<8>().0;
    let starts = entries.get(..=word(COUNT)? as usize)?.iter();
    let starts = Vec::from_iter(starts.map(|it| text + u64::from(u64::from_le_bytes(*it) as u32)));
    Some(starts.windows(2).map(|pair| pair[0]..pair[1]).collect())
}
