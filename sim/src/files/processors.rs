//! A host's CPUs, which are in one NUMA node.

use super::tree::Tree;
use crate::abi::MEMORY_BYTES;
use crate::kernel::CPUS;

/// The rate of the virtual time stamp counter.
const MEGAHERTZ: u32 = 1000;

/// Level, type and KiB. The last is shared.
const CACHES: [(u32, &str, u32); 4] =
    [(1, "Data", 32), (1, "Instruction", 32), (2, "Unified", 1024), (3, "Unified", 32_768)];

pub fn cpu_list() -> String {
    format!("0-{}", CPUS - 1)
}

/// A set of CPUs as in "0-1,3".
pub fn listed(set: u64) -> String {
    let cpus = Vec::from_iter((0..CPUS).filter(|cpu| set >> cpu & 1 != 0));
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(cpus.chunk_by(|one, next| one + 1 == *next).map(range)).join(",")
}

pub fn cpu_mask() -> String {
    format!("{:x}", (1u32 << CPUS) - 1)
}

pub fn describe(tree: &mut Tree) {
    const NODE: &str = "/sys/devices/system/node/node0";
    let (list, mask) = (cpu_list(), cpu_mask());
    tree.file("/proc/cpuinfo", (0..CPUS).map(cpu_info).collect::<String>());
    for name in ["online", "possible", "present"] {
        tree.values("/sys/devices/system/cpu", &[(name, &list)]);
    }
    tree.values(
        "/sys/devices/system/cpu",
        &[("offline", &""), ("isolated", &""), ("smt/active", &0), ("kernel_max", &63)],
    );
    for name in ["online", "possible", "has_cpu", "has_memory", "has_normal_memory"] {
        tree.values("/sys/devices/system/node", &[(name, &0)]);
    }
    let memory = format!("Node 0 MemTotal: {0} kB\nNode 0 MemFree: {0} kB", MEMORY_BYTES >> 10);
    tree.values(
        NODE,
        &[("cpulist", &list), ("cpumap", &mask), ("distance", &10), ("meminfo", &memory)],
    );
    super::huge_pages::describe(tree, NODE);
    tree.values(
        "/sys/devices/system/clocksource/clocksource0",
        &[("current_clocksource", &"tsc"), ("available_clocksource", &"tsc")],
    );
    for cpu in 0..CPUS {
        let directory = format!("/sys/devices/system/cpu/cpu{cpu}");
        describe_cpu(tree, &directory, cpu);
        tree.link(format!("{NODE}/cpu{cpu}"), &directory);
        tree.link(format!("{directory}/node0"), NODE);
    }
}

fn describe_cpu(tree: &mut Tree, directory: &str, cpu: u32) {
    let own = (cpu.to_string(), format!("{:x}", 1 << cpu));
    let all = (cpu_list(), cpu_mask());
    tree.values(
        directory,
        &[("online", &1), ("topology/core_id", &cpu), ("topology/physical_package_id", &0)],
    );
    for (name, (list, mask)) in [
        ("thread_siblings", &own),
        ("core_cpus", &own),
        ("core_siblings", &all),
        ("package_cpus", &all),
    ] {
        tree.values(
            &format!("{directory}/topology"),
            &[(name, mask), (&format!("{name}_list"), list)],
        );
    }
    for (index, (level, kind, size)) in CACHES.into_iter().enumerate() {
        let (list, mask) = if index + 1 == CACHES.len() { &all } else { &own };
        tree.values(
            &format!("{directory}/cache/index{index}"),
            &[
                ("level", &level),
                ("type", &kind),
                ("size", &format!("{size}K")),
                ("coherency_line_size", &64),
                ("shared_cpu_list", list),
                ("shared_cpu_map", mask),
            ],
        );
    }
}

fn cpu_info(cpu: u32) -> String {
    format!(
        "processor\t: {cpu}\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 79\n\
         model name\t: Simulated CPU @ {:.2}GHz\nstepping\t: 1\ncpu MHz\t\t: {MEGAHERTZ}.000\n\
         cache size\t: 32768 KB\nphysical id\t: 0\nsiblings\t: {CPUS}\ncore id\t\t: {cpu}\n\
         cpu cores\t: {CPUS}\napicid\t\t: {cpu}\n\
         flags\t\t: fpu tsc cx8 cmov clflush mmx fxsr sse sse2 syscall nx rdtscp lm constant_tsc nonstop_tsc \
         pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 movbe popcnt aes xsave avx f16c rdrand lahf_lm abm \
         fsgsbase bmi1 avx2 bmi2 rdseed adx\n\
         bogomips\t: {}.00\nclflush size\t: 64\ncache_alignment\t: 64\n\
         address sizes\t: 46 bits physical, 48 bits virtual\n\n",
        f64::from(MEGAHERTZ) / 1000.0,
        2 * MEGAHERTZ,
    )
}
