//! The attributes that take an id's QP to its next state (CM-3, CM-9, CM-10).

use super::endpoint::{Endpoint, Phase};
use super::{Cm, Id};
use crate::{Access, Errno, Outcome, QpAttr, QpAttrMask as Mask, QpState};

impl Cm {
    /// `rdma_init_qp_attr`
    pub fn qp_attributes(&self, id: Id, state: u32) -> Outcome<(QpAttr, Mask)> {
        let endpoint = self.endpoint(id)?;
        let Endpoint { phase, terms, route, .. } = endpoint;
        let port = route.port.ok_or_else(|| Errno::Invalid.because("the id has no device yet"))?;
        let mut attr = QpAttr { qp_state: state, port_num: port.number, ..QpAttr::default() };
        let init = Mask::STATE | Mask::PKEY_INDEX | Mask::PORT;
        if endpoint.is_datagram() {
            return Ok((QpAttr { qkey: terms.qkey, ..attr }, init | Mask::QKEY));
        }
        let Some(path) = route.path.filter(|_| phase.has_connection()) else {
            return Ok((attr, init | Mask::ACCESS_FLAGS));
        };
        let knows_peer = matches!(
            phase,
            Phase::RequestReceived | Phase::ReplySent | Phase::ReplyReceived | Phase::Established
        );
        let state = QpState::from_raw(state);
        endpoint
            .expect(knows_peer || (*phase, state) == (Phase::RequestSent, Some(QpState::Init)))?;
        let (mask, for_rc) = match state {
            Some(QpState::Init) => {
                attr.qp_access_flags = Access::REMOTE_WRITE;
                if terms.responder_resources > 0 {
                    attr.qp_access_flags |= Access::REMOTE_READ | Access::REMOTE_ATOMIC;
                }
                (init | Mask::ACCESS_FLAGS, Mask::empty())
            }
            Some(QpState::Rtr) => {
                attr.ah_attr = self.address_vector(&path);
                attr.path_mtu = path.mtu as u32;
                attr.dest_qp_num = terms.qpn;
                attr.rq_psn = id.receive_psn();
                attr.max_dest_rd_atomic = terms.responder_resources;
                (
                    Mask::STATE | Mask::AV | Mask::PATH_MTU | Mask::DEST_QPN | Mask::RQ_PSN,
                    Mask::MAX_DEST_RD_ATOMIC | Mask::MIN_RNR_TIMER,
                )
            }
            Some(QpState::Rts) => {
                attr.sq_psn = endpoint.send_psn;
                attr.timeout = endpoint.ack_timeout.unwrap_or(path.packet_lifetime + 1);
                attr.retry_cnt = terms.retry_count;
                attr.rnr_retry = terms.rnr_retry_count;
                attr.max_rd_atomic = terms.initiator_depth;
                (
                    Mask::STATE | Mask::SQ_PSN,
                    Mask::TIMEOUT | Mask::RETRY_CNT | Mask::RNR_RETRY | Mask::MAX_QP_RD_ATOMIC,
                )
            }
            _ => return Err(Errno::Invalid.because("the state is not INIT, RTR or RTS")),
        };
        Ok((attr, if endpoint.qp_type.is_reliable() { mask | for_rc } else { mask }))
    }
}
