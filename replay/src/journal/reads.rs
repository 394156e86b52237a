//! Sets a load that single steps have seen beside what the NIC did to the same memory.

use std::ops::Range;

use rdmasim_model::{Note, RequestId};

use super::{Event, Input, Journal, Step};

pub struct RegisteredRead<'a> {
    pub step: &'a Step,
    pub input: &'a Input,
    /// From the start of the region.
    pub offset: u64,
    /// The last placement at that byte, or else the nearest, with its bytes of the region.
    pub placement: Option<(&'a Event, Range<u64>)>,
    /// The last receive, READ or atomic whose buffer holds that byte, and the offset in the buffer.
    pub owner: Option<(RequestId, u64)>,
}

impl Journal {
    /// The nearest load from registered memory that fed `step`, which comes before `end`.
    pub fn registered_read<'a>(
        &'a self,
        step: &'a Step,
        end: &Event,
    ) -> Option<RegisteredRead<'a>> {
        let host = Some(end.lane.host()).filter(|_| !self.has_gaps())?;
        let regions = Vec::from_iter(self.regions(host, end).map(|(.., range)| range));
        let sources = self.sources_of(step, |input| !input.is_index).into_iter();
        let mut loads = sources.flat_map(|step| step.inputs.iter().map(move |it| (step, it)));
        let (step, input, address, region) = loads.find_map(|(step, input)| {
            let address = input.address?;
            let region = regions.iter().find(|it| address.wrapping_sub(it.addr) < it.length)?;
            Some((step, input, address, region))
        })?;
        let (offset, is_earlier) = (address - region.addr, |it: &Event| it.id <= step.turn.after);
        let placements =
            self.before_on(host, end).filter(|it| is_earlier(it)).filter_map(|event| {
                let Note::Placed { addr, length, .. } = *event.note()? else { return None };
                let end = (addr + u64::from(length)).saturating_sub(region.addr).min(region.length);
                Some((event, addr.saturating_sub(region.addr)..end)).filter(|it| !it.1.is_empty())
            });
        let placement = placements.min_by_key(|(_, bytes)| {
            bytes.start.saturating_sub(offset) + (offset + 1).saturating_sub(bytes.end)
        });
        let owners = self.before_on(host, end).filter_map(|event| {
            let Note::Posted { request, work } = *event.note()? else { return None };
            let buffer = work.buffer.filter(|_| work.opcode.is_none_or(|it| it.fetches()))?;
            let within =
                address.checked_sub(buffer.addr).filter(|&it| it < buffer.length.into())?;
            Some((event, (request, within)))
        });
        // One from the step's own turn may have been posted after it, and so comes second.
        let owner = owners.clone().find(|it| is_earlier(it.0)).or(owners.last()).map(|it| it.1);
        Some(RegisteredRead { step, input, offset, placement, owner })
    }

    /// As in "host1 reads 7 at byte 8 of a registered region; the last request to put bytes there...".
    pub fn describe_read(&self, read: &RegisteredRead, end: &Event) -> Option<String> {
        let &RegisteredRead { step, input, offset, ref placement, owner } = read;
        let value = if input.size <= 8 { format!("{input} ") } else { String::new() };
        let actor = self.lane_name(step.turn.lane);
        let mut text = format!("{actor} reads {value}at byte {offset} of a registered region; ");
        if let Some((placed, bytes)) = placement {
            let request = placed.request()?;
            let (host, kind) = (self.host(self.posting(request)?), self.kind_of(request));
            text += match bytes.contains(&offset) {
                true => "the last request to put bytes there",
                false => "no request had put bytes there, and the nearest",
            };
            text += &format!(" was {host}'s {kind}, at bytes {} to {}", bytes.start, bytes.end - 1);
        } else {
            text += "no request had put bytes in that region";
        }
        if let Some((request, within)) = owner {
            text +=
                &format!("; it is byte {within} of the buffer of {}", self.request_name(request));
            if self.polling(request).is_none_or(|it| it.id > end.id) {
                text += ", whose completion is not yet polled";
            }
        }
        Some(text)
    }
}
