//! Waits as Rust compiles them. Unoptimised, they check for overflow and call at every turn.

use std::ffi::{c_char, c_int, c_void};
use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{ptr, thread};

static FLAG: AtomicBool = AtomicBool::new(false);
static GUARDED: Mutex<bool> = Mutex::new(false);

fn is_set() -> bool {
    FLAG.load(Ordering::Acquire)
}

fn unsigned_count() -> u64 {
    let mut spins = 0;
    while !is_set() {
        spins += 1;
        spin_loop();
    }
    spins
}

fn signed_count() -> u64 {
    let mut spins: i32 = 0;
    while !is_set() {
        spins += 1;
    }
    spins as u64
}

fn range() -> u64 {
    for spins in 0..1_000_000_000 {
        if is_set() {
            return spins;
        }
    }
    panic!("gave up")
}

fn under_mutex() -> u64 {
    while !*GUARDED.lock().unwrap() {}
    0
}

/// A run without a verbs call has no verdict.
fn list_devices() {
    unsafe extern "C" {
        fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(&mut c_int)>;
    }
    // SAFETY: the name is a C string, and the function takes the address of an int.
    unsafe { dlsym(ptr::null_mut(), c"ibv_get_device_list".as_ptr()) }.unwrap()(&mut 0);
}

fn main() {
    list_devices();
    let waits = [unsigned_count, signed_count, range, under_mutex, under_mutex].map(thread::spawn);
    thread::sleep(Duration::from_millis(2));
    FLAG.store(true, Ordering::Release);
    *GUARDED.lock().unwrap() = true;
    for wait in waits {
        let spins = wait.join().unwrap();
        assert!(spins < 100, "the loop was not stopped at its start, but after {spins} rounds");
        println!("{spins}");
    }
}
