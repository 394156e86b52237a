//! Events and lanes in plain words. Guests' text comes through as it is.

use rdmasim_model::{AsyncEvent, Burst, CmKind, Completion, Content, Element, Mtu, Note, Opcode};
use rdmasim_model::{QpAttr, QpId, QpState, RequestId, Status, WorkQueue};

use super::{Event, Journal, Lane, Segment, SegmentKind, What};

/// Small ones are indexes, and large ones pointers or packed fields.
pub fn wr_id_text(wr_id: u64) -> String {
    if wr_id <= 0xffff { wr_id.to_string() } else { format!("{wr_id:#x}") }
}

fn bytes(count: impl Into<u64>) -> String {
    match count.into() {
        1 => "1 byte".to_owned(),
        count => format!("{count} bytes"),
    }
}

fn outcome(completion: &Completion) -> String {
    match completion.status {
        Status::Success => String::new(),
        status => format!(" with status {} ({status})", status as u32),
    }
}

fn settings(state: QpState, attr: &QpAttr) -> String {
    let QpAttr { dest_qp_num, timeout, retry_cnt, rnr_retry, .. } = attr;
    match (state, Mtu::from_raw(attr.path_mtu)) {
        (QpState::Rtr, Some(mtu)) => format!(" with path MTU {mtu} and peer QP {dest_qp_num}"),
        (QpState::Rts, Some(_)) => {
            format!(" with timeout {timeout}, retry_cnt {retry_cnt} and rnr_retry {rnr_retry}")
        }
        _ => String::new(),
    }
}

pub(crate) fn cm_name(kind: &CmKind) -> &'static str {
    match kind {
        CmKind::Request { .. } => "REQ",
        CmKind::Reply(_) => "REP",
        CmKind::Ready => "RTU",
        CmKind::Reject { .. } => "REJ",
        CmKind::Mra => "MRA",
        CmKind::Disconnect => "DREQ",
        CmKind::Disconnected => "DREP",
    }
}

impl Journal {
    /// As in "client", "client thread 2" or "client mlx5_0".
    pub fn lane_name(&self, lane: Lane) -> String {
        let host = &self.topology.hosts[lane.host().index()];
        match lane {
            Lane::Thread(_, 0) => host.name.clone(),
            Lane::Thread(_, number) => format!("{} thread {number}", host.name),
            Lane::Host(_) => format!("{} kernel", host.name),
            Lane::Nic(nic) => format!("{} {}", host.name, host.nics[usize::from(nic.index)].name),
            Lane::Link(_, to) => format!("link {} to {}", host.name, self.host_name(to)),
        }
    }

    /// As in "WRITE" or "RECV".
    pub fn kind_of(&self, request: RequestId) -> String {
        match self.request(request).map(|it| it.work.opcode) {
            Some(Some(opcode)) => opcode.to_string(),
            Some(None) => "RECV".to_owned(),
            None => "request".to_owned(),
        }
    }

    /// As in "the WRITE (wr_id 7)".
    pub fn request_name(&self, request: RequestId) -> String {
        let wr_id =
            self.request(request).map(|it| format!(" (wr_id {})", wr_id_text(it.work.wr_id)));
        format!("the {}{}", self.kind_of(request), wr_id.unwrap_or_default())
    }

    pub fn qp_name(&self, qp: QpId) -> String {
        self.qp(qp).map_or("a QP".to_owned(), |qp| format!("QP {}", qp.qpn))
    }

