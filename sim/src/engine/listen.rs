//! Waiting for the running thread's next call, and answering those that do not end its turn.

use rustix::io::Errno;
use syscalls::Sysno;

use super::options::Question;
use super::run::Run;
use crate::abi::{SAME_TURN, op, stepped};
use crate::checks::Live;
use crate::cpu::Lookout;
use crate::event::{Call, Site, SiteKind};
use crate::kernel::{REMAPPING, REMAPPINGS_PER_TURN, failed};
use crate::nic::log_length;
use crate::sys::{ERESTARTNOINTR, Image, Notification, PROTECTING, Request, hand_over_area};
use crate::verdict::{Stop, Verdict};

impl Run<'_> {
    /// Nothing if its process died instead. One that stops between two instructions calls [`op::STEPPED`].
    pub fn await_call(&mut self, lookout: &mut Lookout) -> Result<Option<Notification>, Stop> {
        let host = self.kernel.thread(lookout.thread).host;
        let mut remappings = 0;
        while let Some(mut call) =
            self.cpu.listen(&mut self.kernel, lookout, self.options.abandon)?
        {
            let answer = match Request::decode(&call) {
                (Request::System(Sysno::munmap | Sysno::mprotect), [start, length, ..])
                    if self
                        .kernel
                        .process(self.kernel.turn().process)
                        .memory_notes
                        .splits_a_huge_page(start, length) =>
                {
                    Some(failed(Errno::INVAL))
                }
                (Request::System(number), args) if REMAPPING.contains(&number) => {
                    self.prepare_remapping(number, args, &mut call)?;
                    remappings += 1;
                    if remappings <= REMAPPINGS_PER_TURN {
                        None
                    } else if lookout.may_end_turn(&self.kernel) {
                        return Ok(Some(call));
                    } else {
                        Some(ERESTARTNOINTR)
                    }
                }
                (Request::System(number), [start, length, ..]) if PROTECTING.contains(&number) => {
                    let process = self.kernel.turn().process;
                    self.cpu.forget_code(process, &(start..start.saturating_add(length)));
                    None
                }
                (Request::Library(op::BORN), _)
                    if call.real_tid != self.kernel.thread(lookout.thread).real_tid =>
                {
                    self.kernel.keep_newborn(host, call);
                    continue;
                }
                (Request::Library(op::MARK), args) => {
                    if let Some(journal) = &mut self.observers.journal {
                        journal.note_mark(&self.kernel, args);
                    }
                    Some(0)
                }
                (Request::Library(op::TOUCHED), args)
                    if self.passes_touch(lookout, call.id, args) =>
                {
                    Some(SAME_TURN)
                }
                (Request::Library(op::RANG), [saved_at, offset, ..]) => {
                    Some(self.note_doorbell(saved_at, offset)?)
                }
                (Request::Library(op::STEPPED), [_, stepped::TO_END_TURN, ..]) => {
                    return Ok(Some(call));
                }
                (Request::Library(op::STEPPED), [_, stepped::BY_UNTIMELY_PROBE, ..]) => {
                    lookout.signal_is_out = false;
                    Some(stepped::RUN_ON)
                }
                (
                    Request::Library(op::STEPPED),
                    [_, stepped::BY_ROUNDS..=stepped::BY_ATOMICS, ..],
                ) if !lookout.may_end_turn(&self.kernel) => Some(ERESTARTNOINTR),
                (Request::Library(op::FIND_PATCHES), args) => {
                    Some(hand_over_area(self.kernel.listener(host), call.id, lookout.memory, args))
                }
                (Request::Library(op::STEPPED), _) => match self.answer_stop(lookout, &call)? {
                    None if self.kernel.arena(host).traps().count == 0 => return Ok(Some(call)),
                    answer => answer.or(Some(stepped::LIFT_TRAPS)),
                },
                _ if lookout.may_end_turn(&self.kernel) => return Ok(Some(call)),
                _ => Some(ERESTARTNOINTR),
            };
            self.kernel.listener(host).answer(call.id, answer);
        }
        Ok(None)
    }

    /// Shows a trapped access to the checks, and gives whether the turn goes on.
    fn passes_touch(&mut self, lookout: &Lookout, notification: u64, args: [u64; 6]) -> bool {
        let (turn, request) = (self.kernel.turn(), Request::Library(op::TOUCHED));
        let call = Call::new(turn, lookout.memory, notification, request, args, self.kernel.now());
        let logged = log_length(self.kernel.arena(turn.host).bytes());
        let (checks, world) =
            (&mut self.observers.checks, Live { kernel: &self.kernel, nics: &self.nics });
        if checks.touch(&call, logged as u32, &world) {
            return false;
        }
        let traps = checks.buffers().plan(&call).map(|plan| plan.traps);
        self.cpu.replace_traps(&mut self.kernel, &call, traps.unwrap_or_default());
        if let Some(journal) = &mut self.observers.journal {
            journal.note_touch(&self.kernel, &call, logged);
        }
        true
    }

    /// Lets the NICs keep the pages that the call is about to take away.
    fn prepare_remapping(
        &mut self,
        number: Sysno,
        args: [u64; 6],
        call: &mut Notification,
    ) -> Result<(), Stop> {
        let turn @ Site { host, process, .. } = self.kernel.turn();
        if let (Sysno::mmap | Sysno::mremap, Ok(memory)) =
            (number, self.kernel.process(process).memory())
        {
            let (request, started) = (Request::System(number), self.kernel.now());
            self.prepare_mapping(Call::new(turn, memory, call.id, request, args, started))?;
        }
        let logged = log_length(self.kernel.arena(host).bytes());
        self.kernel.enter_site(SiteKind::Remapping, logged);
        for loss in self.kernel.lost_pages(process, number, args) {
            self.cpu.forget_code(process, &loss.pages);
            if let Some(journal) = &mut self.observers.journal {
                journal.note_unmapping(&mut self.kernel, &loss.pages, call);
            }
            let has_kept = self.nics.keep_pages(&mut self.kernel, &loss);
            self.hand_on_events();
            if has_kept {
                self.stop_if_sought(self.kernel.site(), call.id)?;
            }
        }
        Ok(())
    }

    /// The running thread waits in `notification`, the call at `site`.
    pub fn stop_if_sought(&mut self, site: Site, notification: u64) -> Result<(), Stop> {
        let Some(Question::Locate(wanted)) = self.options.question else { return Ok(()) };
        if site == wanted
            || wanted.kind != SiteKind::Ring
                && site.kind == SiteKind::EndOfTurn
                && site.turn == wanted.turn
        {
            self.place =
                Some(self.kernel.last_backtrace(site.thread, Some(notification)).in_brief());
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        Ok(())
    }

    /// The turn that followed `call` has ended in `next`.
    pub fn copy_if_sought(&mut self, call: &Call, next: &Notification) -> Result<(), Stop> {
        if let Some(Question::CopyAfter(wanted)) = self.options.question
            && call.thread == wanted.thread
            && self.kernel.turn().turn > wanted.turn
            && Request::decode(next).0 != Request::Library(op::PREEMPTED)
        {
            self.image = Some(Image::of(call.memory));
            return Err(Stop::Verdict(Verdict::Abandoned));
        }
        Ok(())
    }
}
