//! The events of objects that DEVX made. They go to the channel that subscribed to them, or nowhere.

use rdmasim_model::{AsyncEvent, AsyncEventKind, ChannelId, ContextId, Element};

use super::Nics;
use super::denial::{Answer, invalid};
use super::handles::Object;
use crate::event::Call;
use crate::kernel::Kernel;

impl Nics {
    pub(super) fn subscribe(&mut self, call: &Call) -> Answer {
        let [channel, object, cookie, ..] = call.args;
        let channel = self.handles(call.host).channel(channel)?;
        match self.handles(call.host).object(object) {
            Some(Object::Cq(id)) => {
                self.model.set_cq_channel(id, Some(channel))?;
                self.cqs
                    .entry(id)
                    .and_modify(|cq| (cq.channel, cq.cookie) = (Some(channel), Some(cookie)));
            }
            Some(Object::Qp(id)) => {
                self.qps.entry(id).and_modify(|qp| qp.subscriber = Some((channel, cookie)));
            }
            _ => return Err(invalid("the object was destroyed, or never existed")),
        }
        Ok(0)
    }

    /// Unlike a completion channel, it may be destroyed before its CQs.
    pub(super) fn cancel_subscriptions(&mut self, channel: ChannelId) -> Answer<()> {
        for (&id, cq) in &mut self.cqs {
            if cq.channel == Some(channel) && cq.cookie.take().is_some() {
                cq.channel = None;
                self.model.set_cq_channel(id, None)?;
            }
        }
        Ok(())
    }

    /// Gives whether the event is kept from `ibv_get_async_event`.
    pub(super) fn divert(
        &mut self,
        kernel: &mut Kernel<'_>,
        context: ContextId,
        event: &AsyncEvent,
    ) -> bool {
        if !self.owner_of(event.element).is_some_and(|it| it.handle != 0 && it.address == 0) {
            return false;
        }
        self.model.drop_async_events(context, event.element);
        if let (Element::Qp(id), AsyncEventKind::LastWqeReached) = (event.element, event.kind)
            && let Some((channel, cookie)) = self.qps.get(&id).and_then(|qp| qp.subscriber)
            && let Some(channel) = self.channels.get_mut(&channel)
        {
            channel.cookies.push_back(cookie);
            kernel.signal_readable(channel.descriptor);
        }
        true
    }
}