    /// What the event's lane does, as in "posts a WRITE of 64 bytes (wr_id 7) on QP 0x111".
    pub fn describe(&self, event: &Event) -> String {
        match &event.what {
            What::Rdma(note) => self.describe_note(note),
            What::Started => "starts".to_owned(),
            What::Called(call) | What::CmCalled(call) => format!("calls {call}"),
            What::Refused { call, error, reason } => format!("gets {error} from {call}: {reason}"),
            What::Ignored { call, reason } => format!("calls {call} to no effect: {reason}"),
            What::CmEvent { kind, status: 0, .. } => format!("gets the rdma_cm event {kind}"),
            What::CmEvent { kind, status, .. } => {
                format!("gets the rdma_cm event {kind} with status {status}")
            }
            What::SegmentSent(segment) => {
                format!("sends {} to {}", segment_name(segment), self.host_name(segment.to))
            }
            What::SegmentArrived(segment) => {
                format!("gets {} from {}", segment_name(segment), self.host_name(segment.from))
            }
            What::SocketRead { length, .. } => format!("reads {} from a socket", bytes(*length)),
            What::Blocked { what, .. } => format!("waits {what}"),
            What::Polling => "polls in vain, watches the clock or waits again".to_owned(),
            What::Unmapped(range) => {
                let size = bytes(range.end - range.start);
                format!("gives up the pages of {size} at {:#x}", range.start)
            }
            What::Freed(range) => format!("frees the block at {:#x}", range.start),
            What::Woken => "wakes up".to_owned(),
            What::Wakes(0) => "wakes the main thread".to_owned(),
            What::Wakes(thread) => format!("wakes thread {thread}"),
            What::Touched { addr, is_store: true } => format!("stores to {addr:#x}"),
            What::Touched { addr, is_store: false } => format!("reads {addr:#x}"),
            What::Output { text, .. } => format!("prints {:?}", text.trim_end()),
            What::Chose(draw) => format!("by chance, {}", draw.choice.describe(draw.value)),
            What::Finding { check, text, .. } => format!("[{check}] {text}"),
            What::GaveUp(how) => format!("is excused: {how}"),
            What::Stuck(stuck) => stuck.to_string(),
            What::Ended { how: text, .. }
            | What::Fault(text)
            | What::Stalled(text)
            | What::Failed(text) => text.clone(),
        }
    }

