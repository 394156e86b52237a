//! Completion queues and channels.

use std::collections::VecDeque;

use crate::cq::{Arming, Channel, Cq};
use crate::qp::grant_ring;
use crate::verbs::require;
use crate::{ChannelId, Completion, ContextId, CqId, Element, Errno, Model, Notice, Outcome};
use crate::{Note, RequestId, WorkQueue, limits};

impl Model {
    pub fn create_channel(&mut self, context: ContextId) -> Outcome<ChannelId> {
        self.world.contexts.get(context)?;
        self.world.channels.insert(Channel { context, events: VecDeque::new(), users: 0 })
    }

    /// QP-17.
    pub fn destroy_channel(&mut self, channel: ChannelId) -> Outcome {
        let users = self.world.channels.get(channel)?.users;
        require!(users == 0, Errno::Busy, "a completion queue still uses the channel");
        self.world.channels.remove(channel).map(drop)
    }

    /// Fetches the oldest event. Counting acknowledgements (CQ-8) is left to the caller.
    pub fn get_cq_event(&mut self, channel: ChannelId) -> Outcome<Option<CqId>> {
        let Some(id) = self.world.channels.get_mut(channel)?.events.pop_front() else {
            return Ok(None);
        };
        self.world.cqs.get_mut(id)?.unfetched_events -= 1;
        self.world.notes.add(|| Note::EventFetched(id));
        Ok(Some(id))
    }

    /// How many events wait. Destroying a CQ drops its unfetched events.
    pub fn pending_cq_events(&self, channel: ChannelId) -> Outcome<usize> {
        Ok(self.world.channels.get(channel)?.events.len())
    }

    /// Gives the CQ and the depth granted.
    pub fn create_cq(
        &mut self,
        context: ContextId,
        depth: u32,
        channel: Option<ChannelId>,
        ignore_overrun: bool,
    ) -> Outcome<(CqId, u32)> {
        self.world.contexts.get(context)?;
        let depth = self.grant_cq(depth)?;
        let listener = channel.map(|id| self.world.channels.get_mut(id)).transpose()?;
        let foreign = listener.as_ref().is_some_and(|channel| channel.context != context);
        require!(!foreign, Errno::Invalid, "the completion channel is another context's");
        let id = self.world.cqs.insert(Cq {
            context,
            channel,
            depth,
            ignore_overrun,
            entries: VecDeque::new(),
            unreleased: 0,
            arming: Arming::Unarmed,
            overrun: false,
            unfetched_events: 0,
            users: 0,
        })?;
        listener.into_iter().for_each(|channel| channel.users += 1);
        self.world.notes.add(|| Note::CqCreated { cq: id, depth });
        Ok((id, depth))
    }

    /// Gives the depth granted.
    pub fn resize_cq(&mut self, cq: CqId, depth: u32) -> Outcome<u32> {
        let depth = self.grant_cq(depth)?;
        let cq = self.world.cqs.get_mut(cq)?;
        let held = cq.entries.len();
        require!(
            held <= depth as usize,
            Errno::Invalid,
            "the completion queue holds {held} completions"
        );
        cq.depth = depth;
        Ok(depth)
    }

    /// QP-17.
    pub fn destroy_cq(&mut self, id: CqId) -> Outcome {
        require!(
            self.world.cqs.get(id)?.users == 0,
            Errno::Busy,
            "a QP still uses the completion queue"
        );
        self.set_cq_channel(id, None)?;
        let cq = self.world.cqs.remove(id)?;
        self.world.drop_events_of(cq.context, Element::Cq(id));
        cq.entries.iter().for_each(|entry| self.world.release_shared(entry.slot));
        Ok(())
    }

    /// CQ-4 to CQ-7.
    pub fn req_notify_cq(&mut self, id: CqId, solicited_only: bool) -> Outcome {
        let (cq, profile) = (self.world.cqs.get_mut(id)?, &self.world.profile);
        self.world.notes.add(|| Note::Armed { cq: id, solicited_only });
        if profile.merges_cq_events && cq.unfetched_events > 0 {
            return Ok(());
        }
        cq.arming = cq.arming.max(if solicited_only { Arming::Solicited } else { Arming::Any });
        if profile.arming_sees_old_completions { self.announce_completions(id, 0) } else { Ok(()) }
    }

    /// Takes all but the first `known` completions to have arrived after the CQ was armed.
    pub fn announce_completions(&mut self, id: CqId, known: usize) -> Outcome {
        let cq = self.world.cqs.get(id)?;
        if cq.entries.iter().skip(known).any(|entry| cq.arming.fires_for(entry)) {
            self.world.raise_cq_event(id);
        }
        Ok(())
    }

    /// The visible completions, oldest first, after the first `skip`.
    pub fn peek_cq(
        &self,
        cq: CqId,
        skip: usize,
    ) -> Outcome<impl ExactSizeIterator<Item = &Completion>> {
        let entries = &self.world.cqs.get(cq)?.entries;
        Ok(entries.range(skip.min(entries.len())..).map(|entry| &entry.completion))
    }

    /// Moves up to `max` completions to the end of `into`, which retires their requests. Gives
    /// how many.
    pub fn poll_cq(&mut self, cq: CqId, max: usize, into: &mut Vec<Completion>) -> Outcome<usize> {
        self.take_completions(cq, max, false, into)
    }

    /// As [`Self::poll_cq`]. If `is_assumed`, the program only had the chance to read them (DV-3).
    pub fn take_completions(
        &mut self,
        cq: CqId,
        max: usize,
        is_assumed: bool,
        into: &mut Vec<Completion>,
    ) -> Outcome<usize> {
        let count = self.world.cqs.get(cq)?.entries.len().min(max);
        for _ in 0..count {
            if let Some(entry) = self.world.cqs.get_mut(cq)?.entries.pop_front() {
                self.world.notes.add(|| Note::Polled {
                    request: entry.slot,
                    cq,
                    completion: entry.completion.clone(),
                    is_assumed,
                });
                self.retire(entry.slot);
                into.push(entry.completion);
            }
        }
        Ok(count)
    }

    /// CAP-4, CAP-5. FL-7: the queue may be gone.
    fn retire(&mut self, slot: RequestId) {
        let (WorkQueue::Send(id) | WorkQueue::Receive(id)) = slot.queue else {
            return self.world.release_shared(slot);
        };
        if let Some(qp) = self.qps.find_mut(id) {
            match slot.queue {
                WorkQueue::Send(_) => qp.requester.retire(slot.sequence),
                _ => qp.responder.receives.retire(slot.sequence),
            }
            self.world.notify(Notice::PostLimits(slot.queue));
        }
    }

    fn grant_cq(&self, depth: u32) -> Outcome<u32> {
        let most = limits::MAX_CQE;
        require!(
            (1..=most).contains(&depth),
            Errno::Invalid,
            "cqe is {depth}, outside 1 to {most}"
        );
        Ok(grant_ring(&self.world.profile, depth))
    }
}
