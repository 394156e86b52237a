//! Loads that a rerun of single steps has seen, beside what the NIC did to the same memory.

use rdmasim_model::{Note, QpType};

use super::{Mark, Statement, lessons};
use crate::explain::case::Case;
use crate::explain::view::qp_of;
use crate::journal::{Event, Journal};

const GRH_BYTES: u64 = 40;

/// The program's first load of 32 bits that finds another value once failed completions are whole.
pub(super) fn of_undefined_field<'a>(case: &'a Case<'a>, event: &'a Event) -> Option<Mark<'a>> {
    let [Some(run), Some(rerun)] = case.facts.stepped else { return None };
    let own = |run: &'a Journal, turn: u64| {
        let steps = run.steps.iter().enumerate().filter(move |it| it.1.turn.number == turn);
        steps.filter(|it| run.own_lines(it.1).next().is_some())
    };
    let turns =
        run.steps.chunk_by(|a, b| a.turn.number == b.turn.number).map(|it| it[0].turn.number);
    let pairs = turns.flat_map(|turn| {
        let pairs = own(run, turn).zip(own(rerun, turn));
        pairs.take_while(|((_, a), (_, b))| run.own_lines(a).eq(rerun.own_lines(b)))
    });
    let mut loads = pairs.filter_map(|((index, a), (_, b))| Some((index, a.load?, b.load?)));
    let (index, junk, truth) = loads.find(|(_, a, b)| a.size == 4 && a.value != b.value)?;
    let label = format!("this reads {junk}, and {truth} in the rerun");
    Some(Mark::new(case, event, label).at(run.line_of(index)))
}

/// The failing thread's last load from registered memory, and the request that had written there.
pub(super) fn registered_read<'a>(case: &'a Case<'a>) -> Option<Statement<'a>> {
    let (run, end) = (case.facts.stepped[0].filter(|it| !it.has_gaps())?, *case.ends().first()?);
    let mut regions = case.regions(end.lane.host(), end);
    regions.retain(|(event, keys, _)| {
        let ended =
            case.note_after(event, |it| matches!(it, Note::Deregistered(key) if *key == keys.lkey));
        case.shares_memory(event, end) && ended.is_none_or(|it| it.id > end.id)
    });
    // Only the turn of its last progress and those after it are near enough.
    let progress = case.before_in_lane(end).find(|it| it.what.is_progress())?;
    let start = case.turns.iter().rfind(|it| it.lane == end.lane && it.after < progress.id)?.after;
    let steps = run.steps.iter().enumerate().rev();
    let mut near = steps
        .filter(|(_, it)| it.turn.lane == end.lane && (start..end.id).contains(&it.turn.after));
    let (index, after, load, (_, keys, region)) = near.find_map(|(index, step)| {
        let (load, after) = (step.load?, step.turn.after);
        let mut known = regions.iter().filter(|it| it.0.id <= after);
        Some((
            index,
            after,
            load,
            *known.find(|it| load.address.wrapping_sub(it.2.addr) < it.2.length)?,
        ))
    })?;
    let earlier = case.before(end).filter(|it| it.id <= after && case.shares_memory(it, end));
    let placements = earlier.clone().filter_map(|event| {
        let Note::Placed { request, addr, length, .. } = *event.note()? else { return None };
        let end = (addr + u64::from(length)).saturating_sub(region.addr).min(region.length);
        Some((event, request, addr.saturating_sub(region.addr)..end)).filter(|it| !it.2.is_empty())
    });
    let offset = load.address - region.addr;
    let nearest = (placements.clone()).min_by_key(|(.., it)| {
        it.start.saturating_sub(offset) + (offset + 1).saturating_sub(it.end)
    });
    let value = if load.size <= 8 { load.to_string() } else { format!("{} bytes", load.size) };
    let mut text =
        format!("{} reads {value} at byte {offset} of a registered region; ", case.actor(end));
    if let Some((_, request, bytes)) = &nearest {
        let all = placements.clone().filter(|it| it.1 == *request).map(|it| it.2);
        let all = all.fold(bytes.clone(), |all, it| all.start.min(it.start)..all.end.max(it.end));
        let (host, kind) = (case.host(case.posting(*request)?), case.kind_of(*request));
        text += if bytes.contains(&offset) {
            "the last request to write that byte"
        } else {
            "no request had written that byte, and the nearest"
        };
        text += &format!(" was {host}'s {kind}, within bytes {} to {}", all.start, all.end - 1);
    } else {
        text += "no request had written to that region";
    }
    let pending = case.before(end).filter(|it| it.id <= after).find(|event| {
        event.posted().is_some_and(|(request, work)| {
            work.opcode.is_some_and(|it| it.is_write())
                && work.rkey == keys.rkey
                && region.iova.wrapping_add(offset).wrapping_sub(work.remote_addr) < work.length
                && !placements.clone().any(|it| it.1 == request && it.2.contains(&offset))
        })
    });
    if let Some(post) = pending {
        let host = case.host(post);
        text += &format!("; a WRITE of {host} for that address and key had not written it");
    }
    let owner = earlier.filter_map(Event::posted).find_map(|(request, work)| {
        let buffer = work.buffer.filter(|_| work.opcode.is_none_or(|it| it.fetches()))?;
        let within = load.address.wrapping_sub(buffer.addr);
        (within < buffer.length.into()).then_some((request, within))
    });
    if let Some((request, within)) = owner {
        let is_polled = case.polling(request).is_some_and(|it| it.id < end.id);
        let state = if is_polled { "" } else { ", whose completion is not yet polled" };
        let written = nearest.as_ref().zip(case.posting(request));
        let is_later = written.is_some_and(|(placement, post)| placement.0.id < post.id);
        let since = if is_later { ", posted since" } else { "" };
        let name = case.request_name(request);
        text += &format!("; it is byte {within} of a buffer of {name}{since}{state}");
    }
    let it = Statement::seen(case, text)
        .with(Mark::new(case, end, format!("this reads byte {offset}")).at(run.line_of(index)))
        .mark(nearest.as_ref().and_then(|it| case.posting(it.1)), "this posts that request")
        .mark(pending, "this posts the WRITE for that address")
        .steps([nearest.map(|it| it.0), pending, owner.and_then(|it| case.posting(it.0))]);
    let qp = owner.filter(|it| it.1 < GRH_BYTES).and_then(|it| case.qp(qp_of(it.0)?));
    let is_datagram = qp.is_some_and(|qp| qp.init.qp_type == QpType::Ud);
    let lesson = if is_datagram { lessons::GRH } else { it.lesson };
    Some(Statement { is_minor: true, lesson, ..it })
}