    fn describe_note(&self, note: &Note) -> String {
        let name = |request: &RequestId| self.request_name(*request);
        match note {
            Note::Registered { keys, range, .. } => {
                format!(
                    "registers {} at {:#x} as rkey {}",
                    bytes(range.length),
                    range.addr,
                    keys.rkey
                )
            }
            Note::Deregistered(lkey) => format!("deregisters the region with lkey {lkey}"),
            Note::CqCreated { depth, .. } => format!("creates a CQ of depth {depth}"),
            Note::QpCreated { qpn, init, .. } => format!(
                "creates {} QP {qpn} for {} sends and {} receives",
                init.qp_type, init.caps.max_send_wr, init.caps.max_recv_wr
            ),
            Note::QpChanged { qp, state, cause: Some(cause), .. }
                if !cause.is_the_programs_wish() =>
            {
                format!("moves {} to {state}: {cause}", self.qp_name(*qp))
            }
            Note::QpChanged { qp, state, attr, .. } => {
                format!("moves {} to {state}{}", self.qp_name(*qp), settings(*state, attr))
            }
            Note::QpDestroyed(qp) => format!("destroys {}", self.qp_name(*qp)),
            Note::Posted { request, work } => {
                let queue = match request.queue {
                    WorkQueue::Send(qp) | WorkQueue::Receive(qp) => self.qp_name(qp),
                    WorkQueue::Shared(_) => "an SRQ".to_owned(),
                };
                let article = if work.opcode.is_some_and(Opcode::is_atomic) { "an" } else { "a" };
                let (kind, wr_id) = (self.kind_of(*request), wr_id_text(work.wr_id));
                let size = work.opcode.is_none_or(Opcode::has_buffer).then(|| bytes(work.length));
                let size = size.map(|size| format!(" of {size}")).unwrap_or_default();
                format!("posts {article} {kind}{size} (wr_id {wr_id}) on {queue}")
            }
            Note::SourceRead { request, length, .. } => {
                format!("reads {} from the buffer of {}", bytes(*length), name(request))
            }
            // The answer to a request that is sent again may be the first that it gets.
            Note::Sent(burst @ Burst { content: Content::Request(_), is_first_try: false, .. }) => {
                format!("sends {} again", self.burst_name(burst))
            }
            Note::Sent(burst) => format!("sends {}", self.burst_name(burst)),
            Note::Arrived(burst) => format!("gets {}", self.burst_name(burst)),
            Note::Lost { request, why: Some(why) } => {
                format!("drops a packet for {}: {why}", name(request))
            }
            Note::Lost { request, why: None } => format!("loses a packet for {}", name(request)),
            Note::Discarded { request, why, .. } => format!("drops {}: {why}", name(request)),
            Note::Accepted { request, .. } => format!("accepts {}", name(request)),
            Note::Matched { request, receive, .. } => {
                format!("gives {} to {}", name(receive), name(request))
            }
            Note::Placed { request, length, .. } => {
                format!("puts {} in memory for {}", bytes(*length), name(request))
            }
            Note::Completed { request, completion, .. } => {
                format!("completes {}{}", name(request), outcome(completion))
            }
            Note::Polled { request, completion, is_assumed: true, .. } => {
                format!("can now read the completion of {}{}", name(request), outcome(completion))
            }
            Note::Polled { request, completion, .. } => {
                format!("polls the completion of {}{}", name(request), outcome(completion))
            }
            Note::Armed { solicited_only: true, .. } => {
                "arms the CQ for solicited completions only".to_owned()
            }
            Note::Armed { .. } => "arms the CQ".to_owned(),
            Note::Notified(_) => "raises a completion event, which disarms the CQ".to_owned(),
            Note::EventFetched(_) => "fetches a completion event".to_owned(),
            Note::Raised(AsyncEvent { kind, element: Element::Qp(qp), .. }) => {
                format!("raises the asynchronous event {kind} for {}", self.qp_name(*qp))
            }
            Note::Raised(event) => format!("raises the asynchronous event {}", event.kind),
            Note::CmSent { message, is_lost } => {
                let (kind, to) = (cm_name(&message.kind), self.host_name(message.to.nic.host));
                format!(
                    "sends a CM {kind} to {to}{}",
                    if *is_lost { ", which is lost" } else { "" }
                )
            }
            Note::CmArrived(message) => {
                let from = self.host_name(message.from.nic.host);
                format!("gets a CM {} from {from}", cm_name(&message.kind))
            }
        }
    }

    fn burst_name(&self, burst: &Burst) -> String {
        let request = self.request_name(burst.request);
        let answer = match burst.content {
            Content::Request(ask) if ask.opcode.carries_data() && burst.payload < ask.length => {
                return format!("{} of {request}", bytes(burst.payload));
            }
            Content::Request(_) => return request,
            Content::Ack => "an ACK".to_owned(),
            Content::ReadData => bytes(burst.payload),
            Content::AtomicResult(_) => "the result".to_owned(),
            Content::SequenceNak => "a sequence NAK".to_owned(),
            Content::RnrNak { is_page_fault: true, .. } => "an RNR NAK (a page fault)".to_owned(),
            Content::RnrNak { .. } => "an RNR NAK (no receive is posted)".to_owned(),
            Content::FatalNak(status) => format!("a NAK ({status})"),
        };
        format!("{answer} for {request}")
    }
}

fn segment_name(segment: &Segment) -> String {
    match segment.kind {
        SegmentKind::Open => "a TCP connection request".to_owned(),
        SegmentKind::Accepted => "a TCP acceptance".to_owned(),
        SegmentKind::Data if segment.from == segment.to => {
            format!("{} by a socket", bytes(segment.length))
        }
        SegmentKind::Data => format!("{} by TCP", bytes(segment.length)),
        SegmentKind::End => "the end of a TCP stream".to_owned(),
        SegmentKind::Reset => "a TCP reset".to_owned(),
        SegmentKind::Datagram => format!("{} by UDP", bytes(segment.length)),
    }
}
