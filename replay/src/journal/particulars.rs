//! What a reader who has to find a wrong value wants to know of a post or a poll.

use std::mem::discriminant;

use rdmasim_model::{Note, Side, Status, WcFlags, Work};

use super::{Event, Journal};

impl Journal {
    /// Clauses to follow the event's words, each after a semicolon.
    pub fn particulars(&self, event: &Event) -> String {
        let Some(request) = event.request().and_then(|id| self.request(id)) else {
            return String::new();
        };
        let mut clauses = Vec::new();
        match event.note() {
            Some(Note::Posted { work, .. }) => {
                clauses.extend(request.accepted.and_then(|id| self.target(work, self.get(id)?)));
            }
            Some(Note::Polled { completion, .. }) => {
                if (completion.side, completion.status) == (Side::Receive, Status::Success) {
                    clauses.push(format!("byte_len {}", completion.byte_len));
                    if completion.wc_flags.contains(WcFlags::WITH_IMM) {
                        clauses.push(format!(
                            "imm_data bytes {:02x?}",
                            completion.imm_data.to_ne_bytes()
                        ));
                    }
                }
                let poster = self.get(request.posted).filter(|it| it.lane != event.lane);
                let poster = poster.filter(|_| completion.side == Side::Send);
                clauses.extend(poster.map(|it| format!("posted by {}", self.lane_name(it.lane))));
            }
            _ => return String::new(),
        }
        clauses.extend(self.ordinal(event).map(|it| format!("number {it} from that call")));
        clauses.iter().flat_map(|clause| ["; ", clause]).collect()
    }

    /// Where in its region a request goes that the peer took in `accepted`.
    fn target(&self, work: &Work, accepted: &Event) -> Option<String> {
        work.opcode.filter(|it| it.is_write() || it.fetches())?;
        let (.., range) =
            self.regions(accepted.lane.host(), accepted).find(|it| it.1.rkey == work.rkey)?;
        Some(format!("byte {} of the peer's region", work.remote_addr.checked_sub(range.iova)?))
    }

    /// Its place among the thread's posts or polls from the same lines of the program, if it is not the first.
    fn ordinal(&self, event: &Event) -> Option<usize> {
        let kind = |it: &Event| (it.lane, it.note().map(discriminant));
        // One call may take several ways through the libraries.
        let own = |it: &Event| self.stack(it).iter().filter(|place| place.is_users);
        own(event).next().filter(|_| !self.has_gaps())?;
        let alike = self.events.iter().take_while(|it| it.id <= event.id).filter(|it| {
            kind(it) == kind(event) && (it.stack == event.stack || own(it).eq(own(event)))
        });
        Some(alike.count()).filter(|&count| count > 1)
    }
}
