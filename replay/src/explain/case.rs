//! A failing run beside its reruns.

use std::ops::Deref;

use rdmasim_model::{Choice, Note};

use super::graph::Graph;
use super::view::View;
use super::{Change, Facts, Proof};
use crate::Draw;
use crate::journal::{Event, What};

pub(super) struct Case<'a> {
    pub facts: Facts<'a>,
    pub run: View<'a>,
    pub undisturbed: Option<View<'a>>,
    pub watched: Option<View<'a>>,
    pub graph: Graph<'a>,
    pub failure: &'a Event,
}

impl<'a> Deref for Case<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.run
    }
}

impl<'a> Case<'a> {
    pub fn new(facts: Facts<'a>) -> Option<Self> {
        let failure =
            facts.journal.events.last().filter(|it| matches!(it.what, What::Failed(_)))?;
        let [undisturbed, watched] = [facts.undisturbed, facts.watched].map(|it| it.map(View::of));
        let (run, graph) = (View::of(facts.journal), Graph::of(facts.journal));
        Some(Self { facts, run, undisturbed, watched, graph, failure })
    }

    pub fn proof(&self, change: Change) -> Option<&'a Proof> {
        self.facts.proofs.iter().find(|proof| proof.change == change)
    }

    /// The last draw of this kind that the failure needs.
    pub fn needed(&self, choice: Choice) -> Option<(Draw, &'a Proof)> {
        self.facts.proofs.iter().rev().find_map(|proof| match proof.change {
            Change::WithoutDraw(draw) if draw.choice == choice => Some((draw, proof)),
            _ => None,
        })
    }

    pub fn choosing(&self, draw: Draw) -> Option<&'a Event> {
        self.journal.all().find(|event| matches!(event.what, What::Chose(it) if it == draw))
    }

    /// The event that a draw befell. One that may fizzle takes effect later, if at all.
    pub fn struck_by(&self, draw: Draw) -> Option<&'a Event> {
        let chosen = self.choosing(draw).filter(|_| !draw.choice.may_fizzle())?;
        let is_lost = |event: &Event| matches!(event.note(), Some(Note::Lost { why: None, .. }));
        let struck = (self.journal.after(chosen))
            .find(|it| it.causes.contains(&chosen.id) || draw.choice.is_harsh() && is_lost(it));
        struck.filter(|it| it.at <= chosen.at || draw.is_about_a_thread())
    }

    /// The events in which threads were still waiting, with nothing heard, when the run failed:
    /// those of a stall, or else the wait that the failing host gave up.
    pub fn waits_in_vain(&self) -> Vec<&'a Event> {
        let Some(symptom) = self.symptom else { return self.journal.stalled_threads() };
        let is_deed = |it: &&Event| !matches!(it.what, What::Output { .. } | What::Woken);
        let last = self.journal.before_in_lane(symptom).find(is_deed);
        Vec::from_iter(last.filter(|it| it.what.is_wait()))
    }
}
