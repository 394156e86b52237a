//! `ah-lifetime`: an address handle is destroyed before the completion of a request that uses it
//! (UD-6). At teardown that harms nobody (OK-3), so it counts once the program polls that completion.

use rdmasim_model::WorkQueue;
use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use super::marks::Marks;
use crate::event::Event;

#[derive(Clone, Default)]
pub struct AddressHandles(Marks);

impl Checker for AddressHandles {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        self.0.report_if_polled(event, cx);
        let &Event::AhDestroyed { host, handle } = event else { return };
        let user = cx.requests().sends().find(|&(qp, request)| {
            (request.site.host, u64::from(request.ah)) == (host, handle)
                && (request.is_signaled || cx.world.is_unfinished(qp, request))
        });
        if let Some((qp, request)) = user {
            let deed = format!("destroyed the address handle of {request} before its completion");
            let finding = cx.finding(Check::AhLifetime, ("destroyed", cx.site), &deed);
            self.0.add(WorkQueue::Send(qp), request, finding.and("posted", Some(request.site)));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::event::WorkRequest;
    use rdmasim_model::Status;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn it_counts_once_the_request_is_polled_and_not_flushed() {
        let destroyed = |handle| {
            Rig::<AddressHandles>::new()
                .post(SENDS, WorkRequest { ah: 7, ..send(1) })
                .see(Event::AhDestroyed { host: HOST, handle })
        };
        assert_eq!(
            destroyed(7).poll(SENDS, 1, Status::Success).pass(),
            Found::Reported(Check::AhLifetime)
        );
        assert_eq!(destroyed(7).poll(SENDS, 1, Status::Flushed).pass(), Found::Nothing);
        assert_eq!(destroyed(8).poll(SENDS, 1, Status::Success).pass(), Found::Nothing);
        assert_eq!(destroyed(7).fail(), Found::Nothing);
    }
}
