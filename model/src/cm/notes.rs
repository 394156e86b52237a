//! Messages, as a journal knows them.

use super::Cm;
use super::receive::{Body, Message, Request};
use crate::{CmKind, CmMessage, QpType};

impl Cm {
    pub(super) fn noted(&self, message: &Message) -> Box<CmMessage> {
        let &Message { from, to, sender, receiver, .. } = message;
        let mut endpoints =
            [sender, receiver].into_iter().filter_map(|id| self.endpoints.get(&id?));
        let is_lookup = endpoints.any(|endpoint| endpoint.qp_type == QpType::Ud);
        let kind = match message.body.clone() {
            Body::Request(Request { space, source, target, path, params, .. }) => {
                CmKind::Request { space, source, target, path, params }
            }
            Body::Reply(params) => CmKind::Reply(params),
            Body::Ready => CmKind::Ready,
            Body::Reject { reason, private_data, .. } => CmKind::Reject { reason, private_data },
            Body::Patience => CmKind::Patience,
            Body::Disconnect => CmKind::Disconnect,
            Body::Disconnected => CmKind::Disconnected,
        };
        Box::new(CmMessage { from, to, sender, receiver, is_lookup, kind })
    }
}
