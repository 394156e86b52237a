//! The values that decided a failure, and where they came from, as a rerun of single steps saw them.

use rdmasim_model::QpType;

use super::{Standing, Statement};
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, Role};

const GRH_BYTES: u64 = 40;

/// Marks what the deciding instruction was given, and the lines that those values came from.
pub(super) fn mark<'a>(case: &'a Case<'a>, end: &'a Event, mut it: Statement<'a>) -> Statement<'a> {
    let Some((run, step)) = case.facts.stepped.and_then(|run| Some((run, run.deciding_step(end)?)))
    else {
        return it;
    };
    let (label, inputs) = match (step.role, &step.inputs[..]) {
        (Role::Compare, [a, b, ..]) => (format!("this compares {a} with {b}"), vec![a, b]),
        (Role::Mask, [a, b, ..]) => (format!("this tests {a} against the mask {b}"), vec![a, b]),
        (Role::Fault, all @ [first, ..]) => {
            // An access that faults loads nothing, and a division has its divisor first.
            let used = all.iter().find(|it| it.is_index && (first.size == 0 || first.value != 0));
            let used = used.unwrap_or(first);
            (format!("the instruction that faults is given {used}"), vec![used])
        }
        _ => return it,
    };
    let place = run.line_of(step);
    it = it.mark_line(end, place, label);
    for input in inputs {
        let origin = run.origin_of(step, input).and_then(|it| run.line_of(it));
        let origin = origin.filter(|_| origin != place);
        it = it.mark_line(end, origin, format!("{input} comes from here"));
    }
    it
}

/// The nearest load from registered memory that fed that instruction, and who had written there.
pub(super) fn registered_read<'a>(case: &'a Case<'a>, end: &'a Event) -> Option<Statement<'a>> {
    let run = case.facts.stepped?;
    let read = run.registered_read(run.deciding_step(end)?, end)?;
    let store = read.input.from.and_then(|from| run.line_of(&run.steps[from]));
    let placed = read.placement.as_ref().and_then(|it| case.event(it.0.id));
    let it = Statement::new(case, Standing::Seen, run.describe_read(&read, end)?)
        .mark_line(end, run.line_of(read.step), format!("this reads byte {}", read.offset))
        .mark_line(end, store, "this stores that value")
        .mark(placed.and_then(|it| case.posting(it.request()?)), "that request is posted here")
        .steps([placed, read.owner.and_then(|it| case.posting(it.0))]);
    let qp = read.owner.filter(|it| it.1 < GRH_BYTES).and_then(|it| case.qp(qp_of(it.0)?));
    Some(match qp.map(|qp| qp.init.qp_type) {
        Some(QpType::Ud) => it.rule("UD-2: a datagram's payload starts 40 bytes into its buffer"),
        _ => it,
    })
}
