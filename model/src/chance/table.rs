//! Every choice, with all that is known of it besides its effect.

use serde::{Deserialize, Serialize};

use super::Family::{Loss, Placement, Shape, Timing};
use super::Part::{Host, Path, Port, Qp};
use super::Victim::{Call, CmMessage, Connection, Nobody, Segment, Start, Struck, Thread, Traffic};
use super::delays::{
    BRIEF, DETOUR, FREEZE, JAM, OFF_CPU, OUTAGE, PER_CALL, PLACEMENT, REBOOT, SEGMENT,
};
use super::row::{Row, harsh, legal, setting, transient};
use super::{Family, HoldPoint, JITTER_STEPS, Junk, LatePart, Split};

macro_rules! choices {
    (
        |$value:ident, $late:ident, $span:ident|
        $($(#[$doc:meta])* $name:ident: $row:expr, $words:literal $(, $argument:expr)*;)+
    ) => {
        /// What a draw decides. Replay files hold these names, and fuzzers' inputs their positions,
        /// so neither ever changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Choice {
            $($(#[$doc])* $name,)+
        }

        impl Choice {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            #[inline]
            pub(super) fn row(self) -> &'static Row {
                static ROWS: &[Row] = &[$($row),+];
                &ROWS[self as usize]
            }

            pub(super) fn words(self, $value: u32, $late: u128, $span: &str) -> String {
                match self {
                    $(Self::$name => format!($words $(, $argument)*),)+
                }
            }
        }
    };
}

// A new row goes at the end. Its words may use the draw's value, and its length in µs or as text.
// A legal delay may end early, so its length is only a bound.
choices! {
    |value, late, span|

    /// The key of a host's random bytes.
    Entropy: setting(Family::Entropy, Nobody), "the host's random bytes differ";
    /// Drawn at each call.
    ThreadDelay: legal(Timing, Thread).lasting(OFF_CPU), "a thread loses its CPU for a while";
    /// The value says after how many posts and successful polls.
    Preemption: legal(Timing, Thread).may_fizzle(),
        "a thread is interrupted between posts or polls";
    TcpDelay: legal(Timing, Segment).lasting(SEGMENT), "a TCP segment is late";
    /// So a read may be short.
    TcpSplit: legal(Timing, Segment), "a TCP segment arrives in two parts";
    /// What the CPUs do to RDMA buffers is watched.
    Watch: setting(Shape, Nobody), "{} are watched",
        if value.is_multiple_of(2) { "sources" } else { "targets and results" };

    /// So the NIC reads the request's buffer late.
    SourceDelay: legal(Timing, Traffic).lasting(BRIEF),
        "the NIC starts a request up to {late} µs after its post";
    LinkJitter: legal(Shape, Traffic), "a message takes {value}/{JITTER_STEPS} of the jitter";
    Congestion: legal(Timing, Traffic).lasting(BRIEF),
        "a message queues for up to {late} µs in the fabric";
    AckDelay: legal(Timing, Traffic).lasting(BRIEF), "an ACK or a response is up to {late} µs late";
    CompletionDelay: legal(Timing, Traffic).lasting(BRIEF),
        "a completion becomes visible up to {late} µs late";
    PlacementDelay: legal(Placement, Traffic).lasting(PLACEMENT),
        "a message is placed up to {late} µs after it was accepted";
    /// Only a part of a late message is late.
    PlacementPart: legal(Shape, Traffic), "what is late is {}", LatePart::from_draw(value);
    /// Unfenced requests do not wait for a READ or an atomic, and the READ is served late.
    Overtaking: legal(Timing, Traffic).lasting(BRIEF),
        "later requests may pass a READ or atomic, by up to {late} µs";
    /// A READ samples its two parts at different times.
    ReadSplit: legal(Timing, Traffic), "a READ samples {} last", LatePart::from_draw(value);
    AtomicGap: legal(Timing, Traffic).lasting(BRIEF), "an atomic stores up to {late} µs after it loads";
    /// What a failed completion has in its undefined fields.
    ErrorJunk: setting(Shape, Traffic), "a failed completion carries {}", Junk::from_draw(value);
    RequestLoss: legal(Loss, Traffic), "a message is lost, and sent again";
    /// Or an atomic's response.
    AckLoss: legal(Loss, Traffic), "an ACK is lost, and the request sent again";
    Duplicate: legal(Loss, Traffic), "a message arrives twice";
    CmDelay: legal(Timing, CmMessage).lasting(BRIEF),
        "an rdma_cm message or lookup is up to {late} µs late";
    Reorder: legal(Loss, Traffic), "a message is overtaken by the next, and sent again";
    /// As after a pause frame.
    PortPause: legal(Loss, Traffic).lasting(BRIEF), "a port pauses for up to {late} µs";
    /// A completion event or an asynchronous event.
    EventDelay: legal(Timing, Traffic).lasting(BRIEF),
        "an event reaches the program up to {late} µs late";
    SlowHost: legal(Timing, Struck(Host)).lasting(PER_CALL), "every call takes {span} longer";
    HostPause: legal(Loss, Struck(Host)).lasting(BRIEF), "all threads pause for up to {span}";
    Priority: legal(Family::Priority, Thread).may_fizzle(),
        "a thread starts {value} steps below the top priority";
    Demotion: legal(Family::Priority, Thread), "a thread drops to the lowest priority";

    // A harsh fault that strikes is drawn as its host makes a call (object 0), or as a QP sends.
    LinkFlap: transient(Struck(Port)).lasting(OUTAGE).endless_in_scripts(),
        "a link is down for {span}";
    GidChange: transient(Struck(Port)).lasting(OUTAGE),
        "a link is down for {span}, and its GID index changes";
    /// The host's port stays up.
    Partition: transient(Struck(Path)).lasting(OUTAGE).endless_in_scripts(),
        "a partition cuts the host off for {span}";
    OneWayPartition: transient(Struck(Path)).lasting(OUTAGE).endless_in_scripts(),
        "what the host sends is lost for {span}";
    /// It stops for good, and tells nobody.
    HostCrash: harsh(Struck(Host)), "the host crashes";
    HostRestart: harsh(Struck(Host)).lasting(REBOOT),
        "the host crashes, and restarts after {span}";
    QpError: transient(Struck(Qp)), "a QP enters ERR";
    /// Its calls fail until it has recovered.
    DeviceFatal: harsh(Struck(Port)).lasting(OUTAGE).endless_in_scripts(),
        "a NIC is dead for {span}";
    /// The host's next one.
    PostFailure: harsh(Struck(Host)), "a post is refused";
    CallFailure: harsh(Call), "a call fails";
    DatagramLoss: harsh(Traffic), "a UC or UD packet is lost";
    /// Later ones pass it.
    DatagramDelay: harsh(Traffic).lasting(DETOUR), "a UD message is held up for {span}";
    StaleDatagram: harsh(Traffic),
        "a UC or UD message is held up, for the next owner of its QP number";
    LastAckLoss: harsh(Traffic), "an ACK is lost, and not repeated once the peer has gone";
    ConnectReject: transient(Connection), "a connection is refused";
    ConnectTimeout: harsh(Connection), "a connection times out";
    ResolveFailure: harsh(Connection), "an address or a route is not resolved";

    // These are drawn for each turn of a thread that has rivals. The value says how far it gets.
    LoopPreemption: legal(Family::Interruption, Thread).may_fizzle(),
        "a thread is interrupted in a loop";
    /// So also where it takes or gives up a lock.
    AtomicPreemption: legal(Family::Interruption, Thread).may_fizzle(),
        "a thread is interrupted before an atomic instruction";
    /// Or between the load and the store of one instruction that has no `lock`.
    AccessPreemption: legal(Family::Interruption, Thread).may_fizzle(),
        "a thread is interrupted between two accesses to memory";
    /// Its value says where the message is parted.
    MessageSplit: legal(Timing, Traffic), "the packets of a message after {} are late",
        Split::from_draw(value);
    /// What has left is placed.
    MessageCut: harsh(Traffic), "a QP enters ERR in the middle of a message that it sends";
    /// Unlike `Congestion`, it lets the senders' timers run.
    HeavyCongestion: transient(Struck(Port)).lasting(JAM).worsens(Choice::Congestion),
        "packets for a port queue for {span}";
    /// Unlike `PortPause`, it lets the senders' timers run.
    PauseStorm: transient(Struck(Port)).lasting(JAM).worsens(Choice::PortPause),
        "pause frames hold up what a port sends for {span}";
    /// The host's NIC works on.
    LongPause: transient(Struck(Host)).lasting(FREEZE).worsens(Choice::HostPause),
        "all threads stop for {span}";
    /// Its value says where in the thread's next turn.
    ThreadHold: legal(Family::Hold, Thread).may_fizzle(),
        "a thread is held {} until the others have done all they can", HoldPoint::from_draw(value);
    /// Drawn only if the host before it is a client too.
    EarlyStart: legal(Shape, Start), "the host starts together with the one before it";
    /// Its kernel lives, so its peers see their connections close.
    ProcessKill: harsh(Struck(Host)), "a process is killed";
    DeviceRemoval: harsh(Struck(Port)), "a NIC is removed";
    /// Drawn for each turn on a host that has a completion channel.
    ArmingPreemption: legal(Timing, Thread).may_fizzle(),
        "a thread is interrupted {} it arms a CQ", if value % 2 == 1 { "before" } else { "after" };
    /// x86 lets a load pass earlier stores, unless a fence or an atomic instruction comes between.
    StoreDelay: legal(Family::Interruption, Thread).may_fizzle(),
        "a thread's load passes its earlier stores, which other threads see late";
}
