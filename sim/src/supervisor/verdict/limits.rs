//! Ends a run that goes on and on. It may be a long and correct one, so it gets no verdict.

use super::record::Verdict;
use crate::supervisor::os::machine::Machine;
use crate::supervisor::os::threads::ThreadId;

const DEFAULT_MAX_STEPS: u64 = 50_000_000;
// The other limits grow with that on steps, so that one setting lifts them all.
const STEPS_PER_CALL_IN_VAIN: u64 = 50;
const STEPS_PER_THREAD: u64 = 1000;
const OUTPUT_BYTES_PER_STEP: u64 = 20;

/// No thread can run after a verdict.
pub fn verdict_if_passed(machine: &mut Machine<'_>, steps: u64) -> Option<Verdict> {
    let most = machine.scenario.max_steps.unwrap_or(DEFAULT_MAX_STEPS);
    let (calls, threads) = (most / STEPS_PER_CALL_IN_VAIN, most / STEPS_PER_THREAD);
    let bytes = most.saturating_mul(OUTPUT_BYTES_PER_STEP);
    let started: u64 = machine.hosts.iter().map(|host| u64::from(host.threads_made)).sum();
    let excess = if machine.output.printed > bytes {
        format!("the hosts printed more than {bytes} bytes")
    } else if let Some(id) = looping_thread(machine, calls) {
        let call = machine.threads[id].call().map(|call| call.notification);
        let (place, thread) = (machine.last_backtrace(id, call).in_brief(), &machine.threads[id]);
        format!("{} made {calls} calls while nothing moved on{place}", machine.describe(thread))
    } else if started > threads + machine.hosts.len() as u64 {
        format!("the hosts started more than {threads} threads and processes")
    } else if steps > most {
        format!("the run had not ended after {most} steps, at {}", machine.now)
    } else {
        return None;
    };
    Some(Verdict::Undecided(format!(
        "{excess}\nhelp: look for an endless loop, or a server that needs --daemon; \
         if the run is just long, give --max-steps more than {most}"
    )))
}

fn looping_thread(machine: &Machine<'_>, most_calls: u64) -> Option<ThreadId> {
    let mut threads = machine.hosts.iter().flat_map(|host| &host.threads).copied();
    threads.find(|&id| machine.threads[id].polling.calls_since(&machine.progress) > most_calls)
}
