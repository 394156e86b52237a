//! `missing-keepalive`: a program learns of a crash by a connection that Linux would have left open.

use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::Event;

#[derive(Clone, Default)]
pub struct Keepalives;

impl Checker for Keepalives {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let Event::KeepaliveAssumed { peer } = *event {
            let deed = format!(
                "learnt of {}'s crash by an idle TCP connection, which on Linux would have stayed open",
                cx.host_name(peer)
            );
            cx.report(Check::MissingKeepalive, ("waited", cx.site), &deed);
        }
    }
}
