//! The parts that events play in a run.

use rdmasim_model::{Note, QpState, Status, cm};

use super::What;

/// See [`What::is_landmark`].
pub fn is_landmark(note: &Note) -> bool {
    match note {
        Note::Completed { completion, .. } | Note::Polled { completion, .. } => {
            ![Status::Success, Status::Flushed].contains(&completion.status)
        }
        Note::Registered { .. } | Note::Deregistered(_) | Note::CqCreated { .. } => true,
        Note::QpCreated { .. }
        | Note::QpChanged { .. }
        | Note::QpDestroyed(_)
        | Note::Raised(_) => true,
        _ => false,
    }
}

impl What {
    pub fn is_wait(&self) -> bool {
        matches!(self, Self::Blocked { .. } | Self::Polling)
    }

    /// Whether it sets something up, or is out of the ordinary. A gap keeps these.
    pub fn is_landmark(&self) -> bool {
        match self {
            Self::Rdma(note) => is_landmark(note),
            Self::Touched { .. } | Self::Ignored { .. } => true,
            Self::Started | Self::CmEvent { .. } | Self::Ended { .. } | Self::Fault(_) => true,
            Self::Finding { .. } | Self::Stalled(_) | Self::Stuck(_) | Self::Failed(_) => true,
            _ => false,
        }
    }

    /// Whether a thread hears something by it.
    pub fn is_input(&self) -> bool {
        matches!(self, Self::Rdma(Note::Polled { .. } | Note::EventFetched(_)))
            || matches!(self, Self::SocketRead { .. } | Self::CmEvent { .. })
    }

    /// Whether a thread gets on with its work by it, rather than waits, complains or cleans up.
    pub fn is_progress(&self) -> bool {
        match self {
            Self::Rdma(Note::Polled { completion, .. }) => completion.status == Status::Success,
            Self::Rdma(Note::QpChanged { state, .. }) => {
                !matches!(state, QpState::Err | QpState::Reset)
            }
            Self::Rdma(note) => matches!(
                note,
                Note::Posted { .. }
                    | Note::Registered { .. }
                    | Note::QpCreated { .. }
                    | Note::CqCreated { .. }
            ),
            Self::SocketRead { length, .. } => *length > 0,
            Self::CmEvent { kind, status, .. } => {
                *status == 0
                    && !matches!(kind, cm::EventKind::Disconnected | cm::EventKind::TimewaitExit)
            }
            _ => false,
        }
    }
}
