//! Requests that name their own peer: datagrams, and those of a DCI.

use super::{Operand, Request, Requester};
use crate::fabric::Route;
use crate::packet::{Datagram, DcConnection, Gateway};
use crate::qp::Step;
use crate::{Address, Cause, Destination, LinkLayer, Qpn};

/// UD-3: a qkey with this bit stands for the QP's own.
const OWN_QKEY: u32 = 1 << 31;

/// UD-7: RoCE has no service level, and a ConnectX reports the kind of packet in its place.
fn reported_service_level(link_layer: LinkLayer, route: &Route) -> u8 {
    const ROCE_V1: u8 = 0b1000;
    const UDP_IN_IPV6: u8 = 0b1001;
    const UDP_IN_IPV4: u8 = 0b1010;
    let path = route.attr;
    match link_layer {
        LinkLayer::InfiniBand => path.sl,
        _ if route.is_roce_v1 => ROCE_V1,
        _ if path.grh.is_some_and(|grh| grh.dgid.to_ipv4().is_some()) => UDP_IN_IPV4,
        _ => UDP_IN_IPV6,
    }
}

impl Requester {
    /// DC-3: connects a DCI to the peer of the request at the cursor. Gives false while it must
    /// wait for the answers of another.
    pub(super) fn connect(&mut self, step: &mut Step) -> Result<bool, Cause> {
        let request = &mut self.queue[self.cursor];
        let (Destination { qpn, key, .. }, route) = request.find_peer(step)?;
        let is_same_peer =
            step.qp.route.is_some_and(|old| old.to == route.to) && step.qp.attr.dest_qp_num == qpn;
        let connection = match self.connection.filter(|it| is_same_peer && it.key == key) {
            Some(connection) => connection,
            None if self.started > 0 => return Ok(false),
            None => DcConnection { key, first_request: request.sequence, first_psn: self.next_psn },
        };
        (step.qp.route, step.qp.attr.dest_qp_num) = (Some(route), qpn);
        (self.connection, request.header.gateway) = (Some(connection), Gateway::Dc(connection));
        Ok(true)
    }
}

impl Request {
    /// UD-6. It keeps the route from now on.
    fn find_peer(&mut self, step: &Step) -> Result<(Destination, Route), Cause> {
        let Operand::Addressed(operand) = &mut self.operand else {
            return Err(Cause::BadAddressHandle);
        };
        let (destination, copied) = &mut **operand;
        destination.qpn.0 &= Qpn::MULTICAST.0;
        let route = match (*copied, destination.address) {
            (Some(route), _) => route,
            (None, Address::Handle(ah)) => {
                let ah = step.world.ahs.find(ah).filter(|ah| ah.pd == step.qp.pd);
                ah.ok_or(Cause::BadAddressHandle)?.route
            }
            (None, Address::Vector(_)) => {
                return Err(Cause::Malformed("its address names an empty source GID".into()));
            }
        };
        Ok((*destination, *copied.insert(Route { from: step.qp.port(), ..route })))
    }

    /// UD-3, UD-4.
    pub(super) fn address_datagram(&mut self, step: &Step, length: u64) -> Result<u32, Cause> {
        let (destination, route) = self.find_peer(step)?;
        let qkey = destination.key as u32;
        let port = step.world.fabric.port(route.from);
        let active_mtu = port.active_mtu;
        if length > active_mtu.bytes().into() {
            let fails = step.world.profile.oversize_datagram_fails;
            return if fails { Err(Cause::DatagramTooLong { length, active_mtu }) } else { Ok(0) };
        }
        self.header.length = length as u32;
        self.header.datagram = Some(Datagram {
            qkey: if qkey & OWN_QKEY == 0 { qkey } else { step.qp.attr.qkey },
            has_grh: route.attr.grh.is_some(),
            slid: port.lid,
            sl: reported_service_level(port.link_layer, &route),
        });
        Ok(1)
    }
}
