//! The directories of `/proc` that stand for a host's processes and threads, under their virtual ids.

use std::fs;

use super::processors::listed;
use super::system::{MOUNT_INFO, MOUNTS, NANOS_PER_TICK};
use super::tree::{Content, Node};
use crate::abi::UPTIME_NANOS;
use crate::event::{Call, ThreadId};
use crate::kernel::{Kernel, LIMITS, MemoryFigures, State};

/// These name no id and count no time, so the real process's own will do.
const REAL: [&str; 4] = ["auxv", "cmdline", "environ", "mem"];
/// Those that lead to a process's files.
const OF_FILES: [&str; 4] = ["cwd", "exe", "fd", "root"];
const SIMULATED: [&str; 15] = [
    "cgroup",
    "comm",
    "cpuset",
    "limits",
    "maps",
    "mountinfo",
    "mounts",
    "net",
    "ns",
    "oom_score_adj",
    "smaps",
    "stat",
    "statm",
    "status",
    "task",
];
const NAMESPACES: [&str; 6] = ["ipc", "mnt", "net", "pid", "user", "uts"];

const KIB_PER_PAGE: u64 = 4;

fn figures(kernel: &Kernel<'_>, id: ThreadId) -> MemoryFigures {
    kernel.memory_figures(kernel.thread(id).process)
}

fn thread_named(kernel: &Kernel<'_>, call: &Call, name: &str) -> Option<ThreadId> {
    kernel.thread_with_id(call.host, name.parse().ok()?).ok()
}

/// `path` is relative to `/proc`, and its parent is a directory.
pub fn node(kernel: &Kernel<'_>, call: &Call, path: &str) -> Option<Node> {
    let pid = kernel.process(call.process).pid;
    match path.split('/').collect::<Vec<_>>()[..] {
        ["self"] => Some(Node::Link(pid.to_string())),
        ["thread-self"] => {
            Some(Node::Link(format!("{pid}/task/{}", kernel.thread(call.thread).tid)))
        }
        [owner, "task", tid, ref rest @ ..] => {
            let (owner, thread) =
                (thread_named(kernel, call, owner)?, thread_named(kernel, call, tid)?);
            let related = kernel.thread(owner).process == kernel.thread(thread).process;
            node_of_thread(kernel, thread, rest).filter(|_| related && rest != ["task"])
        }
        [tid, ref rest @ ..] => match thread_named(kernel, call, tid) {
            Some(thread) => node_of_thread(kernel, thread, rest),
            None => node_of_zombie(kernel, call, tid.parse().ok()?, rest),
        },
        [] => None,
    }
}

/// A process that has ended, and whose parent has yet to wait for it.
fn node_of_zombie(kernel: &Kernel<'_>, call: &Call, pid: i32, path: &[&str]) -> Option<Node> {
    let &id = kernel.host(call.host).processes.iter().find(|&&id| kernel.process(id).pid == pid)?;
    let (parent, group) = (kernel.parent_pid(id), kernel.process(id).group);
    let text = match path {
        [] => return Some(Node::Directory),
        ["stat"] => format!("{pid} (defunct) Z {parent} {group} {group}{}\n", " 0".repeat(46)),
        ["status"] => format!(
            "Name:\tdefunct\nState:\tZ (zombie)\nTgid:\t{pid}\nPid:\t{pid}\nPPid:\t{parent}\n"
        ),
        ["cmdline"] => String::new(),
        _ => return None,
    };
    Some(Node::File(Content::Fixed(text.into())))
}

fn node_of_thread(kernel: &Kernel<'_>, id: ThreadId, path: &[&str]) -> Option<Node> {
    let fixed = |text: &str| Node::File(Content::Fixed(text.into()));
    Some(match path {
        [] | ["task" | "ns"] => Node::Directory,
        ["cgroup"] => fixed("0::/\n"),
        ["comm"] => Node::File(Content::ThreadName(id)),
        ["cpuset"] => fixed("/\n"),
        ["limits"] => Node::File(Content::OfThread(id, limits)),
        ["mountinfo"] => fixed(MOUNT_INFO),
        ["mounts"] => fixed(MOUNTS),
        ["net"] => Node::Link("../../../../proc/net".into()),
        ["ns", name] if NAMESPACES.contains(name) => fixed(""),
        ["oom_score_adj"] => Node::File(Content::Wish("0\n")),
        ["stat"] => Node::File(Content::Figures(id, statistics)),
        ["statm"] => Node::File(Content::Figures(id, |kernel, id| {
            let MemoryFigures { size, resident, .. } = figures(kernel, id);
            format!("{} {} 0 0 0 0 0\n", size / KIB_PER_PAGE, resident / KIB_PER_PAGE).into()
        })),
        ["status"] => Node::File(Content::Figures(id, status)),
        ["cwd"] => Node::WorkingDirectory(kernel.thread(id).process),
        ["root"] => Node::Link("/".into()),
        ["fd"] => Node::Directory,
        ["exe"] | ["fd", _] => {
            let real = format!("/proc/{}/{}", kernel.thread(id).real_tid, path.join("/"));
            fs::symlink_metadata(&real).is_ok().then_some(Node::Held(real))?
        }
        ["maps"] => Node::File(Content::Maps(id, "maps")),
        ["smaps"] => Node::File(Content::Maps(id, "smaps")),
        [name] if REAL.contains(name) => {
            Node::Real(format!("/proc/{}/{name}", kernel.thread(id).real_tid))
        }
        _ => return None,
    })
}

