//! `long-rnr-wait`: a QP spends seconds waiting for its peer to post receives (RC-10, RC-11).

use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::Event;

#[derive(Clone, Default)]
pub struct RnrWaits;

impl Checker for RnrWaits {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let &Event::RnrWaited { request: id, total, timer } = event
            && let Some(request) = cx.requests().find(id.queue, id.sequence)
        {
            let deed = format!(
                "posted {request} to {}, which has waited {total:.1?} for receives; the peer's \
                 min_rnr_timer is {timer:?}",
                cx.requests().name(id.queue)
            );
            cx.report(Check::LongRnrWait, ("posted", request.site), &deed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rdmasim_model::RequestId;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn the_waiting_request_is_reported() {
        let (request, total) = (RequestId { queue: SENDS, sequence: 1 }, Duration::from_secs(1));
        let rig = Rig::<RnrWaits>::new().post(SENDS, send(1));
        let found = rig.see(Event::RnrWaited { request, total, timer: total }).pass();
        assert_eq!(found, Found::Reported(Check::LongRnrWait));
    }
}
