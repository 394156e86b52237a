//! What a needed choice or fault leads to: how the run differs from its rerun without it.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use rdmasim_model::{Content, Note, SimTime};

use super::{Standing, Statement, lessons};
use crate::explain::Change;
use crate::explain::case::Case;
use crate::explain::view::View;
use crate::journal::{Event, What};

/// How many events are compared, from the first difference on.
const HORIZON: usize = 1000;
/// What a choice may take that has no length of its own, such as a loss or a hold.
const UNTIMED: Duration = Duration::from_millis(2);

/// Whether two events are alike, whatever their times and sizes.
pub(super) fn is_alike(one: &Event, other: &Event) -> bool {
    let is_same_kind = match (&one.what, &other.what) {
        (What::Called(a) | What::CmCalled(a), What::Called(b) | What::CmCalled(b)) => a == b,
        (What::CmEvent { kind: a, .. }, What::CmEvent { kind: b, .. }) => a == b,
        (
            What::Rdma(Note::Polled { completion: a, .. }),
            What::Rdma(Note::Polled { completion: b, .. }),
        ) => a.status == b.status,
        (What::Rdma(a), What::Rdma(b)) => discriminant(a) == discriminant(b),
        (a, b) => discriminant(a) == discriminant(b),
    };
    // Threads that share a queue may swap requests.
    let target =
        |it: &Event| it.request().map(|id| (id.queue, (!it.lane.is_thread()).then_some(id)));
    is_same_kind && one.lane == other.lane && target(one) == target(other)
}

/// Whether a thread does it, rather than waits or has it happen to it.
pub(super) fn is_deed(event: &&Event) -> bool {
    match &event.what {
        What::Woken | What::Wakes(_) | What::Started | What::Finding { .. } | What::Chose(_) => {
            false
        }
        What::Stalled(_) | What::Failed(_) | What::GaveUp(_) | What::Touched { .. } => false,
        what => event.lane.is_thread() && !what.is_wait(),
    }
}

/// Whether a program can tell when it happens.
fn is_observable(event: &&Event) -> bool {
    match event.note() {
        Some(Note::Arrived(burst)) => matches!(burst.content, Content::Request(_)),
        Some(Note::Sent(burst)) => burst.content == Content::ReadData,
        Some(Note::Placed { .. } | Note::SourceRead { .. } | Note::Completed { .. }) => true,
        _ => is_deed(event),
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
        let alike = one
            .clone()
            .zip(other.clone())
            .take_while(|(a, b)| a.at == b.at && is_alike(a, b))
            .count();
        let failing = Vec::from_iter(one.skip(alike).take(HORIZON));
        let other = Vec::from_iter(other.skip(alike).take(2 * HORIZON));
        let mut done = BTreeMap::new();
        let parting = failing.iter().enumerate().filter(|(_, it)| it.lane.is_thread()).find_map(
            |(index, event)| {
                let count = *done.entry(event.lane).and_modify(|count| *count += 1).or_insert(0);
                let instead = other.iter().copied().filter(|it| it.lane == event.lane).nth(count);
                instead.is_none_or(|it| !is_alike(it, event)).then_some((index, instead))
            },
        );
        // A thread that does no more in the rerun may only be past the horizon.
        let parting = parting.filter(|(_, instead)| instead.is_some() || other.len() < 2 * HORIZON);
        case.is_past_gaps(failing.first()?).then_some(Self { case, rerun, failing, other, parting })
    }

    /// The first thread to do something else had waited, and its wait had ended by time alone.
    pub fn timeout(&self, is_harsh: bool) -> Option<Statement<'a>> {
        let (case, rerun, (index, instead)) = (self.case, self.rerun, self.parting?);
        let deed = Some(self.failing[index]).filter(|deed| !deed.what.is_input())?;
        let waits = case.before_in_lane(deed).take_while(|it| !is_observable(it));
        let waits = Vec::from_iter(waits.filter(|it| it.what.is_wait()));
        // A call that has timed out returns in vain, which is one more wait.
        let ends =
            |it: &Event| if let What::Blocked { until, .. } = it.what { until } else { None };
        let timed = waits.get(1).filter(|it| ends(it) == Some(waits[0].at));
        let (&last, &first) = timed.or(waits.first()).zip(waits.last())?;
        let (waited, is_heard) = (deed.at - first.at, instead.is_some_and(|it| it.what.is_input()));
        let in_rerun =
            instead.and_then(|it| Some(it.at - rerun.before_in_lane(it).find(is_observable)?.at));
        let in_rerun = in_rerun.unwrap_or_default();
        // A poller may have been watching memory, which a NIC or another thread can change.
        let may_be_seen = |it: &Event| match it.note() {
            Some(Note::Placed { .. }) => !is_heard,
            _ => it.lane.is_thread() && it.lane != deed.lane && !it.what.is_wait(),
        };
        let mut meanwhile =
            case.before_on(deed.lane.host(), deed).take_while(|it| it.id > first.id);
        let has_run_out = match last.what {
            What::Blocked { until, .. } => until.is_some_and(|until| until <= deed.at),
            // A library reads the clock for its own ends, whether or not it waits.
            _ => case.places.library_entry(first).is_none() && !meanwhile.any(may_be_seen),
        };
        // A sleep that is as long in both runs is no timeout.
        if !has_run_out || in_rerun >= waited && !is_heard {
            return None;
        }
        // A wait that outlasts all the delays was for something that would never have come.
        let delays = case.facts.proofs.iter().map(|proof| match proof.change {
            Change::WithoutDraw(draw) => draw.choice.delay(draw.value).max(UNTIMED),
            Change::WithoutScripted(..) => waited,
            _ => Duration::ZERO,
        });
        let is_short = !is_harsh && waited <= in_rerun + delays.sum();
        let lead = if is_short { "'s timeout is shorter than the delay: it" } else { "" };
        let (actor, waited, what) = (case.actor(deed), SimTime::ZERO + waited, case.describe(deed));
        let otherwise = instead.map_or("does not".to_owned(), |it| rerun.describe(it) + " instead");
        let text = format!(
            "so {actor}{lead} stops waiting after {waited} and {what}; in the rerun it {otherwise}"
        );
        let it = Statement::seen(case, text)
            .standing(if is_short { Standing::Cause } else { Standing::Seen })
            .mark(first, "the wait begins here")
            .mark(deed.note().map(|_| deed), "and this follows")
            .steps([Some(deed), case.posting(instead.and_then(Event::request))]);
        // A program that goes on has allowed for the timeout, and errs in what it does next.
        let goes_on = deed.what.is_progress()
            || case.after(deed).any(|it| it.lane == deed.lane && it.what.is_progress());
        let is_fatal = case.symptom.is_some_and(|it| it.lane == deed.lane) && !goes_on;
        Some(if is_fatal && is_short { it.lesson(lessons::SHORT_TIMEOUT) } else { it })
    }
}
