//! Two events that change places, found by comparing the run with one that lacks its last choice.

use std::collections::BTreeMap;

use rdmasim_model::cm::EventKind;
use rdmasim_model::{Choice, Content, HostId, Note, Side};

use super::{Story, chance};
use crate::explain::case::{Case, qp_of};
use crate::journal::{Event, Journal, What};

/// How many events after the choice are compared.
const HORIZON: usize = 2000;

/// What makes an event the same in two runs: its host, its words, and how many like it came before.
type Identity = (HostId, String, u32);

struct Reversal<'a> {
    /// What comes first in the failing run.
    winner: &'a Event,
    /// What comes first in the other, as that run has it.
    loser: &'a Event,
    /// The same in the failing run, if that gets so far.
    late: Option<&'a Event>,
}

/// Whether a program can tell when it happens.
fn is_observable(event: &Event) -> bool {
    match &event.what {
        What::Rdma(Note::Arrived(burst)) => matches!(burst.content, Content::Request(_)),
        What::Rdma(Note::Sent(burst)) => burst.content == Content::ReadData,
        What::Rdma(Note::Placed { .. } | Note::SourceRead { .. } | Note::Completed { .. }) => true,
        What::Rdma(_) | What::SegmentSent(_) | What::Called(_) => event.lane.is_thread(),
        What::SocketRead { .. } | What::CmEvent { .. } | What::Ended { .. } => true,
        _ => false,
    }
}

/// The two runs are alike up to `start`.
fn identities<'a>(journal: &'a Journal, start: &Event) -> Vec<(Identity, &'a Event)> {
    let mut counts: BTreeMap<(HostId, String), u32> = BTreeMap::new();
    let events = journal.events.iter().filter(|event| event.id >= start.id && is_observable(event));
    let identified = events.take(HORIZON).map(|event| {
        let (host, words) =
            (event.lane.host(), journal.lane_name(event.lane) + &journal.describe(event));
        let count = counts.entry((host, words.clone())).or_default();
        *count += 1;
        ((host, words, *count), event)
    });
    identified.collect()
}

/// How likely the order of two events is to matter to a program.
fn weight(winner: &Event, loser: &Event) -> u32 {
    let qp = |event: &Event| match event.note() {
        Some(&(Note::QpChanged { qp, .. } | Note::QpDestroyed(qp))) => Some(qp),
        _ => event.request().and_then(qp_of),
    };
    let is_input = |event: &Event| {
        matches!(
            event.what,
            What::Rdma(Note::Polled { .. }) | What::CmEvent { .. } | What::SocketRead { .. }
        )
    };
    let threads = [winner, loser].iter().filter(|event| event.lane.is_thread()).count() as u32;
    let shares_a_qp = qp(winner).is_some() && qp(winner) == qp(loser);
    let are_inputs = is_input(winner) && is_input(loser);
    2 * threads
        + 3 * u32::from(are_inputs)
        + u32::from(shares_a_qp)
        + u32::from(winner.lane != loser.lane)
}

fn find<'a>(case: &Case<'a>) -> Option<Reversal<'a>> {
    let (choice, _) = case.choices().next_back()?;
    let (failing, other) =
        (identities(case.facts.journal, choice), identities(case.facts.undisturbed?, choice));
    let positions = BTreeMap::from_iter(failing.iter().enumerate().map(|(at, (it, _))| (it, at)));
    let mut best: Option<(u32, Reversal)> = None;
    for (index, (identity, _)) in other.iter().enumerate() {
        let Some(&position) = positions.get(identity) else { continue };
        let winner = failing[position].1;
        for (earlier, loser) in other[..index].iter().filter(|(it, _)| it.0 == identity.0) {
            let late = positions.get(earlier).copied();
            let weight = weight(winner, loser);
            if late.is_none_or(|late| late > position)
                && best.as_ref().is_none_or(|(most, _)| weight > *most)
            {
                best =
                    Some((weight, Reversal { winner, loser, late: late.map(|at| failing[at].1) }));
            }
        }
    }
    best.map(|(_, reversal)| reversal)
}

