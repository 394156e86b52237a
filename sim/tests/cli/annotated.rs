//! `#[rdmasim::test]` and `Sim`, used as a crate's author would.

use std::ffi::{CStr, c_char, c_void};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, panic, process, ptr, thread};

use rdmasim::{Faults, Sim};

const BUGGY: &str = concat!(env!("OUT_DIR"), "/demo-buggy");
const FIXED: &str = concat!(env!("OUT_DIR"), "/demo-fixed");

/// Through `dlopen`, so that these tests need no RDMA package.
fn device_names() -> Vec<String> {
    type List = unsafe extern "C" fn(*mut i32) -> *const *mut c_void;
    type Name = unsafe extern "C" fn(*mut c_void) -> *const c_char;
    // SAFETY: these are the functions' types, and the list ends with a null pointer.
    unsafe {
        let library = libc::dlopen(c"libibverbs.so.1".as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let list: List = std::mem::transmute(libc::dlsym(library, c"ibv_get_device_list".as_ptr()));
        let name: Name = std::mem::transmute(libc::dlsym(library, c"ibv_get_device_name".as_ptr()));
        let list = list(ptr::null_mut());
        if list.is_null() {
            return Vec::new();
        }
        let devices = (0..).map(|index| *list.add(index)).take_while(|device| !device.is_null());
        devices.map(|device| CStr::from_ptr(name(device)).to_string_lossy().into()).collect()
    }
}

fn accept() -> io::Result<TcpStream> {
    device_names();
    Ok(TcpListener::bind("0.0.0.0:7471")?.accept()?.0)
}

fn read_a_byte(address: &str) -> io::Result<()> {
    TcpStream::connect(address)?.read_exact(&mut [0])
}

#[rdmasim::test(seeds = 20)]
fn hosts_are_processes_that_reach_each_other_by_name(sim: &mut Sim) {
    let borrowed = String::from("pid");
    sim.allow("no-work");
    sim.host("server", || write!(accept()?, "{borrowed} {}", process::id()));
    sim.host("client", || {
        let text = io::read_to_string(TcpStream::connect("server:7471").unwrap()).unwrap();
        assert!(text.starts_with(&borrowed) && text != format!("pid {}", process::id()));
    });
}

#[rdmasim::test(seeds = 2)]
fn settings_reach_the_hosts(sim: &mut Sim) {
    sim.allow("no-work");
    let server = sim.host("server", || {
        assert_eq!(device_names(), ["mlx5_0", "ib0"]);
        assert_eq!(env::var("QUOTED").unwrap(), "\"it's\"\n\u{7f}é");
        assert_eq!(env::var("CARGO_PKG_NAME").unwrap(), "rdmasim");
        accept().unwrap().write_all(b"!").unwrap();
        loop {
            thread::park();
        }
    });
    server.daemon().env("QUOTED", "\"it's\"\n\u{7f}é");
    server.nic("").nic(r#"name: "ib0", link_layer: InfiniBand"#);
    sim.host("client", || {
        let started = Instant::now();
        read_a_byte("server:7471").unwrap();
        assert!(started.elapsed() >= Duration::from_secs(200));
    });
    sim.link("client", "server", r#"delay: "100s""#).set("link", r#"(jitter: "1us")"#);
}

#[rdmasim::test(seeds = 1)]
fn hosts_without_a_nic_of_their_own_get_the_clusters(sim: &mut Sim) {
    sim.allow("no-work").nic(r#"name: "cx", model: ConnectX"#).nic("");
    sim.host("plain", || {
        assert_eq!(device_names(), ["cx", "mlx5_1"]);
        let vendor = std::fs::read_to_string("/sys/class/infiniband/cx/device/vendor");
        assert_eq!(vendor.unwrap(), "0x15b3\n");
    });
    sim.host("special", || assert_eq!(device_names(), ["own"])).nic(r#"name: "own""#);
}

fn store(sim: &mut Sim, program: &str) {
    sim.program("server", [program]);
    sim.program("client", [program, "server"]);
}

#[rdmasim::test(seeds = 10)]
fn other_programs_are_hosts_too(sim: &mut Sim) {
    store(sim, FIXED);
}

#[rdmasim::test]
fn an_expected_failure_is_found_by_its_cause(sim: &mut Sim) {
    store(sim, BUGGY);
    sim.expect_failure("exit").expect_message("not yet placed");
}

#[rdmasim::test(seeds = 3)]
#[should_panic(expected = "expected a failure of kind `exit`, and found none in 3 seeds")]
fn an_ideal_fabric_hides_the_bug(sim: &mut Sim) {
    store(sim, BUGGY);
    sim.faults(Faults::None).expect_failure("exit");
}

#[rdmasim::test(seeds = 1)]
fn scripted_faults_happen(sim: &mut Sim) {
    store(sim, FIXED);
    sim.script(r#"Loss(from: "client", to: "server")"#).expect_message("RETRY_EXC_ERR");
}

#[rdmasim::test(seeds = 2)]
#[should_panic(expected = "found: error[exit]: seed 0: alone exited with status 1")]
fn another_kind_is_not_the_expected_one(sim: &mut Sim) {
    sim.host("alone", || Err::<(), _>("no luck"));
    sim.expect_failure("stall");
}

#[rdmasim::test]
#[should_panic(expected = "did you mean `stale-read`?")]
fn an_unknown_kind_is_refused(sim: &mut Sim) {
    store(sim, FIXED);
    sim.expect_failure("stale-reads");
}

#[rdmasim::test]
#[should_panic(expected = "unknown host `sever`; did you mean `server`?")]
fn a_mistake_in_a_setting_is_refused(sim: &mut Sim) {
    store(sim, FIXED);
    sim.script(r#"Loss(from: "client", to: "sever")"#);
}

#[rdmasim::test]
#[should_panic(expected = "duplicate field")]
fn a_setting_is_never_dropped_for_another(sim: &mut Sim) {
    store(sim, FIXED);
    sim.set("hosts", "[]");
}

#[rdmasim::test]
#[should_panic(expected = "no host ever called libibverbs")]
fn a_test_without_verbs_fails(sim: &mut Sim) {
    sim.host("idle", || ());
}

#[rdmasim::test]
#[should_panic(expected = "this one has 0")]
fn a_test_without_hosts_fails(_: &mut Sim) {}

#[rdmasim::test]
#[should_panic(expected = "in the body")]
fn a_panic_outside_the_hosts_fails(_: &mut Sim) {
    panic!("in the body");
}

#[rdmasim::test(seeds = 2)]
fn a_caught_panic_is_no_failure(sim: &mut Sim) {
    sim.host("alone", || {
        assert!(panic::catch_unwind(|| assert!(device_names().is_empty())).is_err())
    });
}

#[rdmasim::test(seeds = 1)]
fn a_panic_is_blamed_though_the_peer_fails_first(sim: &mut Sim) {
    struct SlowToDrop;
    impl Drop for SlowToDrop {
        fn drop(&mut self) {
            thread::sleep(Duration::from_secs(60));
        }
    }
    sim.host("server", || {
        let _last = SlowToDrop;
        let _stream = accept();
        panic!("the root of it");
    });
    sim.host("client", || read_a_byte("server:7471"));
    sim.expect_failure("panic").expect_message("the root of it");
    sim.expect_message("then client exited with status 1");
}

#[rdmasim::test(seeds = 1)]
fn a_threads_panic_that_ends_the_host_is_reported(sim: &mut Sim) {
    sim.host("alone", || thread::spawn(|| panic!("in a thread")).join().map_err(drop));
    sim.expect_failure("panic").expect_message("in a thread");
}

#[rdmasim::test(seeds = 1)]
fn a_panic_is_reported_past_the_hosts_own_hook(sim: &mut Sim) {
    sim.host("alone", || {
        panic::set_hook(Box::new(|_| {}));
        panic!("unheard");
    });
    sim.expect_failure("panic").expect_message("unheard");
}

#[rdmasim::test(seeds = 5)]
fn under_harsh_faults_an_error_is_no_failure(sim: &mut Sim) {
    sim.faults(Faults::Harsh).host("alone", || {
        device_names();
        thread::sleep(Duration::from_secs(1));
        TcpStream::connect("alone:7471").map(drop)
    });
    sim.script(r#"Inject(fault: LinkFlap, host: "alone", when: At("10ms"))"#);
}

#[rdmasim::test(seeds = 1)]
fn under_harsh_faults_a_panic_is_a_failure(sim: &mut Sim) {
    sim.faults(Faults::Harsh).host("alone", || assert_eq!(device_names(), ["other"]));
    sim.expect_failure("panic");
}

#[rdmasim::test(seeds = 1)]
#[should_panic(expected = "nothing is left to come\n  = note: alone's thread 1")]
fn a_stall_leaves_out_the_harness(sim: &mut Sim) {
    sim.host("alone", || accept().map(drop));
}

/// Its twin has the same name.
#[rdmasim::test(seeds = 1)]
fn r#match(sim: &mut Sim) {
    sim.host("alone", || assert_eq!(device_names(), ["mlx5_0"]));
}

mod r#mod {
    #[rdmasim::test(seeds = 1)]
    #[should_panic(expected = "the twin")]
    fn r#match(sim: &mut rdmasim::Sim) {
        sim.host("alone", || panic!("the twin"));
    }
}

#[rdmasim::test(seeds = 50)]
#[ignore = "the tests in `cargo` make it fail on purpose"]
fn racy(sim: &mut Sim) {
    sim.host("alone", || {
        device_names();
        let is_fixed = Path::new("is-fixed").exists();
        let worker = thread::spawn(|| ());
        thread::sleep(Duration::from_micros(20));
        assert!(worker.is_finished() || is_fixed, "the worker is late");
    });
}

#[rdmasim::test(seeds = 1)]
#[should_panic]
fn a_bare_should_panic_accepts_a_failure(sim: &mut Sim) {
    sim.host("alone", || panic!());
}

#[rdmasim::test(seeds = 2)]
#[should_panic(expected = "found: error[exit]")]
fn a_panic_that_the_body_catches_is_not_the_hosts(sim: &mut Sim) {
    assert!(panic::catch_unwind(|| panic!()).is_err());
    sim.expect_failure("panic").host("alone", || Err::<(), _>("no luck"));
}

#[rdmasim::test(seeds = 1)]
#[ignore = "a test in `cargo` reads its report"]
fn crashes(sim: &mut Sim) {
    // SAFETY: it is not, on purpose.
    sim.host("alone", || unsafe { ptr::without_provenance_mut::<u8>(8).write_volatile(0) });
}

/// None of these gets as far as a verdict. A test in `cargo` checks that each fails.
mod undecided {
    use super::*;

    macro_rules! tests {
        ($($(#[$attribute:meta])* $name:ident: $body:expr;)+) => {$(
            #[rdmasim::test(seeds = 1)]
            #[ignore = "it fails on purpose"]
            $(#[$attribute])*
            fn $name(sim: &mut Sim) {
                let body: fn(&mut Sim) = $body;
                body(sim);
                sim.host("alone", || ());
            }
        )+};
    }

    /// A host lacks this variable.
    fn in_a_host(action: fn()) {
        env::var("RDMASIM_ROLE").map_or_else(|_| action(), drop)
    }

    tests! {
        #[should_panic] without_verbs: |_| ();
        #[should_panic] with_a_mistake: |sim| _ = sim.script("Nonsense");
        #[should_panic] with_a_missing_program: |sim| _ = sim.program("other", ["./missing"]);
        #[should_panic] body_panics: |_| panic!("in the body");
        #[should_panic] body_exits: |_| process::exit(1);
        #[should_panic] body_panics_in_a_host: |_| in_a_host(|| panic!());
        expects_a_panic: |sim| (sim.expect_failure("panic"), in_a_host(|| panic!())).1;
        expects_an_exit: |sim| (sim.expect_failure("exit"), in_a_host(|| process::exit(1))).1;
        expects_a_stall: |sim| (sim.expect_failure("stall"), in_a_host(thread::park)).1;
        host_is_not_added_again: |sim| {
            let name = env::var("RDMASIM_ROLE").unwrap_or("other".into());
            sim.expect_failure("exit").host(&name, || ());
        };
    }
}
