//! Feeds one check with made-up events. Its "guest" is the test's own process, and has one thread.

use std::sync::LazyLock;
use std::time::Duration;

use rdmasim_model::{
    Cause, Completion, CqId, HostId, Lkey, MrId, Opcode, Profile, ProfileName, QpId, Qpn, Sge,
    Side, SimTime, Status, Update, WcFields, WcFlags, WcOpcode, WorkQueue,
};
use rdmasim_replay::{Check, Scenario};

use super::Checker;
use super::context::Context;
use super::findings::Findings;
use super::world::World;
use crate::event::{
    Call, Event, PostFault, ProcessId, RefusedPost, Region, Site, Span, ThreadId, WorkRequest,
};
use crate::kernel::idle_hosts;
use crate::nic::{Alteration, Backlog, Outstanding};
use crate::sys::{GuestMemory, Registers, Request};
use crate::verdict::{Failure, FailureKind};

pub const HOST: HostId = HostId(0);
pub const QP: QpId = QpId(1);
pub const CQ: CqId = CqId(1);
pub const SENDS: WorkQueue = WorkQueue::Send(QP);
pub const RECEIVES: WorkQueue = WorkQueue::Receive(QP);
pub const LKEY: Lkey = Lkey(0x100);
/// Where the buffer of every [`request`] begins.
pub const BUFFER: u64 = 0x1000;

static SCENARIO: LazyLock<Scenario> = LazyLock::new(|| idle_hosts(2));

pub struct FakeWorld {
    pub site: Site,
    pub requests: Outstanding,
    pub profile: Profile,
    pub blocked: Vec<Call>,
    pub open_atomics: Vec<(Span, Update)>,
    /// How many completions [`CQ`] has held since the run began. Its channel is descriptor 3.
    pub backlog: usize,
}

impl World for FakeWorld {
    fn now(&self) -> SimTime {
        self.site.at
    }

    fn site(&self) -> Site {
        self.site
    }

    fn describe(&self, _: ThreadId) -> String {
        "the thread".into()
    }

    fn site_of(&self, _: ThreadId) -> Site {
        self.site
    }

    fn blocked_calls(&self) -> Vec<Call> {
        self.blocked.clone()
    }

    fn memory(&self, _: ProcessId) -> Option<GuestMemory> {
        Some(own_memory())
    }

    fn backtrace(&self, _: &Call, _: &Registers) -> Vec<String> {
        Vec::new()
    }

    fn requests(&self) -> &Outstanding {
        &self.requests
    }

    fn host_of(&self, _: QpId) -> Option<HostId> {
        Some(HOST)
    }

    fn is_reliable(&self, _: QpId) -> bool {
        true
    }

    fn unplaced_writes(&self, _: HostId) -> Vec<rdmasim_model::UnplacedWrite> {
        Vec::new()
    }

    fn profile(&self) -> Profile {
        self.profile
    }

    fn is_unfinished(&self, _: QpId, _: &WorkRequest) -> bool {
        true
    }

    fn open_atomics(&self, _: HostId, _: rdmasim_model::SpaceId) -> Vec<(Span, Update)> {
        self.open_atomics.clone()
    }

    fn backlogs(&self, _: HostId) -> Vec<Backlog> {
        let since = (self.backlog > 0).then_some(SimTime::ZERO);
        vec![Backlog { cq: CQ, fd: 3, completions: self.backlog, since, unfetched: 0 }]
    }

    fn starved_send(&self) -> Option<(WorkQueue, &WorkRequest, String)> {
        None
    }
}

pub fn own_memory() -> GuestMemory {
    GuestMemory(rustix::process::getpid())
}

/// A signaled request of 64 bytes. With no opcode it is a receive.
pub fn request(opcode: Option<Opcode>, wr_id: u64) -> WorkRequest {
    WorkRequest {
        site: Site::START,
        sequence: 0,
        wr_id,
        opcode,
        is_signaled: true,
        sges: [Sge { addr: BUFFER, length: 64, lkey: LKEY }].into(),
        sge_count: 1,
        length: 64,
        remote_address: 0,
        rkey: rdmasim_model::Rkey(0),
        ah: 0,
    }
}

/// The region that holds the buffer of every [`request`].
pub fn region() -> Region {
    Region {
        id: MrId(1),
        lkey: LKEY,
        process: Site::START.process,
        address: BUFFER,
        length: 64,
        is_writable: true,
        is_paged: false,
    }
}

