//! Queues that a program reads and writes itself, in a ConnectX's format. The caller decodes them.

use crate::cq::Arming;
use crate::verbs::require;
use crate::{
    ChannelId, ContextId, CqId, Element, Env, Errno, Model, Note, Outcome, QpId, RecvWr, SendWr,
};
use crate::{WorkQueue, limits};

impl Model {
    /// DV-1: a doorbell is ignored until its QP has reached RTS.
    pub fn hears_doorbell(&self, qp: QpId) -> bool {
        self.qps.find(qp).is_some_and(|qp| qp.context.takes_sends(&self.world.profile))
    }

    /// DV-1, DV-2. `defect` says what is wrong with the entry, if anything is.
    pub fn push_send(
        &mut self,
        env: &mut Env,
        qp: QpId,
        wr: &SendWr,
        defect: Option<String>,
    ) -> Outcome {
        self.qps.get_mut(qp)?.push_send(&mut self.world, env, wr, defect);
        Ok(())
    }

    /// DV-1.
    pub fn push_receive(&mut self, env: &mut Env, queue: WorkQueue, wr: &RecvWr) -> Outcome {
        match queue {
            WorkQueue::Shared(srq) => {
                self.world.srqs.get_mut(srq)?.queue.push(wr, &mut self.world.notes)
            }
            WorkQueue::Send(qp) | WorkQueue::Receive(qp) => {
                self.qps.get_mut(qp)?.push_receive(&mut self.world, env, wr);
            }
        }
        Ok(())
    }

    /// DV-3: the CQ is a ring of this many entries. One that ignores overruns just wraps around.
    pub fn set_cq_ring(&mut self, cq: CqId, entries: u32) -> Outcome {
        let cq = self.world.cqs.get_mut(cq)?;
        cq.depth = if cq.ignore_overrun { limits::MAX_CQE } else { entries };
        Ok(())
    }

    /// DV-3: so many polled completions still take room, as the consumer index is behind them.
    pub fn set_unreleased(&mut self, cq: CqId, entries: u32) -> Outcome {
        let cq = self.world.cqs.get_mut(cq)?;
        cq.unreleased = if cq.ignore_overrun { 0 } else { entries };
        Ok(())
    }

    /// DV-4. `is_behind`: the ring holds a qualifying completion past the index in the doorbell.
    pub fn arm_cq_ring(&mut self, id: CqId, solicited_only: bool, is_behind: bool) -> Outcome {
        let cq = self.world.cqs.get_mut(id)?;
        self.world.notes.add(|| Note::Armed { cq: id, solicited_only });
        if cq.unfetched_events == 0 {
            cq.arming = cq.arming.max(if solicited_only { Arming::Solicited } else { Arming::Any });
            if is_behind {
                self.world.raise_cq_event(id);
            }
        }
        Ok(())
    }

    /// DEVX gives a CQ its channel after it was made, and may take it away first.
    pub fn set_cq_channel(&mut self, id: CqId, channel: Option<ChannelId>) -> Outcome {
        let cq = self.world.cqs.get_mut(id)?;
        if let Some(channel) = channel {
            let new = self.world.channels.get_mut(channel)?;
            require!(cq.channel.is_none(), Errno::Busy, "the completion queue has a channel");
            require!(cq.context == new.context, Errno::Invalid, "the channel is another context's");
            new.users += 1;
        }
        if let Some(old) = std::mem::replace(&mut cq.channel, channel) {
            let old = self.world.channels.get_mut(old)?;
            old.events.retain(|&other| other != id);
            (old.users, cq.unfetched_events) = (old.users - 1, 0);
        }
        Ok(())
    }

    /// The events of an object that DEVX made do not go to `ibv_get_async_event`.
    pub fn drop_async_events(&mut self, context: ContextId, element: Element) {
        if let Some(context) = self.world.contexts.find_mut(context) {
            context.events.retain(|event| event.element != element);
        }
    }
}