impl Reversal<'_> {
    /// The loser, and then the winner.
    fn sentences(&self, case: &Case) -> Option<(String, String)> {
        let other = case.facts.undisturbed?;
        let loser = format!("{} {}", other.lane_name(self.loser.lane), other.describe(self.loser));
        Some((loser, case.sentence(self.winner)))
    }

    /// The rule and the fix, if these two are known to have no order.
    fn lesson(&self) -> Option<(&'static str, &'static str)> {
        let polled = |event: &Event| match event.note() {
            Some(Note::Polled { completion, .. }) => Some(completion.side),
            _ => None,
        };
        Some(match (&self.loser.what, polled(self.loser), polled(self.winner)) {
            (_, Some(Side::Send), Some(Side::Receive)) => (
                "CQ-1: each work queue completes in order, but different queues have \
                 no order, so a reply's receive may complete before the send that it \
                 answers",
                "retire a request, reuse its buffer and reopen the send window only \
                 once both its own send completion and the reply have been polled",
            ),
            (_, Some(_), Some(_)) => (
                "CQ-1, XQP-1: each work queue completes in order, but different \
                 queues have no order",
                "tell completions apart by wr_id and accept them in any order, or put \
                 what must stay in order on one queue",
            ),
            (What::CmEvent { kind: EventKind::Established, .. }, ..) => (
                "CM-4: the passive side's QP works from rdma_accept on, so data may \
                 arrive before ESTABLISHED does",
                "set up a connection's state and post its receives before \
                 rdma_accept, and take its first completion as ESTABLISHED \
                 (rdma_notify)",
            ),
            (What::CmEvent { .. }, ..) => chance::lesson(Choice::CmDelay),
            _ if matches!(self.winner.what, What::CmEvent { .. }) => {
                chance::lesson(Choice::CmDelay)
            }
            _ if self.winner.lane.is_thread()
                && self.loser.lane.is_thread()
                && self.winner.lane != self.loser.lane =>
            {
                (
                    "nothing orders these two threads, and either may lose its CPU at any time",
                    "order the two with a lock, a condition variable or a join",
                )
            }
            _ => return None,
        })
    }
}

pub(super) fn reversal<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let reversal = find(case)?;
    let (loser, winner) = reversal.sentences(case)?;
    let (_, draw) = case.choices().next_back()?;
    let (rule, fix) = reversal.lesson().unwrap_or_else(|| chance::lesson(draw.choice));
    let story = Story::new(format!("two events change places: {winner} before {loser}"))
        .mark(reversal.winner, "this comes first")
        .mark(reversal.late, "and this too late")
        .mark(case.symptom(), "the failure shows here");
    Some(
        story
            .steps(context(case, &reversal))
            .rule(rule)
            .assumed(assumption(&reversal, &loser))
            .fix(fix),
    )
}

/// For a story that tells what broke, adds the race that led there.
pub(super) fn as_background<'a>(case: &Case<'a>, story: Story<'a>) -> Story<'a> {
    let reversal = find(case);
    let found = reversal.as_ref().and_then(|it| Some((it, it.lesson()?, it.sentences(case)?)));
    let Some((reversal, (rule, fix), (loser, _))) = found else { return story };
    let story = story.mark(reversal.winner, "this comes too early").steps([reversal.late]);
    let story = story.steps(context(case, reversal)).rule(rule).fix(fix);
    let story = story.assumed(assumption(reversal, &loser));
    // A check sees only what the wrong order of completions leads to.
    if matches!(reversal.loser.note(), Some(Note::Polled { .. })) {
        story.complete()
    } else {
        story
    }
}

fn assumption(reversal: &Reversal, loser: &str) -> String {
    format!("that {loser} before {}, as it does without the last choice", reversal.winner.id)
}

/// Where the two come from.
fn context<'a>(case: &Case<'a>, reversal: &Reversal<'a>) -> [Option<&'a Event>; 2] {
    let posted = reversal.loser.request().and_then(|request| case.posting(request));
    [case.origin(reversal.winner), posted.or_else(|| case.origin(reversal.late?))]
}
