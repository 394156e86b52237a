//! What the model tells the outside without being asked.

use std::sync::Arc;

use super::{ChannelId, ContextId, CqId, NicId, PortId, QpId, SrqId};
use crate::{Cause, Hazard, Overtaking, Tear};

c_enum! {
    /// `ibv_event_type`
    AsyncEventKind {
        CqError = 0 "CQ_ERR",
        QpFatal = 1 "QP_FATAL",
        QpRequestError = 2 "QP_REQ_ERR",
        QpAccessError = 3 "QP_ACCESS_ERR",
        CommunicationEstablished = 4 "COMM_EST",
        SqDrained = 5 "SQ_DRAINED",
        DeviceFatal = 8 "DEVICE_FATAL",
        PortActive = 9 "PORT_ACTIVE",
        PortError = 10 "PORT_ERR",
        SrqLimitReached = 15 "SRQ_LIMIT_REACHED",
        LastWqeReached = 16 "QP_LAST_WQE_REACHED",
        GidChange = 18 "GID_CHANGE",
    }
}

impl AsyncEventKind {
    /// Whether something has gone wrong, or has changed under the program.
    pub fn is_trouble(self) -> bool {
        use AsyncEventKind::{
            CommunicationEstablished, LastWqeReached, SqDrained, SrqLimitReached,
        };
        !matches!(self, CommunicationEstablished | SqDrained | SrqLimitReached | LastWqeReached)
    }
}

/// What an asynchronous event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Cq(CqId),
    Qp(QpId),
    Srq(SrqId),
    Port(PortId),
    Device(NicId),
}

/// `ibv_async_event`
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AsyncEvent {
    pub kind: AsyncEventKind,
    pub element: Element,
    /// Present for the events that report an error.
    pub cause: Option<Arc<Cause>>,
}

/// A queue that takes posts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkQueue {
    Send(QpId),
    Receive(QpId),
    Shared(SrqId),
}

/// Something changed. Its object may have been destroyed by the time the notice is taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// More completions are visible, behind those that were.
    Completions(CqId),
    /// Visible completions were taken away without a poll (FL-7, CQ-11).
    CompletionsRemoved(CqId),
    /// One more event waits for [`crate::Model::get_cq_event`].
    CqEvent {
        channel: ChannelId,
        cq: CqId,
    },
    /// One more event waits for [`crate::Model::get_async_event`]. This is a copy of it.
    AsyncEvent {
        context: ContextId,
        event: AsyncEvent,
    },
    /// The queue's limits changed, other than by a post to it.
    PostLimits(WorkQueue),
    Hazard(Box<Hazard>),
    /// A missing fence has spoiled some bytes.
    Overtaking(Box<Overtaking>),
    Tear(Box<Tear>),
}
