//! `rdmasim run`

use std::ops::RangeInclusive;
use std::path::Path;

use rdmasim_replay::{Faults, Nic};
use rustix::fs::Access;

use super::arguments::{FaultLevel, RunArguments};
use super::live::{self, LiveReport};
use super::{Status, complain, print_json, reporter};
use crate::campaign::{self, Keeping, Outcome, Plan};
use crate::error::Error;
use crate::report::text::{self, GuestOutput};
use crate::report::{coverage, json, surroundings};
use crate::subject::Subject;

pub(super) fn run(arguments: &RunArguments) -> Result<Status, Error> {
    let plan = Plan { termination: live::termination()?, ..plan(arguments)? };
    let subject = subject(arguments)?;
    let outcome = if arguments.json {
        let outcome = campaign::run(&subject, &plan)?;
        let mut object = json::outcome(&outcome);
        surroundings::add_to_json(&mut object, &subject, &outcome);
        print_json(&object)?;
        outcome
    } else {
        // Of one ordinary seed, the guests' output says more.
        let scenario = &subject.scenario;
        let is_plain = scenario.script.is_empty() && scenario.fault_level() <= Faults::Legal;
        let shows_coverage = !is_plain || !plan.is_single_seed();
        run_and_report(&subject, plan, shows_coverage)?
    };
    if let Some(unsaved) = outcome.failures.iter().find_map(|case| case.replay.as_ref().err()) {
        complain(unsaved);
    }
    Ok(Status::of(&outcome))
}

pub(super) fn run_and_report(
    subject: &Subject,
    plan: Plan,
    shows_coverage: bool,
) -> Result<Outcome, Error> {
    let report = LiveReport::new(reporter(&subject.scenario, GuestOutput::of(&plan)));
    let outcome = campaign::run(subject, &Plan { listener: Some(&report), ..plan })?;
    let mut closing =
        if shows_coverage { coverage::lines(&outcome.observations) } else { Vec::new() };
    closing.extend(surroundings::lines(subject, &outcome));
    closing.extend(text::conclusion(&outcome));
    report.finish(&outcome, &closing)?;
    Ok(outcome)
}

pub(super) fn plan(arguments: &RunArguments) -> Result<Plan<'_>, Error> {
    arguments.out.as_deref().map(check_writable).transpose()?;
    nics(arguments)?;
    let default = Plan::default();
    let seeds = seeds(arguments)?.unwrap_or(default.seeds.clone());
    Ok(Plan {
        shows_progress: !arguments.json && seeds.start() != seeds.end(),
        keeping: match (arguments.shard, &arguments.out) {
            (None, _) if seeds.start() == seeds.end() => Keeping::Never,
            (None, None) => Keeping::UntilDone,
            _ => Keeping::Always,
        },
        seeds,
        shard: arguments.shard,
        time_limit: arguments.time_limit.map(|limit| limit.0),
        keep_going: arguments.keep_going,
        checks_determinism: arguments.check_determinism,
        files_out: None,
        jobs: arguments.jobs.map_or(default.jobs, usize::from),
        out: arguments.out.as_deref().unwrap_or(default.out),
        ..default
    })
}

fn seeds(arguments: &RunArguments) -> Result<Option<RangeInclusive<u64>>, Error> {
    let first = arguments.seed.unwrap_or(0);
    let last = match (arguments.seeds, arguments.time_limit, arguments.seed) {
        (Some(count), ..) => first.checked_add(count - 1).ok_or_else(|| {
            Error::Usage(format!("--seed and --seeds reach past the highest seed, {}", u64::MAX))
        })?,
        (None, Some(_), _) => u64::MAX,
        (None, None, Some(only)) => only,
        (None, None, None) => return Ok(None),
    };
    Ok(Some(first..=last))
}

/// The directory is made only once a seed fails, which may be hours away.
fn check_writable(out: &Path) -> Result<(), Error> {
    let out_here = Path::new(".").join(out);
    let nearest = out_here.ancestors().find(|path| path.exists()).unwrap_or(out);
    rustix::fs::access(nearest.join("."), Access::WRITE_OK)
        .map_err(|errno| Error::cannot(format!("write replay files in {out:?}"))(errno.into()))
}

fn subject(arguments: &RunArguments) -> Result<Subject, Error> {
    let subject = match &arguments.scenario {
        Some(path) => Subject::from_scenario_file(path)?,
        None => Subject::from_commands(&arguments.commands, Path::new("."))?,
    };
    with_options(subject, arguments)
}

fn nics(arguments: &RunArguments) -> Result<Vec<Nic>, Error> {
    arguments.nic.iter().map(|fields| Ok(Nic::from_fields("--nic", fields)?)).collect()
}

pub(super) fn with_options(
    mut subject: Subject,
    arguments: &RunArguments,
) -> Result<Subject, Error> {
    let faults = match arguments.faults {
        None => None,
        Some(FaultLevel::None) => Some(Faults::None),
        Some(FaultLevel::Legal) => Some(Faults::Legal),
        Some(FaultLevel::Transient) => Some(Faults::Transient),
        Some(FaultLevel::Harsh) => Some(Faults::Harsh),
    };
    subject.set_variables(&arguments.env);
    if let Some(total) = arguments.hosts {
        subject
            .add_idle_hosts(total)
            .map_err(|it| Error::Usage(format!("--hosts: {}", it.message)))?;
    }
    let scenario = &mut subject.scenario;
    scenario.without.retain(|fault| !arguments.only.contains(fault));
    scenario.without.extend(&arguments.without);
    if !arguments.only.is_empty() {
        scenario.only.clone_from(&arguments.only);
    } else if faults.is_some_and(|level| level <= Faults::Legal) {
        scenario.only.clear();
    }
    scenario.faults = faults.or(scenario.faults);
    // Defaults are spelled out, so that a replay file does not depend on them.
    scenario.faults = Some(scenario.fault_level());
    scenario.profile = Some(arguments.profile.or(scenario.profile).unwrap_or_default());
    scenario.max_steps = arguments.max_steps.or(scenario.max_steps);
    scenario.verbose |= arguments.verbose;
    scenario.no_shrink |= arguments.no_shrink;
    scenario.from_start |= arguments.from_start;
    scenario.allow.retain(|check| !arguments.deny.contains(check));
    scenario.deny.retain(|check| !arguments.allow.contains(check));
    scenario.allow.extend(&arguments.allow);
    scenario.deny.extend(&arguments.deny);
    if !arguments.judge.is_empty() {
        scenario.judge.clone_from(&arguments.judge);
    }
    let nics = nics(arguments)?;
    if !nics.is_empty() {
        scenario.hosts.iter_mut().for_each(|host| host.nics.clone_from(&nics));
    }
    for name in &arguments.daemon {
        let unknown = || Error::Usage(format!("--daemon: {}", scenario.unknown_host(name)));
        let host = scenario.host_named(name).ok_or_else(unknown)?;
        scenario.hosts[host.index()].daemon = true;
    }
    for (name, start) in &arguments.start {
        let unknown = || Error::Usage(format!("--start: {}", scenario.unknown_host(name)));
        let host = scenario.host_named(name).ok_or_else(unknown)?;
        scenario.hosts[host.index()].start = Some(start.clone());
    }
    subject.scenario =
        subject.scenario.complete().map_err(|mistake| Error::Usage(mistake.message))?;
    Ok(subject)
}
