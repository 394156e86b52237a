//! A host's pool of huge pages. Once it is used up, more come from the rest of memory, as Linux's overcommit has it.

use std::collections::BTreeSet;

use rdmasim_model::HostId;

use super::tree::{Content, Node, Tree};
use super::view::View;
use crate::abi::{HUGE_FILE_MARK, HUGE_PAGE_BYTES, MEMORY_BYTES};
use crate::kernel::Kernel;
use crate::sys::Mapping;

pub(super) const POOL: u64 = 1024;
pub const MOST_HUGE_PAGES: u64 = MEMORY_BYTES / HUGE_PAGE_BYTES;

/// For the real path of a file in memory.
pub fn is_marked_huge(path: &str) -> bool {
    path.starts_with("/memfd:") && path.contains(&*HUGE_FILE_MARK.to_string_lossy())
}

/// Those that the host's processes have mapped.
fn in_use(kernel: &Kernel<'_>, view: &View, host: HostId) -> u64 {
    let is_huge = |mapping: &Mapping| match mapping.inode().and_then(|it| view.with_inode(host, it))
    {
        Some(id) => view.is_of_huge_pages(id),
        None => is_marked_huge(&mapping.path),
    };
    let (mut anonymous, mut of_files) = (BTreeSet::new(), BTreeSet::new());
    for process in kernel.host(host).processes.iter().map(|&id| kernel.process(id)) {
        let Ok(memory) = process.memory() else { continue };
        anonymous.extend(&process.memory_notes.huge_pages);
        for mapping in Mapping::all(memory).into_iter().flatten().filter(is_huge) {
            let addresses = mapping.range.clone().step_by(HUGE_PAGE_BYTES as usize);
            of_files.extend(
                addresses.map(|it| (mapping.inode(), mapping.offset_of(it) / HUGE_PAGE_BYTES)),
            );
        }
    }
    (anonymous.len() + of_files.len()) as u64
}

pub struct Pool {
    pub total: u64,
    pub free: u64,
    pub surplus: u64,
}

impl Pool {
    pub(super) fn of(kernel: &Kernel<'_>, view: &View, host: HostId) -> Self {
        let used = in_use(kernel, view, host);
        Self {
            total: POOL.max(used),
            free: POOL.saturating_sub(used),
            surplus: used.saturating_sub(POOL),
        }
    }
}

pub(super) fn describe(tree: &mut Tree, parent: &str) {
    let directory = format!("{parent}/hugepages/hugepages-{}kB", HUGE_PAGE_BYTES >> 10);
    let mut add = |name: &str, text| {
        tree.add(format!("{directory}/{name}"), Node::File(Content::OfPool(text)))
    };
    add("nr_hugepages", |pool| format!("{}\n", pool.total));
    add("free_hugepages", |pool| format!("{}\n", pool.free));
    add("surplus_hugepages", |pool| format!("{}\n", pool.surplus));
    tree.values(
        &directory,
        &[("resv_hugepages", &0), ("nr_overcommit_hugepages", &(MOST_HUGE_PAGES - POOL))],
    );
}
