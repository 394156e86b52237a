//! The diagnosis of a failing run. Each of its sentences is an event of the run's journal, or the
//! result of a rerun with one thing changed.

mod case;
mod code;
mod dot;
mod graph;
mod places;
mod render;
mod source;
mod statements;
mod view;

use std::collections::BTreeMap;

use rdmasim_model::QpId;

use crate::journal::{EventId, Journal};
use crate::{Check, Draw, RecordedFailure};
use case::Case;
use statements::{Diagnosis, Standing};
use view::View;

/// A failing run, and what its reruns have shown.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub journal: &'a Journal,
    pub failure: &'a RecordedFailure,
    /// What the failing host last wrote to standard error.
    pub last_words: Option<&'a str>,
    /// The changes that take the failure away.
    pub proofs: &'a [Proof],
    /// The rerun without the last choice or scripted fault that the failure needs.
    pub undisturbed: Option<&'a Journal>,
    /// The same failure with every host's buffers watched.
    pub watched: Option<&'a Journal>,
    /// The same run, with the steps of [`Explanation::wanted_steps`].
    pub stepped: Option<&'a Journal>,
    /// And with [`Change::DefinedFields`] too.
    pub stepped_with_defined_fields: Option<&'a Journal>,
    /// Whatever else the reader should know.
    pub notes: &'a [String],
}

/// The one thing in which a rerun differs from the failing run.
#[derive(Clone, Debug)]
pub enum Change {
    /// These draws, all of one kind, are 0.
    WithoutDraws(Vec<Draw>),
    /// The scenario's script lacks the entry at this index, which does what the clause says.
    WithoutScripted(usize, String),
    /// Failed completions have true values in their undefined fields.
    DefinedFields,
    /// The failed completions of this QP report success.
    HiddenErrors(QpId),
    /// The NIC takes only the freedoms of a ConnectX.
    Mlx5,
}

/// A rerun that does not have the failure.
#[derive(Clone, Debug)]
pub struct Proof {
    pub change: Change,
    /// How the rerun fails, if it does.
    pub instead: Option<String>,
}

pub struct Explanation {
    /// The long form. Lines may hold guests' text, control characters included.
    pub lines: Vec<String>,
    /// The short form.
    pub brief: Brief,
    /// The events that the lines tell of, in order. The last is the failure.
    pub slice: Vec<EventId>,
    /// The one among them that is marked first.
    pub cause: EventId,
    /// The slice in Graphviz's language.
    pub dot: String,
    /// The turns whose instructions would add to the long form, each with the most steps.
    pub wanted_steps: BTreeMap<u64, u32>,
}

/// The diagnosis without its quotations, its list of events and the checks' findings.
#[derive(Default)]
pub struct Brief {
    /// That another profile does not have the failure.
    pub portability: Option<String>,
    pub causes: Vec<String>,
    pub seen: Vec<String>,
    pub fixes: Vec<String>,
    /// The checks whose findings may be harmless, and after which the program went on.
    pub outlived: Vec<Check>,
}

/// Nothing if the journal is not that of a failing run.
pub fn explain(facts: Facts<'_>) -> Option<Explanation> {
    let [undisturbed, watched] = [facts.undisturbed, facts.watched].map(|it| it.map(View::of));
    let case = Case::new(facts, undisturbed, watched)?;
    let diagnosis = Diagnosis::of(&case);
    let (lines, mut slice) = render::long(&case, &diagnosis);
    slice.push(case.failure);
    let marked =
        diagnosis.marks().find(|mark| slice.iter().any(|&it| std::ptr::eq(mark.event, it)));
    let cause = marked.map_or(case.failure, |mark| mark.event);
    let brief = Brief {
        portability: diagnosis.portability.clone(),
        causes: render::short(&diagnosis, Standing::Cause),
        seen: render::short(&diagnosis, Standing::Seen),
        outlived: diagnosis.with(Standing::Earlier).filter_map(|it| it.check).collect(),
        fixes: Vec::from_iter(diagnosis.helpful().filter_map(|it| it.help.clone())),
    };
    let wants_steps =
        !diagnosis.is_settled() || case.proof(|it| matches!(it, Change::DefinedFields)).is_some();
    Some(Explanation {
        wanted_steps: if wants_steps { code::plan(&case, &diagnosis) } else { BTreeMap::new() },
        lines,
        brief,
        dot: dot::of_slice(&case, &slice, cause),
        slice: slice.iter().map(|event| event.id).collect(),
        cause: cause.id,
    })
}

/// A failed completion that a rerun can hide, to see whether the failure needs it.
pub struct SuspectError {
    pub qp: QpId,
    /// The program has done nothing but complain and clean up since. So it is enough that the
    /// rerun gets further; otherwise the rerun has to pass.
    pub is_last_news: bool,
}

pub fn suspect_error(journal: &Journal) -> Option<SuspectError> {
    statements::suspect_error(&View::of(journal))
}
