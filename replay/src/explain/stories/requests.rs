//! The program loses track of its own requests.

use std::collections::BTreeMap;

use rdmasim_model::{Completion, INJECTED, Note, QpState, RequestId, Status, WcFields, WorkQueue};

use super::{Story, errors};
use crate::explain::case::Case;
use crate::journal::{Event, SourceLine, What, wr_id_text};

/// A request's struct is taken to reach no further than this from its `wr_id`.
const STRUCT_REACH: u64 = 4096;

/// The failing host's last poll that gave a completion like this.
fn last_poll<'a>(
    case: &Case<'a>,
    is_it: impl Fn(&Completion) -> bool,
) -> Option<(&'a Event, RequestId, &'a Completion)> {
    let polls = case.before(case.failure).filter(|event| case.past.contains(event));
    let mut polls =
        polls.filter(|it| case.failing_host().is_none_or(|host| host == it.lane.host()));
    polls.find_map(|event| match event.note()? {
        Note::Polled { request, completion, .. } if is_it(completion) => {
            Some((event, *request, completion))
        }
        _ => None,
    })
}

/// Why the QP failed in the first place.
fn with_the_error<'a>(case: &Case<'a>, story: Story<'a>) -> Story<'a> {
    let root = errors::root_failure(case);
    let note = root.map(|(event, cause)| {
        format!("the first failure ({}) is another matter: {cause}", event.id)
    });
    story.steps([root.map(|(event, _)| event)]).note(note)
}

pub(super) fn undefined_field<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let instead = case.facts.without_undefined_fields?;
    let has_failed = |it: &Completion| it.status != Status::Success;
    let misleads = |it: &Completion| {
        has_failed(it)
            && (it.opcode != it.true_opcode as u32 || !it.written.contains(WcFields::OPCODE))
    };
    let (polled, request, _) = last_poll(case, misleads).or_else(|| last_poll(case, has_failed))?;
    let cause = format!(
        "{} acts on a field, such as opcode or byte_len, that is undefined in \
         the failed completion of a {}; with those fields filled in, the same \
         run {instead}",
        case.host(polled),
        case.kind_of(request)
    );
    let story = Story::new(cause)
        .mark(case.symptom(), "the junk leads here")
        .mark(polled, "this returns a failed completion")
        .steps([case.posting(request)])
        .rule("ERR-18: a failed completion defines only wr_id, status, qp_num and vendor_err")
        .assumed("that wc.opcode and wc.byte_len are valid whatever wc.status is")
        .fix(
            "unless status is IBV_WC_SUCCESS, read only those four fields; keep a \
             request's type in the request itself, or in its wr_id",
        );
    Some(with_the_error(case, Story { quotes: field_reads(case, polled), ..story }))
}

/// A load leaves no event, so this looks for it in the source of the functions that were running.
fn field_reads(case: &Case, polled: &Event) -> Vec<(SourceLine, String)> {
    const FIELDS: [&str; 4] = ["opcode", "byte_len", "imm_data", "wc_flags"];
    const MOST: usize = 2;
    let is_read = |code: &str, field: &str| {
        let is_code = !code.starts_with(['/', '*', '#']) && !code.contains("print");
        let uses = [".", "->"]
            .into_iter()
            .filter_map(|access| code.split_once(&format!("{access}{field}")));
        let is_assignment = |rest: &str| rest.starts_with('=') && !rest.starts_with("==");
        is_code && uses.into_iter().any(|(_, rest)| !is_assignment(rest.trim_start()))
    };
    let frames = case.symptom().into_iter().chain([polled]).flat_map(|it| case.places.frames(it));
    let mut reads: Vec<(SourceLine, String)> = Vec::new();
    for frame in frames.filter_map(|frame| frame.line.as_ref()) {
        let text = frame.read_file().unwrap_or_default();
        let mut found = Vec::from_iter((1..).zip(text.lines()).filter_map(|(number, code)| {
            let field = FIELDS.into_iter().find(|field| is_read(code.trim(), field))?;
            Some((SourceLine { number, ..frame.clone() }, format!("this reads {field}")))
        }));
        found.sort_by_key(|(line, _)| line.number.abs_diff(frame.number));
        found.retain(|read| !reads.contains(read));
        reads.extend(found);
    }
    reads.truncate(MOST);
    reads
}

