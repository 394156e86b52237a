//! Every combination of a few non-zero draws.

use std::collections::BTreeMap;

use rdmasim_model::{Chance, Choice, Entity, Profile};

use super::Observations;
use super::program::Program;
use super::run::{TCP_DELAYS, THREAD_DELAYS, run};

/// All that a search found.
#[derive(Default)]
pub struct Exploration {
    pub runs: u64,
    pub outcomes: BTreeMap<Observations, Sighting>,
}

/// The runs that had one outcome.
pub struct Sighting {
    pub runs: u64,
    /// The non-zero draws, in words, of a run with the fewest.
    pub draws: Vec<String>,
}

struct AskedDraw {
    choice: Choice,
    entity: Entity,
    bound: u32,
}

/// Gives 0 to all draws of a run but those planned.
struct Planned<'a> {
    /// Positions in the run's sequence of draws, rising, with their values.
    plan: &'a [(usize, u32)],
    asked: Vec<AskedDraw>,
}

impl Chance for Planned<'_> {
    fn draw(&mut self, choice: Choice, entity: Entity, bound: u32) -> u32 {
        let position = self.asked.len();
        self.asked.push(AskedDraw { choice, entity, bound });
        self.plan.iter().find(|(at, _)| *at == position).map_or(0, |&(_, value)| value)
    }
}

pub(super) fn explore(program: &Program, profile: Profile, depth: u8) -> Exploration {
    let mut exploration = Exploration::default();
    exploration.visit(program, profile, depth.into(), &mut Vec::new());
    exploration
}

impl Exploration {
    /// Runs a plan, then each that adds one draw after its last. A run is the same as its
    /// parent's up to that draw, so every combination is met once.
    fn visit(
        &mut self,
        program: &Program,
        profile: Profile,
        depth: usize,
        plan: &mut Vec<(usize, u32)>,
    ) {
        let mut chance = Planned { plan, asked: Vec::new() };
        let outcome = run(program, profile, &mut chance);
        self.note(outcome, &chance, program);
        if plan.len() == depth {
            return;
        }
        let first = plan.last().map_or(0, |&(position, _)| position + 1);
        for (position, asked) in chance.asked.into_iter().enumerate().skip(first) {
            for value in 1..asked.bound {
                plan.push((position, value));
                self.visit(program, profile, depth, plan);
                plan.pop();
            }
        }
    }

    fn note(&mut self, outcome: Observations, chance: &Planned, program: &Program) {
        self.runs += 1;
        let sighting =
            self.outcomes.entry(outcome).or_insert(Sighting { runs: 0, draws: Vec::new() });
        if sighting.runs == 0 || chance.plan.len() < sighting.draws.len() {
            sighting.draws = chance
                .plan
                .iter()
                .map(|&(position, value)| chance.describe(position, value, program))
                .collect();
        }
        sighting.runs += 1;
    }
}

impl Planned<'_> {
    fn describe(&self, position: usize, value: u32, program: &Program) -> String {
        let AskedDraw { choice, entity, .. } = self.asked[position];
        let same = self.asked[..=position]
            .iter()
            .filter(|other| (other.choice, other.entity) == (choice, entity));
        let (host, nth) = (program.host_name(entity.host), same.count());
        match choice {
            Choice::ThreadDelay => {
                let threads = &program.threads[..=entity.object as usize];
                let thread = threads.iter().filter(|thread| thread.host == entity.host).count();
                format!(
                    "{host}, thread {thread}: operation {nth} starts {} µs late",
                    THREAD_DELAYS[value as usize]
                )
            }
            Choice::TcpDelay => {
                format!("{host}: a TCP segment takes {} µs", TCP_DELAYS[value as usize])
            }
            _ => format!(
                "{host}, {choice:?} {nth} of QP {:#x}: {}",
                entity.object,
                choice.describe(value)
            ),
        }
    }
}
