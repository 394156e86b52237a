//! An event at a glance: its kind, and a name of a word or two.

use rdmasim_model::{Completion, Content, Note, QpState, Status};

use crate::journal::{Event, Journal, SegmentKind, What, cm_name};

const LONGEST_NAME: usize = 24;

/// What viewers colour and filter by.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Call,
    Work,
    Packet,
    Socket,
    Wait,
    Output,
    /// What chance or a script did to the run.
    Fault,
    Error,
}

pub(super) fn glance(journal: &Journal, event: &Event) -> (Kind, String) {
    let (kind, name) = match &event.what {
        What::Rdma(note) => of_note(journal, note),
        What::Called(call) | What::CmCalled(call) => (Kind::Call, Some(call.to_string())),
        What::Refused { call, .. } => (Kind::Error, Some(format!("{call} fails"))),
        What::Ignored { call, .. } => (Kind::Error, Some(format!("{call} fails"))),
        What::CmEvent { kind, status: 0, .. } => (Kind::Call, Some(kind.to_string())),
        What::CmEvent { kind, .. } => (Kind::Error, Some(kind.to_string())),
        What::SegmentSent(segment) | What::SegmentArrived(segment) => {
            let name = match segment.kind {
                SegmentKind::Open => "TCP SYN",
                SegmentKind::Accepted => "TCP SYN-ACK",
                SegmentKind::Data => "TCP data",
                SegmentKind::End => "TCP FIN",
                SegmentKind::Reset => "TCP RST",
                SegmentKind::Datagram => "UDP",
            };
            (Kind::Socket, Some(name.to_owned()))
        }
        What::SocketRead { .. } => (Kind::Socket, Some("read".to_owned())),
        What::Blocked { .. } | What::Polling | What::Woken | What::Wakes(_) => (Kind::Wait, None),
        What::Output { .. } => (Kind::Output, None),
        What::Chose(draw) => (Kind::Fault, Some(format!("{:?}", draw.choice))),
        What::Fault(_) => (Kind::Fault, None),
        What::Finding { check, .. } => (Kind::Error, Some(check.to_string())),
        What::Failed(_) => (Kind::Error, Some("FAILURE".to_owned())),
        What::Ended { is_clean: false, .. } | What::Stalled(_) | What::Stuck(_) => {
            (Kind::Error, None)
        }
        _ => (Kind::Call, None),
    };
    (kind, name.unwrap_or_else(|| shortened(&journal.describe(event))))
}

fn of_note(journal: &Journal, note: &Note) -> (Kind, Option<String>) {
    let work =
        |step: &str, request| (Kind::Work, Some(format!("{} {step}", journal.kind_of(request))));
    match *note {
        Note::Posted { request, .. } => work("posted", request),
        Note::SourceRead { .. } => (Kind::Work, Some("source read".to_owned())),
        Note::Accepted { request, .. } => work("accepted", request),
        Note::Matched { receive, .. } => work("filled", receive),
        Note::Placed { request, .. } => work("placed", request),
        Note::Completed { completion: Completion { status, .. }, .. }
        | Note::Polled { completion: Completion { status, .. }, .. }
            if status != Status::Success =>
        {
            (Kind::Error, Some(status.to_string()))
        }
        Note::Completed { request, .. } => work("completed", request),
        Note::Polled { request, .. } => work("polled", request),
        Note::Sent(burst) | Note::Arrived(burst) => {
            let name = match burst.content {
                Content::Request(ask) => &ask.opcode.to_string(),
                Content::Ack => "ACK",
                Content::ReadData => "READ data",
                Content::AtomicResult(_) => "atomic ACK",
                Content::RnrNak { .. } => "RNR NAK",
                Content::SequenceNak | Content::FatalNak(_) => "NAK",
            };
            (Kind::Packet, Some(name.to_owned()))
        }
        Note::CmSent { ref message, is_lost: false } | Note::CmArrived(ref message) => {
            (Kind::Packet, Some(format!("CM {}", cm_name(&message.kind))))
        }
        Note::Lost { .. } | Note::Discarded { .. } | Note::CmSent { .. } => {
            (Kind::Fault, Some("dropped".to_owned()))
        }
        Note::QpChanged { state: QpState::Err, .. } => (Kind::Error, Some("QP to ERR".to_owned())),
        Note::QpChanged { state, .. } => (Kind::Call, Some(format!("QP to {state}"))),
        Note::Raised(ref event) => (Kind::Error, Some(event.kind.to_string())),
        Note::Notified(_) => (Kind::Work, Some("CQ event".to_owned())),
        _ => (Kind::Call, None),
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}
