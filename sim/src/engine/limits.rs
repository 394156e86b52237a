//! Ends a run that goes on and on. It may be a long and correct one, so it gets no verdict.

use crate::cpu::Cpu;
use crate::event::ThreadId;
use crate::kernel::Kernel;
use crate::verdict::Verdict;

// The other limits grow with that on steps, so that one setting lifts them all.
const STEPS_PER_CALL_IN_VAIN: u64 = 50;
const STEPS_PER_THREAD: u64 = 1000;
const ROUNDS_PER_STEP: u64 = 256;
const OUTPUT_BYTES_PER_STEP: u64 = 20;

/// No thread can run after a verdict.
pub fn verdict_if_passed(kernel: &mut Kernel<'_>, cpu: &Cpu, steps: u64) -> Option<Verdict> {
    let most = kernel.most_steps();
    let (calls, threads) = (most / STEPS_PER_CALL_IN_VAIN, most / STEPS_PER_THREAD);
    let bytes = most.saturating_mul(OUTPUT_BYTES_PER_STEP);
    let started: u64 =
        kernel.scenario().host_ids().map(|host| u64::from(kernel.host(host).threads_made)).sum();
    let looping = kernel.live_threads().find(|&id| kernel.calls_in_vain(id) > calls);
    let rounds = most.saturating_mul(ROUNDS_PER_STEP);
    let silent = kernel.live_threads().find(|&id| cpu.silent_rounds(id) > rounds);
    let excess = if kernel.output().printed() > bytes {
        format!("the hosts printed more than {bytes} bytes")
    } else if let Some(id) = looping.or(silent) {
        let place = place_of(kernel, id);
        let deed = match looping {
            Some(_) => format!("{calls} calls while nothing moved on"),
            None => format!("{rounds} loop rounds with no call"),
        };
        format!("{} made {deed}{place}", kernel.describe(id))
    } else if started > threads + kernel.scenario().hosts.len() as u64 {
        format!("the hosts started more than {threads} threads and processes")
    } else if steps > most {
        format!("the run had not ended after {most} steps, at {}", kernel.now())
    } else {
        return None;
    };
    Some(undecided(&excess, most))
}

/// All else has stalled, and `thread` has had its time to find what it may be searching for.
pub fn verdict_on_search(kernel: &mut Kernel<'_>, thread: ThreadId) -> Verdict {
    let place = place_of(kernel, thread);
    let (thread, since) = (kernel.describe(thread), kernel.last_progress());
    let excess = format!(
        "nothing has moved on since {since}, but {thread} tests ever new values, so its loop may yet end{place}"
    );
    undecided(&excess, kernel.most_steps())
}

fn place_of(kernel: &mut Kernel<'_>, thread: ThreadId) -> String {
    let call = kernel.thread(thread).call().map(|call| call.notification);
    kernel.last_backtrace(thread, call).in_brief()
}

fn undecided(excess: &str, most_steps: u64) -> Verdict {
    Verdict::Undecided(format!(
        "{excess}\nhelp: look for an endless loop, or a server that needs --daemon; \
         if the run is just long, give --max-steps more than {most_steps}"
    ))
}