pub fn send(wr_id: u64) -> WorkRequest {
    request(Some(Opcode::Send), wr_id)
}

pub fn call(request: Request, first_argument: u64) -> Call {
    Call::new(Site::START, own_memory(), 0, request, [first_argument, 0, 0, 0, 0, 0], SimTime::ZERO)
}

/// Of the request at `sequence`. It comes later than anything else in a test.
pub fn completion(sequence: u64, status: Status) -> Completion {
    Completion {
        wr_id: 0,
        status,
        opcode: 0,
        vendor_err: 0,
        byte_len: 64,
        imm_data: 0,
        qp_num: Qpn(0x111),
        src_qp: Qpn(0),
        wc_flags: WcFlags::empty(),
        slid: 0,
        sl: 0,
        written: WcFields::all(),
        qp: QP,
        side: Side::Send,
        sequence,
        true_opcode: WcOpcode::Send,
        timestamp: SimTime::ZERO + Duration::from_secs(3600),
        cause: None,
        srq: None,
        solicited: false,
    }
}

pub struct Rig<C> {
    pub world: FakeWorld,
    checker: C,
    findings: Findings<'static>,
}

/// What a run's checks came to.
#[derive(Debug, PartialEq)]
pub enum Found {
    Nothing,
    Reported(Check),
    IfConfirmed(Check, Alteration),
}

impl<C: Checker> Rig<C> {
    pub fn new() -> Self {
        Self::with(C::default())
    }

    pub fn with(checker: C) -> Self {
        let profile = ProfileName::default().into();
        let world = FakeWorld {
            site: Site::START,
            requests: Outstanding::default(),
            profile,
            blocked: Vec::new(),
            open_atomics: Vec::new(),
            backlog: 0,
        };
        Self { world, checker, findings: Findings::new(&SCENARIO, None) }
    }

    /// Each event is a turn of its own, a microsecond after the last.
    pub fn see(mut self, event: Event) -> Self {
        self.checker.observe(&event, &mut Context::new(&self.world, &mut self.findings));
        self.world.site.turn += 1;
        self.world.site.at = self.world.site.at + Duration::from_micros(1);
        self
    }

    pub fn post(mut self, queue: WorkQueue, request: WorkRequest) -> Self {
        let event =
            self.world.requests.enter(queue, WorkRequest { site: self.world.site, ..request });
        self.see(event)
    }

    /// `accepted` requests of the same list came before it.
    pub fn refuse(
        self,
        queue: WorkQueue,
        request: WorkRequest,
        fault: PostFault,
        accepted: usize,
    ) -> Self {
        let request = WorkRequest { site: self.world.site, ..request };
        self.see(Event::PostRefused(Box::new(RefusedPost {
            call: "ibv_post_send",
            queue,
            request,
            fault,
            reason: String::new(),
            accepted,
        })))
    }

    pub fn fail_request(self, queue: WorkQueue, sequence: u64, cause: Cause) -> Self {
        let completion = Completion {
            cause: Some(cause.into()),
            ..completion(sequence, Status::LocalProtection)
        };
        self.see(Event::RequestFailed { queue: Some(queue), completion })
    }

    pub fn poll(mut self, queue: WorkQueue, sequence: u64, status: Status) -> Self {
        let (retired, completion) =
            (self.world.requests.retire(queue, sequence), completion(sequence, status));
        self.see(Event::Polled {
            host: HOST,
            queue: Some(queue),
            completion,
            is_reliable: true,
            retired,
        })
    }

    pub fn pass(self) -> Found {
        self.end(None)
    }

    pub fn fail(self) -> Found {
        self.end(Some(FailureKind::Exit))
    }

    pub fn stall(self) -> Found {
        self.end(Some(FailureKind::Stall))
    }

    fn end(mut self, kind: Option<FailureKind>) -> Found {
        let failure = kind.map(|kind| Failure {
            kind,
            host: Some(HOST),
            summary: String::new(),
            details: Vec::new(),
        });
        Context::new(&self.world, &mut self.findings).conclude(&mut self.checker, failure.as_ref());
        let (reported, unconfirmed) = self.findings.into_parts();
        let reported = reported.first().map(|finding| Found::Reported(finding.check));
        let unconfirmed =
            unconfirmed.first().map(|it| Found::IfConfirmed(it.finding.check, it.alteration));
        reported.or(unconfirmed).unwrap_or(Found::Nothing)
    }
}
