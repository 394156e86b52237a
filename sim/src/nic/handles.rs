//! The numbers by which a host's guests name the model's objects.

use rdmasim_model::{AhId, ChannelId, ContextId, CqId, Lkey, MwId, NicId, PdId, QpId, SrqId};

use super::denial::{Answer, invalid};
use super::domains::Xrcd;
use crate::event::{Queue, Region};

#[derive(Clone, Copy)]
pub enum Object {
    Context(ContextId),
    Pd(PdId),
    Mr(Region),
    Mw(MwId),
    IndirectKey(Lkey),
    Ah(AhId),
    Channel(ChannelId),
    Cq(CqId),
    Qp(QpId),
    Srq(SrqId),
    Xrcd(Xrcd),
    /// So many bytes of this NIC.
    DeviceMemory((NicId, u64)),
    /// A CQ, QP or SRQ whose destroy call waits for acknowledgements.
    Destroyed,
}

impl Object {
    pub fn queue(self) -> Option<Queue> {
        match self {
            Self::Cq(cq) => Some(Queue::Cq(cq)),
            Self::Qp(qp) => Some(Queue::Qp(qp)),
            Self::Srq(srq) => Some(Queue::Srq(srq)),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub context: ContextId,
    pub object: Object,
    /// Events fetched less events acknowledged (CQ-8, AE-2). Like the real counts, they wrap.
    pub unacked_completions: i32,
    pub unacked_async: i32,
}

/// Handles count from 1 and are never reused, so a stale one names nothing.
#[derive(Clone, Default)]
pub struct Handles {
    entries: Vec<Option<Entry>>,
    live: usize,
    most_live: usize,
}

macro_rules! lookups {
    ($($method:ident $variant:ident $type:ident $noun:literal,)+) => {$(
        pub fn $method(&self, handle: impl Into<u64>) -> Answer<$type> {
            match self.object(handle) {
                Some(Object::$variant(found)) => Ok(found),
                _ => Err(invalid(concat!("the ", $noun, " was destroyed, or never existed"))),
            }
        }
    )+};
}

fn position(handle: impl Into<u64>) -> usize {
    (handle.into() as usize).wrapping_sub(1)
}

impl Handles {
    /// The handle that the next object gets.
    pub fn next(&self) -> u32 {
        self.entries.len() as u32 + 1
    }

    /// The most objects that there have been at once.
    pub fn most_live(&self) -> usize {
        self.most_live
    }

    pub fn add(&mut self, context: ContextId, object: Object) -> u64 {
        self.live += 1;
        self.most_live = self.most_live.max(self.live);
        self.entries.push(Some(Entry {
            context,
            object,
            unacked_completions: 0,
            unacked_async: 0,
        }));
        self.entries.len() as u64
    }

    /// Adds an object to the context that `parent` belongs to.
    pub fn add_beside(&mut self, parent: u64, object: Object) -> Answer {
        let context = self.entry(parent).ok_or_else(|| invalid("its parent is gone"))?.context;
        Ok(self.add(context, object))
    }

    pub fn remove(&mut self, handle: u64) {
        let removed = self.entries.get_mut(position(handle)).and_then(Option::take);
        self.live -= usize::from(removed.is_some());
    }

    pub fn entry(&mut self, handle: impl Into<u64>) -> Option<&mut Entry> {
        self.entries.get_mut(position(handle))?.as_mut()
    }

    pub fn object(&self, handle: impl Into<u64>) -> Option<Object> {
        Some(self.entries.get(position(handle))?.as_ref()?.object)
    }

    pub fn context_of(&self, handle: u64) -> Answer<ContextId> {
        let entry = self.entries.get(position(handle)).and_then(Option::as_ref);
        Ok(entry
            .ok_or_else(|| invalid("the device context was destroyed, or never existed"))?
            .context)
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.entries.iter().flatten().map(|entry| entry.object)
    }

    /// Removes the entries that `is_doomed` picks, and gives them.
    pub fn extract(&mut self, is_doomed: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let slots = self.entries.iter_mut();
        let doomed =
            Vec::from_iter(slots.filter_map(|slot| slot.take_if(|entry| is_doomed(entry))));
        self.live -= doomed.len();
        doomed
    }

    lookups! {
        context Context ContextId "device context",
        pd Pd PdId "protection domain",
        mr Mr Region "memory region",
        mw Mw MwId "memory window",
        indirect_key IndirectKey Lkey "indirect key",
        ah Ah AhId "address handle",
        channel Channel ChannelId "completion channel",
        cq Cq CqId "completion queue",
        qp Qp QpId "queue pair",
        srq Srq SrqId "shared receive queue",
        xrcd Xrcd Xrcd "XRC domain",
    }
}
