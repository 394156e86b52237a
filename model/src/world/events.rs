//! Device contexts and their asynchronous events.

use std::collections::VecDeque;
use std::sync::Arc;

use super::World;
use crate::timers::Event;
use crate::{AsyncEvent, AsyncEventKind, Cause, ContextId, Deadline, Element, NicId, Note, Notice};

#[derive(Clone)]
pub(crate) struct Context {
    pub nic: NicId,
    pub events: VecDeque<AsyncEvent>,
    /// Events that chance makes late, and those behind them.
    pub held: Option<Vec<AsyncEvent>>,
}

impl World {
    /// AE-1.
    pub fn raise(
        &mut self,
        context: ContextId,
        kind: AsyncEventKind,
        element: Element,
        cause: Option<Arc<Cause>>,
    ) {
        let Some(owner) = self.contexts.find_mut(context) else { return };
        let event = AsyncEvent { kind, element, cause };
        if let Some(held) = &mut owner.held {
            return held.push(event);
        }
        self.notes.add(|| Note::Raised(event.clone()));
        owner.events.push_back(event.clone());
        self.notices.push_back(Notice::AsyncEvent { context, event });
    }

    /// The context's events are late from now on, and keep their order.
    pub fn hold_events(&mut self, context: ContextId, until: Deadline) {
        if let Some(owner) = self.contexts.find_mut(context) {
            owner.held.get_or_insert_default();
            self.timers.schedule_by(until, Event::LateAsyncEvents(context));
        }
    }

    pub fn release_events(&mut self, context: ContextId) {
        let held = self.contexts.find_mut(context).and_then(|owner| owner.held.take());
        for AsyncEvent { kind, element, cause } in held.into_iter().flatten() {
            self.raise(context, kind, element, cause);
        }
    }

    pub fn drop_events_of(&mut self, context: ContextId, element: Element) {
        if let Some(owner) = self.contexts.find_mut(context) {
            owner.events.retain(|event| event.element != element);
            owner.held.iter_mut().for_each(|held| held.retain(|event| event.element != element));
        }
    }
}
