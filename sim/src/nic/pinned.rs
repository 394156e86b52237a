//! MR-5: a region keeps its pages when its process gives them up.

use std::collections::BTreeMap;
use std::ops::Range;

use rdmasim_model::{MrId, SpaceId};
use syscalls::Sysno;

use super::Nics;
use crate::event::{Event, Fate, Loss, OldPageAccess, Region, Site};
use crate::kernel::Kernel;
use crate::sys::{Mapping, PAGE};

/// Of what one call unmaps, the rest reads as zeros.
const MOST_BYTES_KEPT: u64 = 4 << 20;

const LOSSES_KEPT: usize = 16;

#[derive(Clone)]
struct Pinned {
    region: Region,
    registered: Site,
    /// Its own address space, once it has lost pages.
    space: Option<SpaceId>,
    losses: Vec<(Loss, Site)>,
}

#[derive(Clone, Default)]
pub struct PinnedRegions(BTreeMap<MrId, Pinned>);

impl PinnedRegions {
    /// The region has pinned the pages that are mapped now.
    pub fn add(&mut self, kernel: &mut Kernel<'_>, region: Region) {
        self.remove(kernel, region.id);
        if region.is_paged {
            return;
        }
        *kernel.pinned_kib(region.process) += kib_of(&region);
        self.0.insert(
            region.id,
            Pinned { region, registered: kernel.site(), space: None, losses: Vec::new() },
        );
    }

    pub fn remove(&mut self, kernel: &mut Kernel<'_>, mr: MrId) {
        let Some(Pinned { region, space, .. }) = self.0.remove(&mr) else { return };
        *kernel.pinned_kib(region.process) -= kib_of(&region);
        if let Some(space) = space {
            kernel.old_pages().remove_space(space);
        }
    }
}

fn pages_of(region: &Region, among: &Range<u64>) -> Range<u64> {
    let end = (region.address + region.length).min(among.end).next_multiple_of(PAGE);
    (region.address - region.address % PAGE).max(among.start)..end
}

fn kib_of(region: &Region) -> u64 {
    if region.length == 0 {
        0
    } else {
        (region.address % PAGE + region.length).next_multiple_of(PAGE) >> 10
    }
}

impl Nics {
    /// Lets the regions keep what the running process is about to lose. Gives whether any had a part.
    pub fn keep_pages(&mut self, kernel: &mut Kernel<'_>, loss: &Loss) -> bool {
        let site @ Site { process, .. } = kernel.site();
        let Ok(memory) = kernel.process(process).memory() else { return false };
        self.model.drop_pages(process.space(), loss.pages.clone());
        let (mut budget, mut has_kept) = (MOST_BYTES_KEPT, false);
        for pinned in self.pinned.0.values_mut().filter(|it| it.region.process == process) {
            let pages = pages_of(&pinned.region, &loss.pages);
            let mapping = (!pages.is_empty()).then(|| Mapping::around(memory, pages.start));
            let is_untouched = |it: &Mapping| loss.fate_of(it) == Fate::Untouched;
            let Some(mapping) = mapping.flatten().filter(|it| !is_untouched(it)) else { continue };
            let old_pages = kernel.old_pages();
            let space = *pinned.space.get_or_insert_with(|| old_pages.add_space(process));
            if self.model.move_region(&mut kernel.env(), pinned.region.id, space).is_err() {
                continue;
            }
            if loss.fate_of(&mapping) == Fate::Unmapped {
                kernel.old_pages().note_shared(space, mapping);
                continue;
            }
            let length = budget.min(pages.end - pages.start);
            budget -= length;
            let contents = memory.read_array(pages.start, length as usize).unwrap_or_default();
            kernel.old_pages().keep(space, pages.clone(), &contents);
            if pinned.losses.len() < LOSSES_KEPT {
                pinned.losses.push((Loss { pages, ..*loss }, site));
            }
            has_kept = true;
        }
        self.take_notices(kernel);
        has_kept
    }

    pub(super) fn announce_old_pages(&self, kernel: &mut Kernel<'_>) {
        if let Some(process) = kernel.old_pages().take_misread() {
            let wish = "a region to keep its bytes past the first 4 MiB that one call unmaps";
            kernel.ignore_wish(kernel.process(process).host, wish);
        }
        for (space, address) in kernel.old_pages().take_reached() {
            if let Some(&Pinned { region, registered, ref losses, .. }) =
                self.pinned.0.values().find(|it| it.space == Some(space))
                && let Some((loss, site)) =
                    losses.iter().find(|(loss, _)| loss.pages.contains(&address))
            {
                if loss.call == Sysno::mremap {
                    kernel
                        .ignore_wish(site.host, "a NIC to reach pages where mremap has moved them");
                }
                let access =
                    OldPageAccess { address, region, registered, lost: (loss.call, *site) };
                kernel.emit(Event::OldPageReached(Box::new(access)));
            }
        }
    }
}
