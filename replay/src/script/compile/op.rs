//! One operation of a thread.

use std::time::Duration;

use rdmasim_model::{HostId, Opcode, SendFlags};

use super::{Compiler, check_new_name, find};
use crate::document::Step::Field;
use crate::document::{Mistake, require};
use crate::script::file::{Flag, Op, Service};
use crate::script::program::{Action, MAX_INLINE_BYTES, SendRequest, Slice, Verb, WORD};

/// So that a thread's sleeps together fit the virtual clock.
const MAX_SLEEP: Duration = Duration::from_secs(366 * 24 * 3600);

/// The parts of a post that differ between operations. Slices come with their field's name.
struct Post<'a> {
    opcode: Opcode,
    local: (&'a Option<String>, &'static str),
    value: Option<u64>,
    remote: Option<(&'a str, &'static str)>,
    operands: (u64, u64),
}

impl<'a> Post<'a> {
    fn sending(
        opcode: Opcode,
        from: &'a Option<String>,
        value: Option<u64>,
        to: Option<&'a str>,
    ) -> Self {
        Self {
            opcode,
            local: (from, "from"),
            value,
            remote: to.map(|to| (to, "to")),
            operands: (0, 0),
        }
    }

    fn fetching(
        opcode: Opcode,
        into: &'a Option<String>,
        remote: (&'a str, &'static str),
        operands: (u64, u64),
    ) -> Self {
        Self { opcode, local: (into, "into"), value: None, remote: Some(remote), operands }
    }
}

impl Compiler {
    pub(super) fn action(&mut self, host: HostId, op: &Op) -> Result<Action, Mistake> {
        use Opcode::{CompareSwap, FetchAdd, Read, Send, Write};
        let on = |compiler: &Self, qp, verb| Ok(Action::Verb(compiler.end(host, qp)?, verb));
        match op {
            Op::Write { to, from, value, flags, qp } => {
                self.post(host, qp, flags, Post::sending(Write, from, *value, Some(to)))
            }
            Op::Send { from, value, flags, qp } => {
                self.post(host, qp, flags, Post::sending(Send, from, *value, None))
            }
            Op::Read { from, into, flags, qp } => {
                self.post(host, qp, flags, Post::fetching(Read, into, (from, "from"), (0, 0)))
            }
            Op::FetchAdd { at, add, into, flags, qp } => {
                self.post(host, qp, flags, Post::fetching(FetchAdd, into, (at, "at"), (*add, 0)))
            }
            Op::CompareSwap { at, compare, swap, into, flags, qp } => self.post(
                host,
                qp,
                flags,
                Post::fetching(CompareSwap, into, (at, "at"), (*compare, *swap)),
            ),
            Op::PostReceive { into, qp } => {
                let buffer = self.slice_or_new(host, (into, "into"), WORD, 0)?;
                on(self, qp, Verb::PostReceive(buffer))
            }
            Op::WaitSends { qp } => on(self, qp, Verb::WaitSends),
            Op::WaitReceive { qp } => on(self, qp, Verb::WaitReceive),
            Op::PollReceive { name, qp } => {
                let name = self.observe(Some(name), name)?;
                on(self, qp, Verb::PollReceive(name))
            }
            Op::Arm { qp } => on(self, qp, Verb::Arm),
            Op::WaitEvent { qp } => on(self, qp, Verb::WaitEvent),
            Op::Modify { to, qp } => on(self, qp, Verb::Modify(*to)),
            Op::Deregister { memory } => {
                Ok(Action::Deregister(self.slice(host, memory, "memory")?.variable))
            }
            Op::Load { at, name } => {
                Ok(Action::Load(self.word(host, at)?, self.observe(name.as_ref(), at)?))
            }
            Op::Store { at, value } => Ok(Action::Store(self.word(host, at)?, *value)),
            Op::LockedAdd { at, add } => Ok(Action::LockedAdd(self.word(host, at)?, *add)),
            Op::Spin { at } => Ok(Action::Spin(self.word(host, at)?)),
            Op::TcpSend { to } => Ok(Action::TcpSend(self.host(to, "to")?)),
            Op::TcpReceive { from } => Ok(Action::TcpReceive(self.host(from, "from")?)),
            Op::Sleep { time } => {
                require(time.0 <= MAX_SLEEP, "time", || "a sleep lasts a year at most".to_owned())?;
                Ok(Action::Sleep(time.0))
            }
        }
    }

