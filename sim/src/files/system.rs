//! What a host's kernel says about its memory, its time and its settings.

use rdmasim_model::HostId;

use super::huge_pages::{self, MOST_HUGE_PAGES, POOL, Pool};
use super::tree::{Content, Device, Node, Tree};
use crate::abi::{HUGE_PAGE_BYTES, MEMORY_BYTES, UPTIME_NANOS};
use crate::kernel::CPUS;
use crate::kernel::Kernel;

/// Clock ticks are hundredths of a second.
pub const NANOS_PER_TICK: u64 = 10_000_000;

const MODULES: [&str; 4] = ["ib_core", "ib_uverbs", "rdma_cm", "rdma_ucm"];

pub const MOUNTS: &str = "/dev/root / ext4 rw 0 0\nproc /proc proc rw 0 0\n\
    sysfs /sys sysfs rw 0 0\ntmpfs /dev/shm tmpfs rw 0 0\n\
    hugetlbfs /dev/hugepages hugetlbfs rw,pagesize=2M 0 0\n";
pub const MOUNT_INFO: &str = "1 1 8:1 / / rw - ext4 /dev/root rw\n2 1 0:2 / /proc rw - proc proc rw\n\
    3 1 0:3 / /sys rw - sysfs sysfs rw\n4 1 0:4 / /dev/shm rw - tmpfs tmpfs rw\n\
    5 1 0:5 / /dev/hugepages rw - hugetlbfs hugetlbfs rw,pagesize=2M\n";

pub fn describe(tree: &mut Tree) {
    tree.add("/dev/random", Node::Device(Device::Random));
    tree.add("/dev/urandom", Node::Device(Device::Random));
    tree.live("/proc/stat", statistics);
    tree.live("/proc/uptime", uptime);
    tree.live("/proc/loadavg", load);
    tree.live("/proc/sys/kernel/random/uuid", random_uuid);
    tree.add("/proc/meminfo", Node::File(Content::OfPool(memory)));
    tree.file("/proc/mounts", MOUNTS);
    tree.file("/proc/kallsyms", "");
    tree.file("/proc/swaps", "Filename\tType\tSize\tUsed\tPriority\n");
    tree.file("/proc/modules", MODULES.map(|name| format!("{name} 65536 0 - Live 0x0\n")).concat());
    tree.values(
        "/proc",
        &[
            ("version", &"Linux version 6.1.0 (rdmasim) #1 SMP"),
            ("cmdline", &""),
            ("filesystems", &"nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\thugetlbfs\n\text4"),
        ],
    );
    tree.values(
        "/proc/sys",
        &[
            ("fs/file-max", &i64::MAX),
            ("fs/nr_open", &(1 << 20)),
            ("fs/pipe-max-size", &(1 << 20)),
            ("kernel/cap_last_cap", &40),
            ("kernel/core_pattern", &"core"),
            ("kernel/ngroups_max", &65_536),
            ("kernel/osrelease", &"6.1.0"),
            ("kernel/ostype", &"Linux"),
            ("kernel/pid_max", &(1 << 22)),
            ("kernel/random/entropy_avail", &256),
            ("kernel/random/poolsize", &256),
            ("kernel/shmall", &(MEMORY_BYTES >> 12)),
            ("kernel/shmmax", &MEMORY_BYTES),
            ("kernel/shmmni", &4096),
            ("kernel/threads-max", &500_000),
            ("vm/max_map_count", &65_530),
            ("vm/mmap_min_addr", &65_536),
            ("vm/nr_hugepages", &POOL),
            ("vm/nr_overcommit_hugepages", &(MOST_HUGE_PAGES - POOL)),
            ("vm/overcommit_memory", &0),
            ("vm/swappiness", &60),
            ("vm/zone_reclaim_mode", &0),
        ],
    );
    tree.values(
        "/sys/kernel/mm/transparent_hugepage",
        &[("enabled", &"always [madvise] never"), ("hpage_pmd_size", &(2 << 20))],
    );
    huge_pages::describe(tree, "/sys/kernel/mm");
    for module in MODULES {
        tree.values(&format!("/sys/module/{module}"), &[("initstate", &"live")]);
    }
    tree.add("/sys/fs/cgroup", Node::Directory);
}

fn memory(&Pool { total: pages, free, surplus }: &Pool) -> String {
    let total = MEMORY_BYTES >> 10;
    let line = |(name, size): (&str, u64)| format!("{:<16}{size:>8} kB\n", format!("{name}:"));
    let full = ["MemTotal", "MemFree", "MemAvailable"].map(|name| (name, total));
    let empty = ["Buffers", "Cached", "SwapTotal", "SwapFree", "Shmem"].map(|name| (name, 0));
    full.into_iter().chain(empty).map(line).collect::<String>()
        + &format!("HugePages_Total:{pages:>8}\nHugePages_Free: {free:>8}\n")
        + &format!("HugePages_Rsvd:        0\nHugePages_Surp: {surplus:>8}\n")
        + &line(("Hugepagesize", HUGE_PAGE_BYTES >> 10))
}

fn ticks_since_boot(kernel: &Kernel<'_>, host: HostId) -> u64 {
    UPTIME_NANOS.saturating_add(kernel.clock(host).now) / NANOS_PER_TICK
}

/// The first CPU has been busy since the run began, as the CPU time clocks say.
fn statistics(kernel: &mut Kernel<'_>, host: HostId) -> String {
    let clock = kernel.clock(host);
    let (all, busy) = (ticks_since_boot(kernel, host), clock.now / NANOS_PER_TICK);
    let line =
        |name: &str, busy: u64, all: u64| format!("{name} {busy} 0 0 {} 0 0 0 0 0 0\n", all - busy);
    let cpus: String = (0..CPUS)
        .map(|cpu| line(&format!("cpu{cpu}"), if cpu == 0 { busy } else { 0 }, all))
        .collect();
    format!(
        "{}{cpus}intr 0\nctxt 0\nbtime {}\nprocesses {}\nprocs_running 1\nprocs_blocked 0\n",
        line("cpu ", busy, all * u64::from(CPUS)),
        (clock.epoch - UPTIME_NANOS) / 1_000_000_000,
        kernel.host(host).threads_made,
    )
}

fn uptime(kernel: &mut Kernel<'_>, host: HostId) -> String {
    let ticks = ticks_since_boot(kernel, host);
    format!("{0}.{1:02} {0}.{1:02}\n", ticks / 100, ticks % 100)
}

fn load(kernel: &mut Kernel<'_>, host: HostId) -> String {
    let threads = &kernel.host(host).threads;
    let newest = threads.last().map_or(0, |&id| kernel.thread(id).tid);
    format!("0.00 0.00 0.00 1/{} {newest}\n", threads.len())
}

fn random_uuid(kernel: &mut Kernel<'_>, host: HostId) -> String {
    let mut bytes = [0; 16];
    kernel.fill_random(host, &mut bytes);
    let hex = format!("{:032x}", u128::from_le_bytes(bytes));
    format!("{}-{}-4{}-8{}-{}\n", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
