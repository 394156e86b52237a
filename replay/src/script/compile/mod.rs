//! Resolves a script's names, and refuses a script that makes no sense.

mod op;

use std::net::Ipv4Addr;

use rdmasim_model::{Host, HostId, Loss, Nic, NicId, Opcode, Port};

use super::MAX_SCRIPT_DEPTH;
use super::file::{self, Connection, File};
use super::program::{
    Action, Allocation, BUILT_IN, End, MAX_STEPS, Program, Slice, Thread, Verb, WORD,
};
use crate::document::Step::{Field, Index};
use crate::document::{Mistake, require, unknown_name};

const MAX_HOSTS: usize = 16;
const MAX_NICS: u8 = 8;
const MAX_LISTED: usize = 64;
const MAX_WORDS: u32 = 1 << 17;
const MAX_HOST_BYTES: u64 = 16 << 20;
const CACHE_LINE: u64 = 64;

struct Compiler {
    program: Program,
    /// The names of the first variables. The others hold operands that the script left out.
    variable_names: Vec<String>,
    observations: Vec<String>,
}

pub(super) fn compile(file: &File) -> Result<Program, Mistake> {
    require((1..=MAX_HOSTS).contains(&file.hosts.len()), "hosts", || {
        format!("a script has 1 to {MAX_HOSTS} hosts")
    })?;
    require(file.depth <= MAX_SCRIPT_DEPTH, "depth", || {
        format!("the depth is at most {MAX_SCRIPT_DEPTH}")
    })?;
    let mut compiler = Compiler {
        program: Program::default(),
        variable_names: Vec::new(),
        observations: Vec::new(),
    };
    each("hosts", &file.hosts, |_, host| compiler.add_host(host))?;
    each("connections", &file.connections, |_, connection| compiler.connect(connection))?;
    if file.connections.is_empty() {
        compiler.connect(&Connection::default())?;
    }
    each("losses", &file.losses, |_, loss| compiler.add_loss(loss))?;
    each("hosts", &file.hosts, |index, host| {
        each("threads", &host.threads, |_, ops| compiler.add_thread(HostId(index as u16), ops))
    })?;
    compiler.post_receives()?;
    each("expect", &file.expect, |_, expectation| {
        expectation.outcome.0.keys().try_for_each(|name| {
            find("observation", name, &compiler.observations, "outcome").map(drop)
        })
    })?;
    Ok(compiler.program)
}

impl Compiler {
    fn add_host(&mut self, host: &file::ScriptHost) -> Result<(), Mistake> {
        check_new_name(&host.name, self.host_names())?;
        let hosts = &mut self.program.topology.hosts;
        let id = HostId(hosts.len() as u16);
        hosts.push(Host { name: host.name.clone(), nics: Vec::new() });
        self.observations.extend(BUILT_IN.map(|name| format!("{}.{name}", host.name)));
        each("memory", &host.memory, |_, variable| {
            check_new_name(&variable.name, &self.variable_names)?;
            let fits = (1..=MAX_WORDS).contains(&variable.words);
            require(fits, "words", || format!("a variable has 1 to {MAX_WORDS} words"))?;
            self.variable_names.push(variable.name.clone());
            let slice = self.allocate(id, variable.words * WORD, variable.value)?;
            self.program.variables[slice.variable].relaxed = variable.relaxed;
            Ok(())
        })
    }

    fn allocate(&mut self, host: HostId, bytes: u32, value: u64) -> Result<Slice, Mistake> {
        let variables = &mut self.program.variables;
        let last = variables.iter().rfind(|variable| variable.host == host);
        let addr =
            last.map_or(0, |last| last.addr + u64::from(last.bytes)).next_multiple_of(CACHE_LINE);
        if addr + u64::from(bytes) > MAX_HOST_BYTES {
            return Err(Mistake::new(
                [],
                format!("a host has at most {} MiB of memory", MAX_HOST_BYTES >> 20),
            ));
        }
        variables.push(Allocation { host, addr, bytes, value, relaxed: false });
        Ok(Slice { variable: variables.len() - 1, addr, bytes })
    }

