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

use rdmasim_model::{HostId, QpId, SimTime};

use crate::journal::{EventId, Journal};
use crate::{Check, Draw, RecordedFailure};
use case::Case;
use statements::{Diagnosis, Standing};
pub use statements::{SuspectError, suspect_errors};

/// A failing run, and what its reruns have shown.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub journal: &'a Journal,
    pub failure: &'a RecordedFailure,
    /// What the failing host last wrote to standard error.
    pub last_words: Option<&'a str>,
    pub choices: u64,
    /// The changes that take the failure away.
    pub proofs: &'a [Proof],
    /// The rerun that passes without the last choice or scripted fault that the failure needs.
    pub undisturbed: Option<&'a Journal>,
    /// The same failure with every host's buffers watched.
    pub watched: Option<&'a Journal>,
    /// The same run with the steps of [`Explanation::wanted_steps`], and then with
    /// [`Change::DefinedFields`] too.
    pub stepped: [Option<&'a Journal>; 2],
    /// Whatever else the reader should know.
    pub notes: &'a [String],
}

/// The one thing in which a rerun differs from the failing run.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    WithoutDraw(Draw),
    /// The scenario's script lacks the entry at this index, which does what the clause says.
    WithoutScripted(usize, String),
    /// Failed completions have true values in their undefined fields.
    DefinedFields,
    /// The failed completions of this QP report success.
    HiddenErrors(QpId),
    /// So do the host's refused calls, from this time on.
    HiddenRefusals(HostId, SimTime),
    /// The NIC takes only the freedoms of a ConnectX.
    Mlx5,
}

/// A rerun that does not have the failure.
pub struct Proof {
    pub change: Change,
    /// How it ends, as in "passes".
    pub outcome: String,
    pub has_another_failure: bool,
}

pub struct Explanation {
    /// The long form. Lines may hold guests' text, control characters included.
    pub lines: Vec<String>,
    /// The short form: the failure with its causes, what was seen and its fixes.
    pub brief: RecordedFailure,
    /// The checks whose findings may be harmless, and were not shown to matter.
    pub unproved: Vec<Check>,
    /// The events that the lines tell of, in order. The last is the failure.
    pub slice: Vec<EventId>,
    /// The one among them that is marked first.
    pub cause: EventId,
    /// The slice in Graphviz's language.
    pub dot: String,
    /// The turns whose instructions would add to the long form, each with the most steps.
    pub wanted_steps: BTreeMap<u64, u32>,
}

/// Nothing if the journal is not that of a failing run.
pub fn explain(facts: Facts<'_>) -> Option<Explanation> {
    let case = Case::new(facts)?;
    let diagnosis = Diagnosis::of(&case);
    let (lines, mut slice) = render::long(&case, &diagnosis);
    slice.push(case.failure);
    let mut marked = diagnosis.marks().map(|mark| mark.event).filter(|event| case.has(event));
    let cause = marked.find(|event| slice.iter().any(|it| it.id == event.id));
    let cause = cause.unwrap_or(case.failure);
    let unproved = diagnosis.statements.iter().filter(|it| it.standing > Standing::Finding);
    Some(Explanation {
        wanted_steps: code::plan(&case, &diagnosis),
        lines,
        brief: render::short(&case, &diagnosis),
        unproved: unproved.filter_map(|it| it.check).collect(),
        dot: dot::of_slice(&case, &slice, cause),
        slice: slice.iter().map(|event| event.id).collect(),
        cause: cause.id,
    })
}
