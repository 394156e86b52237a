//! What a draw means, in plain words.

use std::time::Duration;

use super::{Choice, JITTER_STEPS, Junk, LatePart};

impl Choice {
    /// What a non-zero value means, as a phrase.
    pub fn describe(self, value: u32) -> String {
        self.describe_lasting(value, self.delay(value))
    }

    /// The same with any length of time, as a script may give.
    pub fn describe_lasting(self, value: u32, length: Duration) -> String {
        let late = length.as_micros();
        let span = if length == Duration::MAX { "good".into() } else { format!("{length:?}") };
        match self {
            Self::Entropy => "the host's random bytes differ".into(),
            Self::ThreadDelay => "a thread loses its CPU for a while".into(),
            Self::Preemption => "a thread is interrupted between posts or polls".into(),
            Self::TcpDelay => "a TCP segment is late".into(),
            Self::TcpSplit => "a TCP segment arrives in two parts".into(),
            Self::Watch if value == 1 => "the targets of late WRITEs are watched".into(),
            Self::Watch => "posted buffers and the targets of late WRITEs are watched".into(),
            Self::SourceDelay => format!("the NIC starts a request {late} µs after its post"),
            Self::LinkJitter => format!("a message takes {value}/{JITTER_STEPS} of the jitter"),
            Self::Congestion => format!("a message queues for {late} µs in the fabric"),
            Self::AckDelay => format!("an ACK or a response is {late} µs late"),
            Self::CompletionDelay => format!("a completion becomes visible {late} µs late"),
            Self::PlacementDelay => format!("a message is placed {late} µs after it was accepted"),
            Self::PlacementPart => format!("what is late is {}", LatePart::from_draw(value)),
            Self::Overtaking => format!("later requests may pass a READ or atomic, by {late} µs"),
            Self::ReadSplit => format!("a READ samples {} last", LatePart::from_draw(value)),
            Self::AtomicGap => format!("an atomic stores {late} µs after it loads"),
            Self::ErrorJunk => format!("a failed completion carries {}", Junk::from_draw(value)),
            Self::RequestLoss => "a message is lost, and sent again".into(),
            Self::AckLoss => "an ACK is lost, and the request sent again".into(),
            Self::Duplicate => "a message arrives twice".into(),
            Self::CmDelay => format!("an rdma_cm message or lookup is {late} µs late"),
            Self::Reorder => "a message is overtaken by the next, and sent again".into(),
            Self::PortPause => format!("a port pauses for {late} µs"),
            Self::EventDelay => format!("an event reaches the program {late} µs late"),
            Self::SlowHost => format!("every call takes {span} longer"),
            Self::HostPause => format!("all threads pause for {span}"),
            Self::Priority => format!("a thread starts {value} steps below the top priority"),
            Self::Demotion => "a thread drops to the lowest priority".into(),
            Self::LinkFlap => format!("a link is down for {span}"),
            Self::GidChange => format!("a link is down for {span}, and its GID index changes"),
            Self::Partition => format!("a partition cuts the host off for {span}"),
            Self::OneWayPartition => format!("what the host sends is lost for {span}"),
            Self::HostCrash => "the host crashes".into(),
            Self::HostRestart => format!("the host crashes, and restarts after {span}"),
            Self::QpError => "a QP enters ERR".into(),
            Self::DeviceFatal => format!("a NIC is dead for {span}"),
            Self::PostFailure => "a post is refused".into(),
            Self::CallFailure => "a call fails".into(),
            Self::DatagramLoss => "a UC or UD packet is lost".into(),
            Self::DatagramDelay => format!("a UD message is held up for {span}"),
            Self::StaleDatagram => {
                "a UC or UD message is held up, for the next owner of its QP number".into()
            }
            Self::LastAckLoss => "an ACK is lost, and not repeated once the peer has gone".into(),
            Self::ConnectReject => "a connection is refused".into(),
            Self::ConnectTimeout => "a connection times out".into(),
            Self::ResolveFailure => "an address or a route is not resolved".into(),
        }
    }
}
