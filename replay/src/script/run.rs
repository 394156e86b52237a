//! One run of a script.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rdmasim_model::{
    Chance, Choice, Completion, CqId, Entity, Env, HostId, Outcome, Profile, SimTime, SpaceId,
    Status,
};

use super::Observations;
use super::cluster::{Cluster, Ram};
use super::program::{Action, Program, Slice, Verb};

/// What an operation takes by itself.
const STEP: Duration = Duration::from_nanos(10);
/// The values of `ThreadDelay`, drawn before each operation, and of `TcpDelay`, in microseconds.
pub(super) const THREAD_DELAYS: [u64; 5] = [0, 1, 5, 50, 2000];
pub(super) const TCP_DELAYS: [u64; 2] = [20, 200];

/// Where a thread is: at an operation that it tries from this time on.
#[derive(Clone, Copy)]
struct Cursor {
    step: usize,
    from: SimTime,
}

/// The `wr_id` of an end's last request, and that of its last send completion.
#[derive(Clone, Copy, Default)]
struct Sends {
    posted: u64,
    completed: u64,
}

struct Run<'a> {
    program: &'a Program,
    cluster: Cluster<'a>,
    env: Env<'a>,
    sends: Vec<Sends>,
    /// By sender and receiver, when each segment arrives.
    segments: BTreeMap<(HostId, HostId), VecDeque<SimTime>>,
    seen: Observations,
}

pub(super) fn run(program: &Program, profile: Profile, chance: &mut dyn Chance) -> Observations {
    let mut env = Env { now: SimTime::ZERO, chance, memory: &mut Ram::new(program) };
    let cluster =
        Cluster::new(program, profile, &mut env).expect("the script's settings were checked");
    let sends = vec![Sends::default(); program.ends.len()];
    let mut run = Run {
        program,
        cluster,
        env,
        sends,
        segments: BTreeMap::new(),
        seen: Observations::default(),
    };
    let threads = 0..program.threads.len();
    let mut cursors: Vec<_> = threads.map(|thread| run.arrive(thread, 0, Duration::ZERO)).collect();
    while run.take_instant(&mut cursors) {}
    for (thread, cursor) in program.threads.iter().zip(cursors) {
        if cursor.step < thread.steps.len() {
            *run.built_in(thread.host, "hung") += 1;
        }
    }
    run.seen
}

