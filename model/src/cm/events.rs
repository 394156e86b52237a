//! Event channels (CM-15).

use std::collections::VecDeque;

use super::endpoint::Phase;
use super::{Channel, Cm, Event, EventKind, Id, Membership, Params};
use crate::{AhAttr, Env, Errno, HostId, Outcome};

#[derive(Clone)]
pub(super) struct Queue {
    pub host: HostId,
    entries: VecDeque<Entry>,
}

#[derive(Clone)]
struct Entry {
    /// The id that it counts against: for a CONNECT_REQUEST, the listener.
    owner: Id,
    membership: Option<Membership>,
    event: Event,
}

/// An event that is not yet addressed to anyone.
#[derive(Clone)]
pub(super) struct News {
    pub kind: EventKind,
    pub status: i32,
    pub params: Params,
    pub address: AhAttr,
    pub cause: Option<String>,
}

impl News {
    pub fn of(kind: EventKind) -> Self {
        Self { kind, status: 0, params: Params::default(), address: AhAttr::default(), cause: None }
    }

    pub fn failure(kind: EventKind, status: i32, cause: String) -> Self {
        Self { status, cause: Some(cause), ..Self::of(kind) }
    }
}

impl Cm {
    pub fn open_channel(&mut self, host: HostId) -> Channel {
        self.channels_made += 1;
        let channel = Channel(self.channels_made);
        self.channels.insert(channel, Queue { host, entries: VecDeque::new() });
        channel
    }

    /// CM-14: destroys its ids, as the exit of its process does.
    pub fn close_channel(&mut self, env: &mut Env, channel: Channel) {
        let ids = self.endpoints.iter().filter(|(_, endpoint)| endpoint.channel == Some(channel));
        for id in ids.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.destroy(env, id);
        }
        self.channels.remove(&channel);
    }

    /// The event that [`Self::get_event`] gives next.
    pub fn peek_event(&self, channel: Channel) -> Option<&Event> {
        self.channels.get(&channel)?.entries.front().map(|entry| &entry.event)
    }

    pub fn get_event(&mut self, channel: Channel) -> Option<Event> {
        let Entry { owner, membership, event } =
            self.channels.get_mut(&channel)?.entries.pop_front()?;
        self.live(owner).events_fetched += 1;
        if event.kind == EventKind::ConnectRequest {
            self.live(owner).backlog += 1;
            self.live(event.id).channel = Some(channel);
        }
        if let Some(member) = membership.and_then(|membership| self.members.get_mut(&membership)) {
            member.events_fetched += 1;
        }
        Some(event)
    }

    /// A channel that has got an event since this was last asked.
    pub fn next_stirred(&mut self) -> Option<(HostId, Channel)> {
        self.stirred.pop()
    }

    /// Moves the id and its unfetched events. Gives how many of its events were fetched.
    pub fn migrate_id(&mut self, id: Id, to: Channel) -> Outcome<u32> {
        self.endpoint(id)?;
        self.queue(to)?;
        for entry in self.take_entries(id, |_| true) {
            self.enqueue(to, entry);
        }
        let endpoint = self.live(id);
        endpoint.channel = Some(to);
        Ok(endpoint.events_fetched)
    }

    /// What the channel's ids could yet be told about, as phrases for a stall's report.
    pub fn occupations(&self, channel: Channel) -> impl Iterator<Item = String> {
        let endpoints =
            self.endpoints.values().filter(move |endpoint| endpoint.channel == Some(channel));
        endpoints.map(|endpoint| {
            let doing = endpoint.phase.describe();
            match (endpoint.route.local, endpoint.route.remote) {
                (Some(local), _) if endpoint.phase == Phase::Listening => {
                    format!("an id {doing} on {local}")
                }
                (_, Some(remote)) => format!("the id for {remote} {doing}"),
                _ => format!("an id {doing}"),
            }
        })
    }

    pub(super) fn queue(&self, channel: Channel) -> Outcome<&Queue> {
        self.channels.get(&channel).ok_or_else(|| Errno::Invalid.because("the channel is closed"))
    }

    pub(super) fn tell(&mut self, id: Id, news: News) {
        self.tell_about(id, id, None, news);
    }

    pub(super) fn tell_about(
        &mut self,
        owner: Id,
        id: Id,
        membership: Option<Membership>,
        news: News,
    ) {
        let member = membership.and_then(|membership| self.members.get(&membership));
        let member_context = member.map(|member| member.context);
        let endpoint = self.live(owner);
        let (Some(channel), Some(context)) =
            (endpoint.channel, member_context.or(endpoint.context))
        else {
            return;
        };
        let News { kind, status, params, address, cause } = news;
        let datagram = endpoint.is_datagram().then_some(address);
        let event = Event { kind, id, context, status, params, datagram, cause };
        self.enqueue(channel, Entry { owner, membership, event });
    }

    /// Drops the id's unfetched events. Gives the new ids that those would have announced.
    pub(super) fn drop_events(&mut self, id: Id) -> Vec<Id> {
        let dropped = self.take_entries(id, |_| true).into_iter();
        dropped.map(|entry| entry.event.id).filter(|&subject| subject != id).collect()
    }

    pub(super) fn drop_events_of_member(&mut self, id: Id, membership: Membership) {
        self.take_entries(id, |entry| entry.membership == Some(membership));
    }

    fn take_entries(&mut self, owner: Id, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let channel = self.live(owner).channel;
        let Some(queue) = channel.and_then(|channel| self.channels.get_mut(&channel)) else {
            return Vec::new();
        };
        let (taken, kept): (VecDeque<_>, _) =
            queue.entries.drain(..).partition(|entry| entry.owner == owner && wanted(entry));
        queue.entries = kept;
        taken.into()
    }

    fn enqueue(&mut self, channel: Channel, entry: Entry) {
        if let Some(queue) = self.channels.get_mut(&channel) {
            queue.entries.push_back(entry);
            self.stirred.push((queue.host, channel));
        }
    }
}
