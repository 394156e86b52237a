//! Fills in default names, and refuses scenarios that make no sense.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use super::network::{MAX_HOSTS, MAX_PORTS_PER_HOST};
use super::{Check, Host, Scenario, TimeSpan};
use crate::document::Step::{Field, Index};
use crate::document::{Mistake, require, unknown_name};

/// A DNS label and `IBV_SYSFS_NAME_MAX` both allow this much.
const MAX_NAME_BYTES: usize = 63;
const MAX_SCRIPTED_FAULTS: usize = 10_000;
const MAX_DELAY: TimeSpan = TimeSpan(Duration::from_secs(3600));

impl Scenario {
    /// Names the hosts and NICs that have no name, and checks everything. The other methods
    /// rely on it.
    pub fn complete(mut self) -> Result<Self, Mistake> {
        self.add_idle_hosts()?;
        let count = self.hosts.len();
        require((1..=MAX_HOSTS).contains(&count), "hosts", || {
            format!("a scenario needs 1 to {MAX_HOSTS} hosts, and this one has {count}")
        })?;
        let mut names = BTreeMap::new();
        for (index, host) in self.hosts.iter_mut().enumerate() {
            complete_host(host, index)
                .and_then(|()| {
                    let is_new = names.insert(host.name.to_ascii_lowercase(), index).is_none();
                    require(is_new, "name", || format!("two hosts are called `{}`", host.name))
                })
                .map_err(|mistake| mistake.within(&[Field("hosts"), Index(index)]))?;
        }
        require(self.hosts.iter().any(|host| !host.daemon), "hosts", || {
            "every host is a daemon, so a run would end before it began".to_owned()
        })?;
        let is_both = |check: &&Check| self.deny.contains(check) && self.allow.contains(check);
        if let Some(both) = Check::ALL.iter().find(is_both) {
            let message = format!("`{both}` is both allowed and denied");
            return Err(Mistake::new([Field("deny")], message));
        }
        if let Some(index) = self.judge.iter().position(|name| self.host_named(name).is_none()) {
            let message = self.unknown_host(&self.judge[index]);
            return Err(Mistake::new([Field("judge"), Index(index)], message));
        }
        check_variables(&self.env)?;
        self.check_paths()?;
        self.check_links(&names)?;
        self.check_script()?;
        self.check_menu()?;
        self.check_starts()?;
        Ok(self)
    }

    /// Says that no host has this name, and suggests one.
    pub fn unknown_host(&self, name: &str) -> String {
        let known: Vec<_> = self.hosts.iter().map(|host| &host.name).collect();
        unknown_name("host", name, &known)
    }

    /// They get the NICs of the last host, so that they can reach it.
    fn add_idle_hosts(&mut self) -> Result<(), Mistake> {
        let Some(total) = self.total_hosts.take().map(usize::from) else { return Ok(()) };
        let given = self.hosts.len();
        require((given..=MAX_HOSTS).contains(&total), "total_hosts", || {
            format!("the number of hosts must be from the {given} that are given to {MAX_HOSTS}")
        })?;
        if let Some(nics) = self.hosts.last().map(|host| host.nics.clone()) {
            self.hosts.resize(total, Host { idle: true, nics, ..Host::running(Vec::new()) });
        }
        Ok(())
    }

    fn check_paths(&self) -> Result<(), Mistake> {
        check_path_names("shared_paths", &self.shared_paths)?;
        check_path_names("local_paths", &self.local_paths)?;
        let both = self.local_paths.iter().find(|path| self.shared_paths.contains(path));
        both.map_or(Ok(()), |path| {
            Err(Mistake::new([Field("local_paths")], format!("{path:?} is both shared and local")))
        })
    }