impl Run<'_> {
    /// Lets the model and each thread do what is due, and moves on to the next instant. Gives
    /// false if there is none.
    fn take_instant(&mut self, cursors: &mut [Cursor]) -> bool {
        let now = self.env.now;
        self.cluster.model.advance(&mut self.env);
        let mut moved = false;
        for (index, (thread, cursor)) in self.program.threads.iter().zip(&mut *cursors).enumerate()
        {
            if let Some(action) = thread.steps.get(cursor.step).filter(|_| cursor.from <= now)
                && let Some(took) = self.attempt(thread.host, action)
            {
                (*cursor, moved) = (self.arrive(index, cursor.step + 1, took), true);
            }
        }
        let threads = self.program.threads.iter().zip(&*cursors);
        let mut unfinished =
            threads.filter(|(thread, cursor)| cursor.step < thread.steps.len()).peekable();
        if unfinished.peek().is_none() {
            return false;
        }
        let wakings = unfinished
            .map(|(_, cursor)| cursor.from)
            .chain(self.segments.values().flatten().copied());
        // What a thread has just stored may be what an earlier one spins on.
        let waking = wakings.chain(moved.then_some(now + STEP)).filter(|&time| time > now).min();
        let model = &self.cluster.model;
        let deadline = model.next_deadline().filter(|_| waking.is_some() || !model.is_quiescent());
        waking.into_iter().chain(deadline).min().map(|next| self.env.now = next).is_some()
    }

    fn arrive(&mut self, index: usize, step: usize, took: Duration) -> Cursor {
        let thread = &self.program.threads[index];
        let mut from = self.env.now + took;
        if step < thread.steps.len() {
            let entity = Entity { host: thread.host, object: index as u32 };
            from = from + self.draw(Choice::ThreadDelay, entity, &THREAD_DELAYS);
        }
        Cursor { step, from }
    }

    fn draw(&mut self, choice: Choice, entity: Entity, micros: &[u64]) -> Duration {
        let value = self.env.chance.draw(choice, entity, micros.len() as u32);
        let delay = Duration::from_micros(micros[value as usize]);
        if value != 0 {
            self.cluster.model.excuse_delay(self.env.now + delay);
        }
        delay
    }

    /// Gives how long the operation takes, or `None` if it has to wait.
    fn attempt(&mut self, host: HostId, action: &Action) -> Option<Duration> {
        let done = self.perform(host, action).unwrap_or_else(|refusal| {
            *self.built_in(host, "refused") = refusal.errno as u64;
            true
        });
        match *action {
            Action::Sleep(time) => Some(time.max(STEP)),
            _ => done.then_some(STEP),
        }
    }

    /// Gives false if it has to wait.
    fn perform(&mut self, host: HostId, action: &Action) -> Outcome<bool> {
        match *action {
            Action::Verb(end, ref verb) => return self.verb(host, end, verb),
            Action::Deregister(variable) => self.cluster.deregister(&mut self.env, variable)?,
            Action::Load(slice, ref name) => {
                let value = self.load(host, slice);
                self.seen.0.insert(name.clone(), value);
            }
            Action::Store(slice, value) => self.store(host, slice, value),
            Action::LockedAdd(slice, amount) => {
                let sum = self.load(host, slice).wrapping_add(amount);
                self.store(host, slice, sum);
            }
            Action::Spin(slice) => return Ok(self.load(host, slice) != 0),
            Action::TcpSend(to) => {
                let delay =
                    self.draw(Choice::TcpDelay, Entity { host, object: to.0.into() }, &TCP_DELAYS);
                self.segments.entry((host, to)).or_default().push_back(self.env.now + delay);
            }
            Action::TcpReceive(from) => {
                let segments = self.segments.entry((from, host)).or_default();
                let arrived = segments.front().is_some_and(|&arrival| arrival <= self.env.now);
                return Ok(arrived && segments.pop_front().is_some());
            }
            Action::Sleep(_) => {}
        }
        Ok(true)
    }

    /// Gives false if it has to wait.
    fn verb(&mut self, host: HostId, end: usize, verb: &Verb) -> Outcome<bool> {
        let (qp, env) = (self.cluster.qps[end], &mut self.env);
        match *verb {
            Verb::Post(ref request) => {
                self.cluster.post(env, end, self.sends[end].posted + 1, request)?;
                self.sends[end].posted += 1;
            }
            Verb::PostReceive(buffer) => self.cluster.post_receive(env, end, buffer)?,
            Verb::WaitSends => {
                while let Some(Completion { wr_id, .. }) = self.poll(host, qp.send_cq)? {
                    if wr_id <= std::mem::replace(&mut self.sends[end].completed, wr_id) {
                        *self.built_in(host, "misordered") += 1;
                    }
                }
                return Ok(self.sends[end].completed == self.sends[end].posted);
            }
            Verb::WaitReceive => return Ok(self.poll(host, qp.receive_cq)?.is_some()),
            Verb::PollReceive(ref name) => {
                let found = self.poll(host, qp.receive_cq)?.is_some();
                self.seen.0.insert(name.clone(), found.into());
            }
            Verb::Arm => self.cluster.model.req_notify_cq(qp.receive_cq, false)?,
            Verb::WaitEvent => return Ok(self.cluster.model.get_cq_event(qp.channel)?.is_some()),
            Verb::Modify(goal) => self.cluster.modify(env, end, goal)?,
        }
        Ok(true)
    }

    fn poll(&mut self, host: HostId, cq: CqId) -> Outcome<Option<Completion>> {
        let mut found = Vec::new();
        self.cluster.model.poll_cq(cq, 1, &mut found)?;
        if let Some(failed) =
            found.first().filter(|completion| completion.status != Status::Success)
        {
            *self.built_in(host, "errors") += 1;
            let first = self.built_in(host, "status");
            if *first == 0 {
                *first = failed.status as u64;
            }
        }
        Ok(found.pop())
    }

    fn built_in(&mut self, host: HostId, name: &str) -> &mut u64 {
        self.seen.0.entry(format!("{}.{name}", self.program.host_name(host))).or_default()
    }

    fn load(&mut self, host: HostId, slice: Slice) -> u64 {
        let mut word = [0; 8];
        let loaded = self.env.memory.read(SpaceId(host.0.into()), slice.addr, &mut word);
        loaded.expect("a slice lies in its host's memory");
        u64::from_ne_bytes(word)
    }

    fn store(&mut self, host: HostId, slice: Slice, value: u64) {
        let stored =
            self.env.memory.write(SpaceId(host.0.into()), slice.addr, &value.to_ne_bytes());
        stored.expect("a slice lies in its host's memory");
    }
}
