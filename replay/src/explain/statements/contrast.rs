//! What a needed choice or fault leads to: how the run differs from its rerun without it.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};

use rdmasim_model::cm::EventKind;
use rdmasim_model::{Content, Note, RequestId, SimTime, Status, WorkQueue};

use super::{Standing, Statement};
use crate::explain::case::Case;
use crate::explain::view::View;
use crate::journal::{Event, Lane, What};

/// How many events are compared, from the first difference on.
const HORIZON: usize = 1000;

/// What makes two events alike, whatever their times and sizes.
#[derive(PartialEq, Clone, Copy)]
struct Kind {
    what: Discriminant<What>,
    note: Option<Discriminant<Note>>,
    queue: Option<WorkQueue>,
    /// Of a NIC's event. Threads that share a queue may swap requests.
    request: Option<RequestId>,
    status: Option<Status>,
    call: Option<&'static str>,
    cm_event: Option<EventKind>,
}

fn kind(event: &Event) -> Kind {
    let (mut status, mut call, mut cm_event) = (None, None, None);
    match &event.what {
        What::Called(name) | What::CmCalled(name) => call = Some(*name),
        What::CmEvent { kind, .. } => cm_event = Some(*kind),
        What::Rdma(Note::Polled { completion, .. }) => status = Some(completion.status),
        _ => {}
    }
    let (what, note) = (discriminant(&event.what), event.note().map(discriminant));
    let (queue, request) = (event.request().map(|it| it.queue), event.request());
    Kind {
        what,
        note,
        queue,
        request: request.filter(|_| !event.lane.is_thread()),
        status,
        call,
        cm_event,
    }
}

/// Whether a program can tell when it happens.
fn is_observable(event: &&Event) -> bool {
    match &event.what {
        What::Rdma(Note::Arrived(burst)) => matches!(burst.content, Content::Request(_)),
        What::Rdma(Note::Sent(burst)) => burst.content == Content::ReadData,
        What::Rdma(Note::Placed { .. } | Note::SourceRead { .. } | Note::Completed { .. }) => true,
        What::Woken | What::Wakes(_) | What::Started | What::Finding { .. } => false,
        What::Stalled(_) | What::Failed(_) | What::GaveUp(_) | What::Touched { .. } => false,
        what => event.lane.is_thread() && !what.is_wait(),
    }
}

/// The failing run and its rerun, from where their times first differ.
pub(super) struct Contrast<'a> {
    pub case: &'a Case<'a>,
    pub rerun: &'a View<'a>,
    pub failing: Vec<&'a Event>,
    pub other: Vec<&'a Event>,
    /// Where in `failing` a thread first does something else, and what it does in the rerun.
    /// Past that, the two runs cannot be compared.
    pub parting: Option<(usize, Option<&'a Event>)>,
}

impl<'a> Contrast<'a> {
    pub fn of(case: &'a Case<'a>) -> Option<Self> {
        let rerun = case.undisturbed.as_ref()?;
        let [one, other] = [&case.run, rerun].map(|view| view.all().filter(is_observable));
        let is_alike =
            |(a, b): &(&Event, &Event)| (a.at, a.lane, kind(a)) == (b.at, b.lane, kind(b));
        let alike = one.clone().zip(other.clone()).take_while(is_alike).count();
        let [failing, other] = [(one, 1), (other, 2)]
            .map(|(it, scale)| Vec::from_iter(it.skip(alike).take(scale * HORIZON)));
        if !case.is_past_gaps(failing.first()?) {
            return None;
        }
        let mut by_lane: BTreeMap<Lane, _> = BTreeMap::new();
        let parting = failing.iter().enumerate().filter(|(_, it)| it.lane.is_thread()).find_map(
            |(index, event)| {
                let lane = event.lane;
                let own = || other.iter().copied().filter(move |it| it.lane == lane);
                let instead = by_lane.entry(lane).or_insert_with(own).next();
                instead.is_none_or(|it| kind(it) != kind(event)).then_some((index, instead))
            },
        );
        // A thread that does no more in the rerun may only be past the horizon.
        let parting = parting.filter(|(_, instead)| instead.is_some() || other.len() < 2 * HORIZON);
        drop(by_lane);
        Some(Self { case, rerun, failing, other, parting })
    }

    /// For each of `other`, the place of the same event in `failing`: the nth of its kind and lane.
    pub fn positions(&self) -> Vec<Option<usize>> {
        let mut unmatched = Vec::from_iter(self.failing.iter().map(|it| Some((it.lane, kind(it)))));
        let positions = self.other.iter().map(|event| {
            let wanted = Some((event.lane, kind(event)));
            unmatched.iter().position(|it| *it == wanted).inspect(|&at| unmatched[at] = None)
        });
        positions.collect()
    }

    /// The first thread to do something else had waited, and its wait had ended by time alone.
    pub fn timeout(&self, is_delay: bool) -> Option<Statement<'a>> {
        let (case, rerun, (index, instead)) = (self.case, self.rerun, self.parting?);
        let deed = Some(self.failing[index]).filter(|deed| !deed.what.is_input())?;
        let waits = case.before_in_lane(deed).take_while(|it| !is_observable(it));
        let waits = Vec::from_iter(waits.filter(|it| it.what.is_wait()));
        let (&last, &first) = waits.first().zip(waits.last())?;
        let waited = deed.at - first.at;
        // A poller may have been watching memory, which a NIC or another thread can change.
        let may_be_seen = |it: &Event| match it.note() {
            Some(Note::Placed { .. } | Note::Completed { .. }) => true,
            _ => it.lane.is_thread() && it.lane != deed.lane && !it.what.is_wait(),
        };
        let has_run_out = match last.what {
            What::Blocked { until, .. } => until.is_some_and(|until| until <= deed.at),
            _ => {
                let in_rerun = instead
                    .and_then(|it| Some(it.at - rerun.before_in_lane(it).find(is_observable)?.at));
                let mut meanwhile =
                    case.before_on(deed.lane.host(), deed).take_while(|it| it.id > first.id);
                // A library reads the clock for its own ends, whether or not it waits.
                let is_own = case.places.library_entry(first).is_none();
                is_own && in_rerun.is_none_or(|it| it < waited) && !meanwhile.any(may_be_seen)
            }
        };
        if !has_run_out {
            return None;
        }
        let otherwise = instead
            .map_or("it does not".to_owned(), |it| format!("it {} instead", rerun.describe(it)));
        let (actor, waited) = (case.actor(deed), SimTime::ZERO + waited);
        let lead = match is_delay {
            true => format!("so {actor}'s timeout is shorter than the delay: it"),
            false => format!("so {actor}"),
        };
        let text = format!(
            "{lead} stops waiting after {waited} and {}; in the rerun {otherwise}",
            case.describe(deed)
        );
        let statement =
            Statement::new(case, if is_delay { Standing::Cause } else { Standing::Seen }, text)
                .mark(first, "this wait runs out")
                .mark(Some(deed).filter(|it| it.note().is_some()), "and this follows")
                .steps([
                    Some(deed),
                    instead.and_then(Event::request).and_then(|it| case.posting(it)),
                ]);
        // A program that goes on has allowed for the timeout, and errs in what it does next.
        let mut later =
            [deed].into_iter().chain(case.after(deed).filter(|it| it.lane == deed.lane));
        let is_fatal = case.symptom.is_some_and(|it| it.lane == deed.lane)
            && !later.any(|it| it.what.is_progress());
        Some(match is_fatal {
            true => {
                statement.help("wait for the event itself, or for longer: anything may be late")
            }
            false => statement,
        })
    }
}