    fn post(
        &mut self,
        host: HostId,
        qp: &Option<String>,
        flags: &[Flag],
        post: Post,
    ) -> Result<Action, Mistake> {
        let end = self.end(host, qp)?;
        let (peer, opcode) = (&self.program.ends[end ^ 1], post.opcode);
        require(peer.settings.service == Service::Rc || !opcode.fetches(), "qp", || {
            format!("a UC QP has no {opcode}")
        })?;
        require(post.value.is_none() || post.local.0.is_none(), "value", || {
            "give `from` or `value`, not both".to_owned()
        })?;
        let remote =
            post.remote.map(|(name, field)| self.slice(peer.nic.host, name, field)).transpose()?;
        let bytes = remote.map_or(WORD, |remote| remote.bytes);
        require(bytes == WORD || !opcode.is_atomic(), "at", || {
            "an atomic acts on one word".to_owned()
        })?;
        let local = self.slice_or_new(host, post.local, bytes, post.value.unwrap_or(0))?;
        require(remote.is_none() || local.bytes == bytes, post.local.1, || {
            format!(
                "this has {} words, and the remote side has {}",
                local.bytes / WORD,
                bytes / WORD
            )
        })?;

        let has = |flag| flags.contains(&flag);
        let is_allowed = opcode.carries_data() || !has(Flag::Inline) && !has(Flag::Imm);
        require(is_allowed, "flags", || {
            "only a Send or a Write can be Inline or have Imm".to_owned()
        })?;
        let fits = local.bytes <= MAX_INLINE_BYTES || !has(Flag::Inline);
        require(fits, "flags", || {
            format!("at most {} words can be inline", MAX_INLINE_BYTES / WORD)
        })?;
        let opcode = match opcode {
            Opcode::Write if has(Flag::Imm) => Opcode::WriteWithImm,
            Opcode::Send if has(Flag::Imm) => Opcode::SendWithImm,
            plain => plain,
        };
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::FENCE, has(Flag::Fence));
        flags.set(SendFlags::INLINE, has(Flag::Inline));
        flags.set(SendFlags::SIGNALED, !has(Flag::Unsignaled));
        let (compare_add, swap) = post.operands;
        Ok(Action::Verb(
            end,
            Verb::Post(SendRequest { opcode, flags, local, remote, compare_add, swap }),
        ))
    }

    fn end(&self, host: HostId, name: &Option<String>) -> Result<usize, Mistake> {
        let numbered = self.program.ends.iter().enumerate();
        let own: Vec<_> = numbered.filter(|(_, end)| end.nic.host == host).collect();
        require(!own.is_empty(), "qp", || "this host has no connection".to_owned())?;
        let names: Vec<_> = own.iter().map(|(_, end)| &end.settings.name).collect();
        let position =
            name.as_ref().map_or(Ok(0), |name| find("connection", name, &names, "qp"))?;
        Ok(own[position].0)
    }

    /// `name` or `name[word]`, which must be on this host.
    fn slice(&self, host: HostId, text: &str, field: &'static str) -> Result<Slice, Mistake> {
        let indexed = text.strip_suffix(']').and_then(|text| text.split_once('['));
        let name = indexed.map_or(text, |(name, _)| name);
        let index = find("variable", name, &self.variable_names, field)?;
        let variable = &self.program.variables[index];
        require(variable.host == host, field, || {
            let [is_on, wanted] = [variable.host, host].map(|host| self.program.host_name(host));
            format!("`{name}` is on host `{is_on}`, and this needs memory of `{wanted}`")
        })?;
        let whole = Slice { variable: index, addr: variable.addr, bytes: variable.bytes };
        let words = variable.bytes / WORD;
        match indexed.map(|(_, word)| word.parse::<u32>()) {
            None => Ok(whole),
            Some(Ok(word)) if word < words => {
                Ok(Slice { addr: whole.addr + u64::from(word * WORD), bytes: WORD, ..whole })
            }
            Some(_) => Err(Mistake::new(
                [Field(field)],
                format!("`{name}` has the words 0 to {}", words - 1),
            )),
        }
    }

    fn slice_or_new(
        &mut self,
        host: HostId,
        (text, field): (&Option<String>, &'static str),
        bytes: u32,
        value: u64,
    ) -> Result<Slice, Mistake> {
        match text {
            Some(text) => self.slice(host, text, field),
            None => self.allocate(host, bytes, value),
        }
    }

    fn word(&self, host: HostId, text: &str) -> Result<Slice, Mistake> {
        let slice = self.slice(host, text, "at")?;
        require(slice.bytes == WORD, "at", || {
            format!("a CPU takes one word at a time, such as `{text}[0]`")
        })?;
        Ok(slice)
    }

    fn observe(&mut self, name: Option<&String>, fallback: &String) -> Result<String, Mistake> {
        name.map_or(Ok(()), |name| check_new_name(name, &self.observations))?;
        let name = name.unwrap_or(fallback);
        require(!self.observations.contains(name), "at", || {
            format!("`{name}` is observed twice: give one a `name`")
        })?;
        self.observations.push(name.clone());
        Ok(name.clone())
    }
}