/// The names that `directory` may hold.
pub fn names(kernel: &Kernel<'_>, call: &Call, directory: &str) -> Vec<String> {
    let host = kernel.host(call.host);
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    match directory.split('/').collect::<Vec<_>>()[1..] {
        ["proc"] => {
            let pids = host.processes.iter().map(|&id| kernel.process(id).pid.to_string());
            owned(&["self", "thread-self"]).into_iter().chain(pids).collect()
        }
        ["proc", _, "task"] => {
            host.threads.iter().map(|&id| kernel.thread(id).tid.to_string()).collect()
        }
        ["proc", .., owner, "fd"] => {
            let real = thread_named(kernel, call, owner).map(|id| kernel.thread(id).real_tid);
            let entries = real.and_then(|real| fs::read_dir(format!("/proc/{real}/fd")).ok());
            let entries = entries.into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
        }
        ["proc", .., "ns"] => owned(&NAMESPACES),
        ["proc", ..] => {
            let mut names = [owned(&REAL), owned(&OF_FILES), owned(&SIMULATED)].concat();
            names.retain(|name| {
                node(kernel, call, &format!("{}/{name}", &directory["/proc/".len()..])).is_some()
            });
            names.sort();
            names
        }
        _ => Vec::new(),
    }
}

pub fn name(kernel: &Kernel<'_>, id: ThreadId) -> Vec<u8> {
    let thread = kernel.thread(id);
    if let Some(name) = &thread.name {
        return name.clone();
    }
    let inherited = fs::read(format!("/proc/{}/comm", thread.real_tid)).unwrap_or_default();
    inherited.trim_ascii_end().to_vec()
}

/// The ids of the thread, its process, that one's parent and its group, and its number of threads.
fn family(kernel: &Kernel<'_>, id: ThreadId) -> [i32; 5] {
    let thread = kernel.thread(id);
    let process = kernel.process(thread.process);
    let threads = kernel.threads_of(thread.process).len() as i32;
    [thread.tid, process.pid, kernel.parent_pid(thread.process), process.group, threads]
}

fn state(kernel: &Kernel<'_>, id: ThreadId) -> &'static str {
    if matches!(kernel.thread(id).state, State::Blocked(..)) {
        "S (sleeping)"
    } else {
        "R (running)"
    }
}

fn statistics(kernel: &Kernel<'_>, id: ThreadId) -> Vec<u8> {
    let [tid, _, parent, group, threads] = family(kernel, id);
    let MemoryFigures { size, resident, page_faults, .. } = figures(kernel, id);
    let busy = kernel.clock(kernel.thread(id).host).now / NANOS_PER_TICK;
    let rest = format!(
        ") {} {parent} {group} {group} 0 -1 0 {page_faults} 0 0 0 {busy} 0 0 0 20 0 {threads} 0 {} {} \
         {} {}{} {cpu}{}\n",
        &state(kernel, id)[..1],
        UPTIME_NANOS / NANOS_PER_TICK,
        size << 10,
        resident / KIB_PER_PAGE,
        u64::MAX,
        " 0".repeat(13),
        " 0".repeat(13),
        cpu = kernel.thread(id).settings.cpu(),
    );
    [format!("{tid} (").into_bytes(), name(kernel, id), rest.into_bytes()].concat()
}

fn status(kernel: &Kernel<'_>, id: ThreadId) -> Vec<u8> {
    let [tid, pid, parent, _, threads] = family(kernel, id);
    let MemoryFigures { size, peak_size, resident, peak_resident, .. } = figures(kernel, id);
    let pinned = kernel.process(kernel.thread(id).process).accounts.pinned_kib;
    let sleeps = kernel.thread(id).sleeps;
    let affinity = kernel.thread(id).settings.affinity;
    let rest = format!(
        "\nState:\t{}\nTgid:\t{pid}\nPid:\t{tid}\nPPid:\t{parent}\nTracerPid:\t0\n\
         Uid:\t{user}\t{user}\t{user}\t{user}\nGid:\t{group}\t{group}\t{group}\t{group}\n\
         VmPeak:\t{peak_size:>8} kB\nVmSize:\t{size:>8} kB\nVmLck:\t       0 kB\nVmPin:\t{pinned:>8} kB\n\
         VmHWM:\t{peak_resident:>8} kB\nVmRSS:\t{resident:>8} kB\nThreads:\t{threads}\n\
         Cpus_allowed:\t{}\nCpus_allowed_list:\t{}\nMems_allowed:\t00000000,00000001\n\
         Mems_allowed_list:\t0\nvoluntary_ctxt_switches:\t{sleeps}\nnonvoluntary_ctxt_switches:\t0\n",
        state(kernel, id),
        format_args!("{affinity:x}"),
        listed(affinity),
        user = kernel.account().user,
        group = kernel.account().group,
    );
    [b"Name:\t".to_vec(), name(kernel, id), rest.into_bytes()].concat()
}

fn limits(kernel: &Kernel<'_>, id: ThreadId) -> Vec<u8> {
    let row = |name: &str, [soft, hard]: [&str; 2], unit| {
        format!("{name:<26}{soft:<21}{hard:<21}{unit:<10}\n")
    };
    let mut text = row("Limit", ["Soft Limit", "Hard Limit"], "Units");
    for ((name, unit, _), limit) in
        LIMITS.into_iter().zip(kernel.process(kernel.thread(id).process).settings.limits)
    {
        let [soft, hard] =
            limit.map(|it| if it == u64::MAX { "unlimited".into() } else { it.to_string() });
        text += &row(&format!("Max {name}"), [&soft, &hard], unit);
    }
    text.into_bytes()
}