    fn connect(&mut self, connection: &Connection) -> Result<(), Mistake> {
        if !connection.name.is_empty() {
            check_new_name(
                &connection.name,
                self.program.ends.iter().map(|end| &end.settings.name),
            )?;
        }
        for (field, value, most) in [
            ("nics", connection.nics.0.max(connection.nics.1).into(), u16::from(MAX_NICS) - 1),
            ("send_queue", connection.send_queue, MAX_STEPS as u16),
            ("timeout", connection.timeout.into(), 31),
            ("retry_cnt", connection.retry_cnt.into(), 7),
            ("rnr_retry", connection.rnr_retry.into(), 7),
        ] {
            require(value <= most, field, || format!("{value} is above the limit of {most}"))?;
        }
        let hosts = match &connection.between {
            Some((one, other)) => [self.host(one, "between")?, self.host(other, "between")?],
            None => [HostId(0), HostId(1)],
        };
        let distinct = hosts[0] != hosts[1] && hosts[1].index() < self.program.topology.hosts.len();
        require(distinct, "between", || "a connection joins two hosts".to_owned())?;
        let unready =
            connection.unready.as_ref().map(|name| self.host(name, "unready")).transpose()?;
        let is_an_end = unready.is_none_or(|host| hosts.contains(&host));
        require(is_an_end, "unready", || "this host is no end of the connection".to_owned())?;
        for (host, index) in hosts.into_iter().zip([connection.nics.0, connection.nics.1]) {
            let nics = &mut self.program.topology.hosts[host.index()].nics;
            for index in nics.len() as u8..=index {
                let port = Port::roce(Ipv4Addr::new(198, 18, index, host.0 as u8 + 1));
                nics.push(Nic::generic(format!("mlx5_{index}"), port));
            }
            let (nic, settings) = (NicId { host, index }, connection.clone());
            self.program.ends.push(End {
                nic,
                settings,
                ready: unready != Some(host),
                receives: Vec::new(),
            });
        }
        Ok(())
    }

    fn add_loss(&mut self, loss: &file::Loss) -> Result<(), Mistake> {
        let total = Loss::total(self.host(&loss.from, "from")?, self.host(&loss.to, "to")?);
        let file::Loss { after_packets, at_most, .. } = *loss;
        self.program.topology.losses.push(Loss { after_packets, at_most, ..total });
        Ok(())
    }

    fn add_thread(&mut self, host: HostId, ops: &[file::Op]) -> Result<(), Mistake> {
        let earlier = self.program.threads.iter().filter(|thread| thread.host == host);
        if earlier.map(|thread| thread.steps.len()).sum::<usize>() + ops.len() > MAX_STEPS {
            return Err(Mistake::new([], format!("a host has at most {MAX_STEPS} operations")));
        }
        let numbered = ops.iter().enumerate();
        let steps = numbered.map(|(index, op)| {
            self.action(host, op).map_err(|mistake| mistake.within(&[Index(index)]))
        });
        let steps = steps.collect::<Result<_, _>>()?;
        self.program.threads.push(Thread { host, steps });
        Ok(())
    }

    /// An end that posts no receive itself starts with one for each message that needs one.
    fn post_receives(&mut self) -> Result<(), Mistake> {
        for end in 0..self.program.ends.len() {
            if self.verbs_on(end).any(|verb| matches!(verb, Verb::PostReceive(_))) {
                continue;
            }
            let sizes = self.message_sizes(end ^ 1);
            if let Some(&largest) = sizes.iter().max() {
                let buffer = self.allocate(self.program.ends[end].nic.host, largest, 0)?;
                self.program.ends[end].receives = vec![buffer; sizes.len()];
            }
        }
        Ok(())
    }

    fn message_sizes(&self, sender: usize) -> Vec<u32> {
        let sizes = self.verbs_on(sender).filter_map(|verb| match verb {
            Verb::Post(request) if request.opcode.is_send() => Some(request.local.bytes),
            Verb::Post(request) if request.opcode == Opcode::WriteWithImm => Some(WORD),
            _ => None,
        });
        sizes.collect()
    }

    fn verbs_on(&self, end: usize) -> impl Iterator<Item = &Verb> {
        let actions = self.program.threads.iter().flat_map(|thread| &thread.steps);
        actions.filter_map(move |action| match action {
            Action::Verb(on, verb) if *on == end => Some(verb),
            _ => None,
        })
    }

    fn host_names(&self) -> impl Iterator<Item = &String> {
        self.program.topology.hosts.iter().map(|host| &host.name)
    }

    fn host(&self, name: &str, field: &'static str) -> Result<HostId, Mistake> {
        let names: Vec<_> = self.host_names().collect();
        find("host", name, &names, field).map(|index| HostId(index as u16))
    }
}

/// Goes through a list, and places a mistake in the item that has it.
fn each<T>(
    field: &'static str,
    items: &[T],
    mut visit: impl FnMut(usize, &T) -> Result<(), Mistake>,
) -> Result<(), Mistake> {
    require(items.len() <= MAX_LISTED, field, || {
        format!("this list has at most {MAX_LISTED} items")
    })?;
    let mut numbered = items.iter().enumerate();
    numbered.try_for_each(|(index, item)| {
        visit(index, item).map_err(|mistake| mistake.within(&[Field(field), Index(index)]))
    })
}

fn find(
    what: &str,
    name: &str,
    known: &[impl AsRef<str>],
    field: &'static str,
) -> Result<usize, Mistake> {
    let found = known.iter().position(|other| other.as_ref() == name);
    found.ok_or_else(|| Mistake::new([Field(field)], unknown_name(what, name, known)))
}

fn check_new_name<'a>(
    name: &str,
    taken: impl IntoIterator<Item = &'a String>,
) -> Result<(), Mistake> {
    let is_valid = (1..=32).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    require(is_valid, "name", || "a name is 1 to 32 letters, digits and `_`".to_owned())?;
    require(taken.into_iter().all(|other| other != name), "name", || {
        format!("the name `{name}` is taken")
    })
}
