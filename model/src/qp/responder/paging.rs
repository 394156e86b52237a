//! Page faults at a responder (ODP-3).

use super::Responder;
use super::execute::{Rejection, locate};
use crate::memory::Pages;
use crate::packet::{Header, Packet};
use crate::qp::Step;
use crate::{Access, KeyFault, KeyProblem, RequestFault};

impl Responder {
    /// Gets all the pages of a message at its first packet, as the driver does.
    pub(super) fn check_pages(
        &mut self,
        step: &mut Step,
        header: &Header,
        packet: &Packet,
    ) -> Result<(), Rejection> {
        if packet.offset != 0 || !step.world.keys.pages_on_demand() {
            return Ok(());
        }
        let pages = if header.opcode.is_send() {
            self.take_receive(step);
            let Some(receive) = &self.receive else { return Ok(()) };
            let (keys, length) = (&mut step.world.keys, header.received_length());
            let pages = keys.fault_in_list(step.env, receive.pd, &receive.sges, length);
            pages.map_err(RequestFault::ReceiveKey)?
        } else {
            let &Header { rkey, remote_addr: addr, length, .. } = header;
            // A bad key is reported when the request is executed.
            let Ok(reach) = locate(step, header, 0, length, Access::empty()) else {
                return Ok(());
            };
            let fault = KeyFault::new(true, rkey.0, addr, length, KeyProblem::NotMapped);
            step.world.keys.fault_in(step.env, &reach).or(Err(RequestFault::Key(fault)))?
        };
        if pages == Pages::Faulted { Err(Rejection::PageFault) } else { Ok(()) }
    }
}
