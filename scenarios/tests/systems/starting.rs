//! Debian's programs that ask much of their kernel before they do any work.

use std::path::Path;

use libtest_mimic::Trial;
use rdmasim_scenarios::{Build, Run, trial};

/// What the command prints. It must pass, and give the same run twice.
fn output_of(script: &str) -> String {
    let run = Run::host("sh", &["-c", script]);
    run.seed(1).flag("--check-determinism").finish_as_text().assert_status(0).printed()
}

fn dpdk_starts_on_huge_pages() {
    let source = r#"
        #include <stdio.h>
        int rte_eal_init(int, char **), rte_eal_cleanup(void), rte_eal_has_hugepages(void);
        void *rte_zmalloc(const char *, size_t, unsigned);
        int main(int argc, char **argv) {
            if (rte_eal_init(argc, argv) < 0 || !rte_zmalloc(NULL, 3 << 20, 0)) return 1;
            printf("huge pages: %d\n", rte_eal_has_hugepages());
            return rte_eal_cleanup();
        }
    "#;
    let libraries = Path::new("/usr/lib/x86_64-linux-gnu").read_dir().unwrap().flatten();
    let mut names = libraries.map(|entry| entry.file_name().into_string().unwrap());
    let library = names.find(|name| name.starts_with("librte_eal.so")).expect("DPDK is installed");
    let program = Build::text("eal", source).flag(&format!("-l:{library}")).compile();
    for options in ["", "--in-memory -l 0-1"] {
        let printed = output_of(&format!("{} {options}", program.path().display()));
        assert!(printed.contains("huge pages: 1"), "{printed}");
    }
}

fn tgtd_takes_orders_on_its_socket() {
    let printed = output_of(
        "export PATH=$PATH:/usr/sbin TGT_IPC_SOCKET=/tmp/tgtd && tgtd && sleep 1 &&
         tgtadm --lld iser --mode target --op new --tid 1 --targetname iqn.2001-04.example:disk &&
         tgtadm --lld iser --mode target --op show",
    );
    assert!(printed.contains("Target 1: iqn.2001-04.example:disk"), "{printed}");
}

fn pythons_fork_server_starts_workers() {
    let printed = output_of(
        r#"/usr/bin/python3 -B -c 'import multiprocessing
with multiprocessing.get_context("forkserver").Pool(2) as pool: print(pool.map(abs, [-1, -2]))'"#,
    );
    assert!(printed.contains("[1, 2]"), "{printed}");
}

fn the_rdma_tool_lists_devices_and_links() {
    let printed = output_of("rdma dev && rdma link");
    assert!(printed.contains("node_type ca fw 1.0.0"), "{printed}");
    assert!(printed.contains("/1 state ACTIVE physical_state LINK_UP netdev eth0"), "{printed}");
}

pub fn trials() -> [Trial; 4] {
    [
        trial("dpdk", "starts_on_huge_pages", dpdk_starts_on_huge_pages),
        trial("tgt", "takes_orders_on_its_socket", tgtd_takes_orders_on_its_socket),
        trial("python", "starts_workers_by_fork_server", pythons_fork_server_starts_workers),
        trial("iproute2", "lists_devices_and_links", the_rdma_tool_lists_devices_and_links),
    ]
}
