//! `freed-in-use` under AddressSanitizer: a NIC reads or writes memory that the program has freed.

use rdmasim_replay::Check;

use super::Checker;
use super::context::Context;
use crate::event::{Dma, Event};

#[derive(Clone, Default)]
pub struct Sanitizer;

impl Checker for Sanitizer {
    fn observe(&mut self, event: &Event, cx: &mut Context<'_, '_>) {
        if let &Event::Dma(Dma { host, is_write, freed_at: Some(address), .. }) = event {
            let (name, verb) = (cx.host_name(host), if is_write { "wrote" } else { "read" });
            let text = format!(
                "{name}'s NIC {verb} the memory at {address:#x}, which AddressSanitizer knows to \
                 be freed"
            );
            cx.report_access(Check::FreedInUse, host, text, Vec::new());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::event::Span;
    use rdmasim_model::SpaceId;

    use super::*;
    use crate::checks::rig::*;

    #[test]
    fn only_an_access_to_freed_bytes_counts() {
        let dma = |freed_at| {
            Rig::<Sanitizer>::new().see(Event::Dma(Dma {
                host: HOST,
                span: Span::new(SpaceId(0), BUFFER, 8),
                is_write: true,
                freed_at,
            }))
        };
        assert_eq!(dma(None).pass(), Found::Nothing);
        assert_eq!(dma(Some(BUFFER)).pass(), Found::Reported(Check::FreedInUse));
    }
}
