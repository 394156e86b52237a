//! Device contexts, protection domains and address handles.

use crate::verbs::require;
use crate::world::{Ah, Context, Pd};
use crate::{AhAttr, AhId, AsyncEvent, ContextId, Env, Errno, Model, NicId, Outcome, PdId};

impl Model {
    pub fn open_device(&mut self, nic: NicId) -> Outcome<ContextId> {
        require!(self.topology().nic(nic).is_some(), Errno::Invalid, "the device does not exist");
        let events = Default::default();
        self.world.contexts.insert(Context { nic, events, held: None })
    }

    /// Destroys all that the context owns, as the exit of its process does.
    pub fn close_device(&mut self, env: &mut Env, context: ContextId) -> Outcome {
        self.world.contexts.get(context)?;
        let pds = self.world.pds.handles_where(|pd| pd.context == context);
        let world = &self.world;
        let owned = |pd| world.pds.find(pd).is_some_and(|pd| pd.context == context);
        let windows = world.keys.windows.handles_where(|window| owned(window.pd));
        let regions = world.keys.regions.handles_where(|region| owned(region.pd));
        let indirect = world.keys.indirect.values().filter(|key| owned(key.pd));
        let indirect = Vec::from_iter(indirect.map(|it| it.key));
        let ahs = world.ahs.handles_where(|ah| owned(ah.pd));

        for qp in self.qps.handles_where(|qp| qp.context.owner == context) {
            self.leave_all_groups(qp)?;
            self.destroy_qp(env, qp)?;
        }
        windows.into_iter().try_for_each(|mw| self.dealloc_mw(env, mw))?;
        indirect.into_iter().try_for_each(|key| self.destroy_indirect_key(env, key))?;
        regions.into_iter().try_for_each(|mr| self.dereg_mr(env, mr))?;
        ahs.into_iter().try_for_each(|ah| self.destroy_ah(ah))?;
        for srq in self.world.srqs.handles_where(|srq| srq.context == context) {
            self.destroy_srq(srq)?;
        }
        for cq in self.world.cqs.handles_where(|cq| cq.context == context) {
            self.destroy_cq(cq)?;
        }
        for channel in self.world.channels.handles_where(|channel| channel.context == context) {
            self.destroy_channel(channel)?;
        }
        pds.into_iter().try_for_each(|pd| self.dealloc_pd(pd))?;
        self.world.contexts.remove(context).map(drop)
    }

    /// Counting acknowledgements (AE-2) is left to the caller.
    pub fn get_async_event(&mut self, context: ContextId) -> Outcome<Option<AsyncEvent>> {
        Ok(self.world.contexts.get_mut(context)?.events.pop_front())
    }

    /// How many events wait. Destroying an object drops its unfetched events.
    pub fn pending_async_events(&self, context: ContextId) -> Outcome<usize> {
        Ok(self.world.contexts.get(context)?.events.len())
    }

    pub fn alloc_pd(&mut self, context: ContextId) -> Outcome<PdId> {
        let nic = self.world.contexts.get(context)?.nic;
        self.world.pds.insert(Pd { context, nic, children: 0 })
    }

    /// QP-17.
    pub fn dealloc_pd(&mut self, pd: PdId) -> Outcome {
        let children = self.world.pds.get(pd)?.children;
        require!(children == 0, Errno::Busy, "the protection domain still has {children} objects");
        self.world.pds.remove(pd).map(drop)
    }

    pub fn create_ah(&mut self, pd: PdId, attr: AhAttr) -> Outcome<AhId> {
        let owner = self.world.pds.get_mut(pd)?;
        let route = self.world.fabric.resolve(owner.nic, attr)?;
        let ah = self.world.ahs.insert(Ah { pd, route })?;
        owner.children += 1;
        Ok(ah)
    }

    pub fn destroy_ah(&mut self, ah: AhId) -> Outcome {
        let pd = self.world.ahs.remove(ah)?.pd;
        self.leave_pd(pd)
    }

    pub(super) fn leave_pd(&mut self, pd: PdId) -> Outcome {
        self.world.pds.get_mut(pd)?.children -= 1;
        Ok(())
    }
}
