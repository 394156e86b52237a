//! Writes a run's journal, if one is wanted.

mod outcome;
mod stacks;
mod steps;
mod stretches;
mod turns;
mod waits;

use std::collections::BTreeMap;

use rdmasim_model::{Family, HostId, Note, SimTime};
use rdmasim_replay::journal::{EventId, Lane, StackId, What, Writer, is_landmark};
use rustix::io::Errno;
use stacks::Stacks;
use steps::{StepPlan, Steps};
use stretches::Stretches;
use turns::Turns;
use waits::Waits;

use crate::event::{Event, Site, ThreadId};
use crate::kernel::Kernel;
use crate::sys::{Stream, errno_name};
pub use turns::Mark;

const LONGEST_OUTPUT: usize = 400;
const LACKING: &str = "the simulated device lacks this feature";

/// How much of a journal a run keeps. Events have the same numbers with stacks and with steps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Keep {
    #[default]
    Nothing,
    EventsAndStacks,
    /// Events, and the instructions of the turns in [`Focus::turns`].
    EventsAndSteps,
}

/// What a journal is to keep most of.
#[derive(Clone, Default)]
pub struct Focus {
    /// How many the run is expected to have, so that its end is kept.
    pub work_requests: u64,
    pub turns: StepPlan,
}

pub struct JournalWriter {
    writer: Writer,
    stacks: Stacks,
    steps: Steps,
    turns: Turns,
    stretches: Stretches,
    waits: Waits,
    /// The thread whose turn it is.
    acting: Option<Actor>,
    /// The event of each call that has one.
    calls: BTreeMap<Site, EventId>,
    /// Findings, each with the calls that it names.
    findings: Vec<(EventId, Vec<(&'static str, Site)>)>,
    /// The departure of each segment that has yet to arrive.
    segments: BTreeMap<u64, EventId>,
}

/// Who acts, and where in its program.
#[derive(Clone, Copy)]
struct Actor {
    lane: Lane,
    stack: Option<StackId>,
    site: Option<Site>,
}

impl From<Lane> for Actor {
    fn from(lane: Lane) -> Self {
        Self { lane, stack: None, site: None }
    }
}

fn lane(kernel: &Kernel<'_>, id: ThreadId) -> Lane {
    Lane::Thread(kernel.thread(id).host, kernel.thread(id).ordinal)
}

impl JournalWriter {
    /// Tells the kernel and the guests what the journal needs of them.
    pub fn begin(kernel: &mut Kernel<'_>, keep: Keep, focus: &Focus) -> Option<Box<Self>> {
        let takes_stacks = keep == Keep::EventsAndStacks;
        stacks::ask_for_marks(kernel, takes_stacks);
        (keep != Keep::Nothing).then(|| {
            kernel.keep_details();
            Box::new(Self {
                writer: Writer::new(kernel.scenario().topology()),
                stacks: Stacks::new(takes_stacks),
                steps: Steps::new(if keep == Keep::EventsAndSteps {
                    focus.turns.clone()
                } else {
                    StepPlan::default()
                }),
                turns: Turns::default(),
                stretches: Stretches::new(focus.work_requests),
                waits: Waits::default(),
                acting: None,
                calls: BTreeMap::new(),
                findings: Vec::new(),
                segments: BTreeMap::new(),
            })
        })
    }

    pub fn observe(&mut self, event: &Event, kernel: &Kernel<'_>) {
        let now = kernel.now();
        let (host, what) = match *event {
            Event::Drew(draw) if Family::of(draw.choice) == Family::Interruption => {
                return self.turns.preemptions.push(draw);
            }
            Event::Drew(draw) => {
                if self.stretches.open_for_choice() {
                    self.writer.mark_gap();
                }
                self.write(now, Lane::Host(draw.entity.host).into(), What::Chose(draw), None);
                return;
            }
            Event::Model(_, ref note) if !self.stretches.is_open() && !is_landmark(note) => return,
            Event::Model(at, ref note) => {
                return self.note_step(at.unwrap_or(now), (**note).clone());
            }
            Event::RingUsed => return self.note_ring(kernel),
            Event::LogRecord(offset) => return self.note_record(kernel, offset),
            Event::ThreadStarted(id) => return self.note_birth(kernel, id),
            Event::ProcessEnded(id, ending) => return self.note_end_of(kernel, id, ending),
            Event::SegmentSent(number, segment) => {
                let sent =
                    self.write(now, self.actor_on(segment.from), What::SegmentSent(segment), None);
                self.segments.extend(sent.map(|sent| (number, sent)));
                return;
            }
            Event::SegmentArrived(number, segment) => {
                // A socket's own timeout was never sent.
                if let Some(sent) = self.segments.remove(&number) {
                    self.write(
                        now,
                        self.actor_on(segment.to),
                        What::SegmentArrived(segment),
                        Some(sent),
                    );
                }
                return;
            }
            Event::Resuming(id) if self.waits.ends(lane(kernel, id)) => {
                (kernel.thread(id).host, What::Woken)
            }
            Event::Blocked { host, ref what, until } => {
                return self.note_wait(
                    now,
                    self.actor_on(host),
                    What::Blocked { what: what.clone(), until },
                );
            }
            Event::Woke(id) => {
                self.waits.wake(lane(kernel, id));
                (kernel.thread(id).host, What::Wakes(kernel.thread(id).ordinal))
            }
            Event::Printed { host, stream, ref bytes } => {
                let text =
                    String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_OUTPUT)]).into_owned();
                (host, What::Output { is_error: stream == Stream::Stderr, text })
            }
            Event::Harmed { host, ref what } => (host, What::Fault(what.clone())),
            Event::GaveUp { host, ref how } => (host, What::GaveUp(how.clone())),
            Event::SocketRead { host, socket, length } => {
                (host, What::SocketRead { socket, length })
            }
            // A success says nothing new if the model has noted what the call did.
            Event::CallSucceeded { host, call }
                if self.actor_on(host).site.is_none_or(|site| !self.calls.contains_key(&site)) =>
            {
                (host, What::Called(call))
            }
            Event::CmCallSucceeded { host, call } => (host, What::CmCalled(call)),
            Event::CallRefused { host, call, errno, ref reason, .. } => (
                host,
                What::Refused {
                    call: call.into(),
                    error: errno_name(errno),
                    reason: reason.clone(),
                },
            ),
            Event::FeatureLacking { host, ref feature, .. } => {
                let (error, reason) = (errno_name(Errno::OPNOTSUPP), LACKING.to_owned());
                (host, What::Refused { call: feature.clone().into(), error, reason })
            }
            Event::CallIgnored { host, call, ref reason, .. } => {
                (host, What::Ignored { call, reason: reason.clone() })
            }
            Event::Acknowledged { host, call, .. } => (host, What::Called(call)),
            Event::AsyncEventFetched { host, .. } => (host, What::Called("ibv_get_async_event")),
            Event::Freed(ref bytes) => (kernel.site().host, What::Freed(bytes.clone())),
            Event::CmEventFetched(ref event) => (
                event.id.host,
                What::CmEvent {
                    kind: event.kind,
                    status: event.status,
                    cause: event.cause.clone(),
                },
            ),
            Event::Stuck(ref stuck) => (stuck.host, What::Stuck((**stuck).clone())),
            _ => return,
        };
        self.write(now, self.actor_on(host), what, None);
    }

    fn note_wait(&mut self, now: SimTime, actor: Actor, wait: What) {
        if let Some(wait) = self.waits.begin(actor.lane, wait) {
            self.write(now, actor, wait, None);
        }
    }

    fn note_step(&mut self, at: SimTime, note: Note) {
        let actor = match (self.writer.lane_of(&note), self.writer.host_of(&note)) {
            (Some(lane), _) => Some(lane.into()),
            (None, Some(host)) => Some(self.actor_on(host)),
            (None, None) => self.acting,
        };
        if let Some(actor) = actor {
            self.write(at, actor, What::Rdma(note), None);
        }
    }

    /// The thread whose turn it is, or else the host's kernel.
    fn actor_on(&self, host: HostId) -> Actor {
        self.acting.filter(|actor| actor.lane.host() == host).unwrap_or(Lane::Host(host).into())
    }

    fn write(
        &mut self,
        at: SimTime,
        actor: Actor,
        what: What,
        cause: Option<EventId>,
    ) -> Option<EventId> {
        self.waits.observe(actor.lane, &what);
        if !self.stretches.is_open() && !what.is_landmark() {
            return None;
        }
        let is_the_call =
            matches!(what, What::Rdma(_) | What::Refused { .. } | What::Ignored { .. });
        let id = self.writer.add((at, actor.lane), what, actor.stack, cause);
        if let Some(site) = actor.site {
            let known = self.calls.entry(site).or_insert(id);
            *known = if is_the_call { id } else { *known };
        }
        Some(id)
    }
}