    fn check_links(&self, names: &BTreeMap<String, usize>) -> Result<(), Mistake> {
        let find = |name: &str, place: &[_]| {
            let found = names.get(&name.to_ascii_lowercase()).copied();
            found.ok_or_else(|| Mistake::new(place, self.unknown_host(name)))
        };
        check_delays(self.link.delay, self.link.jitter)
            .map_err(|mistake| mistake.within(&[Field("link")]))?;
        let mut pairs = BTreeSet::new();
        for (index, link) in self.links.iter().enumerate() {
            let (one, other) = &link.between;
            let mut check = || {
                let one_index = find(one, &[Field("between"), Index(0)])?;
                let other_index = find(other, &[Field("between"), Index(1)])?;
                let is_new = pairs.insert((one_index.min(other_index), one_index.max(other_index)));
                require(is_new, "between", || {
                    format!("the link between `{one}` and `{other}` is given twice")
                })?;
                check_delays(link.delay, link.jitter)
            };
            check().map_err(|mistake| mistake.within(&[Field("links"), Index(index)]))?;
        }
        Ok(())
    }

    fn check_script(&self) -> Result<(), Mistake> {
        require(self.script.len() <= MAX_SCRIPTED_FAULTS, "script", || {
            format!("a script has at most {MAX_SCRIPTED_FAULTS} faults")
        })?;
        for (index, fault) in self.script.iter().enumerate() {
            let place = [Field("script"), Index(index)];
            self.check_fault(fault).map_err(|mistake| mistake.within(&place))?;
        }
        Ok(())
    }
}

fn complete_host(host: &mut Host, position: usize) -> Result<(), Mistake> {
    if host.name.is_empty() {
        host.name = format!("host{}", position + 1);
    }
    check_name(&host.name)?;
    let is_address =
        host.name.parse::<Ipv4Addr>().is_ok() || host.name.eq_ignore_ascii_case("localhost");
    require(!is_address, "name", || format!("`{}` already stands for an address", host.name))?;
    if host.idle {
        require(host.command.is_empty() || host.command == [Host::SHELL], "command", || {
            format!("host `{}` is idle, so it takes no command", host.name)
        })?;
        (host.command, host.daemon) = (vec![Host::SHELL.to_owned()], true);
    }
    require(host.command.first().is_some_and(|program| !program.is_empty()), "command", || {
        format!("host `{}` has no program to run", host.name)
    })?;
    require(!host.command.iter().any(|word| word.contains('\0')), "command", || {
        "a command cannot hold a NUL character".to_owned()
    })?;
    check_path_names("directory", host.directory.as_slice())?;
    check_variables(&host.env)?;
    complete_nics(host)
}

fn check_path_names(field: &'static str, paths: &[String]) -> Result<(), Mistake> {
    require(paths.iter().all(|path| !path.is_empty() && !path.contains('\0')), field, || {
        "a path cannot be empty or hold a NUL character".to_owned()
    })
}

fn check_variables(variables: &BTreeMap<String, String>) -> Result<(), Mistake> {
    for (name, value) in variables {
        let is_valid = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
        require(is_valid, "env", || {
            format!("variable {name:?} needs a name without `=`, and cannot hold a NUL character")
        })?;
    }
    Ok(())
}

fn complete_nics(host: &mut Host) -> Result<(), Mistake> {
    let ports: usize = host.nics.iter().map(|nic| usize::from(nic.ports)).sum();
    require(!host.nics.is_empty() && ports <= MAX_PORTS_PER_HOST, "nics", || {
        format!("a host needs 1 to {MAX_PORTS_PER_HOST} ports in all, and this one has {ports}")
    })?;
    let mut names = BTreeSet::new();
    for (index, nic) in host.nics.iter_mut().enumerate() {
        if nic.name.is_empty() {
            nic.name = format!("mlx5_{index}");
        }
        let mut check = || {
            check_name(&nic.name)?;
            require(names.insert(nic.name.clone()), "name", || {
                format!("two NICs of this host are called `{}`", nic.name)
            })?;
            nic.check()
        };
        check().map_err(|mistake| mistake.within(&[Field("nics"), Index(index)]))?;
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), Mistake> {
    let is_valid = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    require(is_valid, "name", || {
        format!(
            "a name starts with a letter or digit, and has at most {MAX_NAME_BYTES} \
             letters, digits, `-`, `_` and `.`"
        )
    })
}

fn check_delays(delay: Option<TimeSpan>, jitter: Option<TimeSpan>) -> Result<(), Mistake> {
    [("delay", delay), ("jitter", jitter)].into_iter().try_for_each(|(field, span)| {
        require(span <= Some(MAX_DELAY), field, || format!("a {field} can be {MAX_DELAY} at most"))
    })
}