/// A crash right after the poll of a completion that had waited in the CQ through a teardown.
pub(super) fn freed_request<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let ending = case.ending()?;
    let What::Ended { fault, is_killed, .. } = ending.what else { return None };
    let (polled, request, completion) = last_poll(case, |_| true)?;
    let destroyed = case
        .note_before(polled, |note| matches!(*note, Note::QpDestroyed(qp) if qp == completion.qp));
    let is_flush = completion.status == Status::Flushed;
    if destroyed.is_none() && !(is_flush && is_killed) {
        return None;
    }
    let wr_id = completion.wr_id;
    let posted = case.posting(request)?;
    let mut since_post =
        case.before_on(ending.lane.host(), ending).take_while(|it| it.id > posted.id);
    let freed = since_post.find(|event| match &event.what {
        What::Unmapped(range) | What::Freed(range) => range.contains(&wr_id),
        _ => false,
    });
    let is_proven =
        freed.is_some() || fault.is_some_and(|address| address.wrapping_sub(wr_id) < STRUCT_REACH);
    let earlier = case.note_before(freed.or(destroyed).unwrap_or(polled), |note| {
        let Note::Polled { completion: other, .. } = note else { return false };
        other.qp == completion.qp && other.status != Status::Success
    });
    let stopped =
        case.entering(completion.qp, QpState::Err, polled).filter(|it| it.lane.is_thread());
    let (host, kind) = (case.host(polled), case.kind_of(request));
    let when = if destroyed.is_some() { "after destroying its QP" } else { "that was flushed" };
    let verdict = if is_proven { "which it has freed" } else { "which it has probably freed" };
    let story = Story::new(format!(
        "{host} polls the completion of a {kind} {when}, and follows its \
         wr_id to a request {verdict}"
    ))
    .mark(freed, "this frees the request, whose completion is still to be polled")
    .mark(destroyed, "the QP's completions stay in the CQ")
    .mark(case.symptom(), "this uses the freed request")
    .mark(stopped, "this flushes the QP's requests")
    .steps([Some(polled), Some(posted), earlier])
    .rule(
        "FL-1, FL-7: when a QP fails, every outstanding request still gives a \
         completion of its own, and destroying the QP need not remove those",
    )
    .assumed("that no completion follows a QP's first error, or its teardown")
    .fix(
        "count outstanding requests, and free them only once all their \
         completions, flushed ones too, have been polled",
    );
    Some(with_the_error(case, story))
}

/// Repeats are legal (OK-1, OK-13), and suspect only in a queue whose receives otherwise differ.
pub(super) fn repeated_receive<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let identity = |id: RequestId| {
        let work = case.request(id)?.work;
        Some((id.queue, work.wr_id, work.buffer?.addr))
    };
    let mut latest: BTreeMap<_, RequestId> = BTreeMap::new();
    let receives = || case.requests().filter(|(_, request)| request.work.opcode.is_none());
    let (first, second) = receives().find_map(|(id, request)| {
        let earlier = latest.insert(identity(id)?, id)?;
        let polled = case.polling(id).filter(|polled| case.past.contains(polled))?;
        let overlaps = case.request(earlier)?.polled? > request.posted;
        let is_failing = case.failing_host().is_none_or(|host| host == polled.lane.host());
        (overlaps && is_failing && has_others(case, id.queue, request.work.wr_id))
            .then_some((earlier, id))
    })?;
    let wr_ids = receives().filter(|(id, _)| id.queue == first.queue && *id >= first).take(4);
    let wr_ids =
        Vec::from_iter(wr_ids.map(|(_, request)| wr_id_text(request.work.wr_id))).join(", ");
    let posted = case.posting(second)?;
    let refusal = case
        .after(posted)
        .find(|it| it.lane == posted.lane && matches!(it.what, What::Refused { .. }));
    let story = Story::new(format!(
        "{} posts the same buffer and wr_id twice to one receive queue, so \
         consecutive messages land in one buffer and complete wr_ids {wr_ids}",
        case.host(posted)
    ));
    let story = story
        .mark(posted, "this posts it again")
        .mark(case.posting(first), "the first RECV for that buffer")
        .steps([case.polling(first), case.polling(second), refusal])
        .rule(
            "RC-9, CQ-1: each message takes the oldest posted receive, whatever \
             request it answers",
        )
        .assumed("that each message goes to the next buffer")
        .fix(
            "post one RECV for each buffer, post it again only after its \
             completion, and check what ibv_post_recv returns",
        );
    Some(story)
}

fn has_others(case: &Case, queue: WorkQueue, wr_id: u64) -> bool {
    case.requests().any(|(id, request)| id.queue == queue && request.work.wr_id != wr_id)
}

/// The last call that was refused on the way to the failure, unless a later try worked.
pub(super) fn refusal<'a>(case: &Case<'a>) -> Option<Story<'a>> {
    let mut past = case.before(case.failure).filter(|event| case.past.contains(event));
    let (event, call) = past.find_map(|event| match event.what {
        What::Refused { call, ref reason, .. } if !reason.contains(INJECTED) => Some((event, call)),
        _ => None,
    })?;
    let is_post = call.contains("post");
    let is_success = |later: &Event| match later.note() {
        Some(Note::Posted { .. }) => is_post && later.stack == event.stack,
        _ => matches!(later.what, What::Called(it) if it == call),
    };
    if case.after(event).any(|later| later.lane.host() == event.lane.host() && is_success(later)) {
        return None;
    }
    let story = Story::new(case.sentence(event)).mark(event, "this is refused");
    if !is_post {
        let fix = "change the arguments, or the order of the calls, as the reason says; \
             take limits from the device and the port";
        let rule = "a call is refused if its arguments or the state of its objects forbid it";
        return Some(story.rule(rule).assumed(format!("that {call} succeeds")).fix(fix));
    }
    let last_post = case.before_on(event.lane.host(), event).find(|it| match it.note() {
        Some(Note::Posted { work, .. }) => work.opcode.is_none() == call.contains("recv"),
        _ => false,
    });
    let story = story
        .steps([last_post])
        .rule(
            "POST-2, CAP-4, CAP-5: a queue takes only what fits the capacities \
             that it was granted, and a request holds its slot until its \
             completion, or a later one, is polled",
        )
        .assumed("that the queue has room for this request")
        .fix(
            "count every posted request against the queue's depth, free its slot \
             only on its own queue's completion, and check each post's result",
        );
    Some(super::race::as_background(case, story))
}
