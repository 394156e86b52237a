//! `stale-registration` and `freed-in-use`: a NIC reaches memory that the program gave up (MR-5).
//!
//! Unmapping registered memory is legal as long as nothing uses it again (OK-9).

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use rdmasim_model::{HostId, MrId, SpaceId};
use rdmasim_replay::Check;

use super::super::Rdma;
use super::super::handles::Region;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::mappings::Mapping;
use crate::supervisor::os::old_pages::PAGE;
use crate::supervisor::os::processes::ProcessId;
use crate::supervisor::os::remapping::Loss;
use crate::supervisor::verdict::questions::Site;

/// Of what one call unmaps, the rest reads as zeros.
const MOST_BYTES_KEPT: u64 = 4 << 20;
const LOSSES_KEPT: usize = 16;

struct Pinned {
    region: Region,
    registered: Site,
    /// Its own address space, once it has lost pages.
    space: Option<SpaceId>,
    losses: Vec<(Loss, Site)>,
}

#[derive(Default)]
pub struct Regions(BTreeMap<MrId, Pinned>);

impl Regions {
    pub fn remove(&mut self, machine: &mut Machine<'_>, mr: MrId) {
        if let Some(space) = self.0.remove(&mr).and_then(|pinned| pinned.space) {
            machine.processes.old_pages.remove_space(space);
        }
    }
}

fn pages_of(region: &Region, among: &Range<u64>) -> Range<u64> {
    let end = (region.address + region.length).min(among.end).next_multiple_of(PAGE);
    (region.address - region.address % PAGE).max(among.start)..end
}

impl Rdma {
    /// The region has pinned the pages that are mapped now.
    pub(super) fn note_region(&mut self, machine: &mut Machine<'_>, host: HostId, handle: u64) {
        let Ok(region) = self.handles(host).mr(handle) else { return };
        self.checks.regions.remove(machine, region.id);
        let pinned =
            Pinned { region, registered: self.checks.site, space: None, losses: Vec::new() };
        self.checks.regions.0.insert(region.id, pinned);
    }

    /// Lets the regions keep what the process is about to lose. Gives whether any had a part.
    pub fn keep_pages(
        &mut self,
        machine: &mut Machine<'_>,
        process: ProcessId,
        loss: &Loss,
        site: Site,
    ) -> bool {
        let Ok(memory) = machine.processes[process].memory() else { return false };
        let (mut budget, mut has_kept) = (MOST_BYTES_KEPT, false);
        for pinned in self.checks.regions.0.values_mut().filter(|it| it.region.process == process) {
            let pages = pages_of(&pinned.region, &loss.pages);
            if pages.is_empty() || loss.spares(memory, pages.start) {
                continue;
            }
            let old_pages = &mut machine.processes.old_pages;
            let space = *pinned.space.get_or_insert_with(|| old_pages.add_space(process));
            if self.model.move_region(&mut machine.env(), pinned.region.id, space).is_err() {
                continue;
            }
            let length = budget.min(pages.end - pages.start);
            budget -= length;
            let contents = memory.read_array(pages.start, length as usize).unwrap_or_default();
            machine.processes.old_pages.keep(space, pages.clone(), &contents);
            if pinned.losses.len() < LOSSES_KEPT {
                pinned.losses.push((Loss { pages, ..*loss }, site));
            }
            has_kept = true;
        }
        self.take_notices(machine);
        has_kept
    }

    /// Looks into what NICs have done with old pages.
    pub(in super::super) fn check_old_pages(&mut self, machine: &mut Machine<'_>) {
        for (space, address) in mem::take(&mut machine.processes.old_pages.reached) {
            if machine.is_checking(Check::StaleRegistration) {
                self.check_old_page(machine, space, address);
            }
        }
    }

    fn check_old_page(
        &mut self,
        machine: &mut Machine<'_>,
        space: SpaceId,
        address: u64,
    ) -> Option<()> {
        let pinned = self.checks.regions.0.values().find(|pinned| pinned.space == Some(space))?;
        let (loss, site) = pinned.losses.iter().find(|(loss, _)| loss.pages.contains(&address))?;
        let Region { lkey, length, .. } = pinned.region;
        let users = self.checks.ledger.held().filter(|(_, posted)| {
            posted.buffer_in(&(address..address + 1)).is_some_and(|sge| sge.lkey == lkey)
        });
        let user = users.max_by_key(|(_, posted)| posted.site).map(|(queue, it)| (queue, *it));
        let blame = |check, sequel: &str| {
            let call = loss.call;
            let deed = format!("gave up pages of a region of {length} bytes by {call}, {sequel}");
            let finding = machine.blame(check, ("given up", *site), &deed);
            let finding = finding.and("posted", user.map(|(_, posted)| posted.site));
            finding.and("registered", Some(pinned.registered))
        };
        match user {
            Some((queue, posted)) if posted.site < *site => {
                let finding = blame(Check::FreedInUse, &format!("while {posted} was using them"));
                self.checks.ledger.mark(queue, posted.sequence, finding.clone());
                machine.suspect(0, finding);
            }
            Some((_, posted)) => {
                let sequel = format!("and {posted} that was posted later used the old pages");
                machine.accuse(blame(Check::StaleRegistration, &sequel));
            }
            None => {
                let sequel = "and a peer's request then reached the old pages";
                let finding = blame(Check::StaleRegistration, sequel);
                // With nothing mapped there, the program cannot be waiting for those bytes.
                let memory = machine.processes[pinned.region.process].memory().ok()?;
                match Mapping::around(memory, address) {
                    Some(_) => machine.accuse(finding),
                    None => machine.suspect(0, finding),
                }
            }
        }
        None
    }
}
