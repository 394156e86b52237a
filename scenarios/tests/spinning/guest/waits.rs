//! Waits as Rust compiles them. Unoptimised, they check for overflow and call at every turn.

use std::hint::spin_loop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

mod devices;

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

fn main() {
    devices::list();
    let waits = [unsigned_count, signed_count, range, under_mutex, under_mutex].map(thread::spawn);
    thread::sleep(Duration::from_millis(2));
    FLAG.store(true, Ordering::Release);
    *GUARDED.lock().unwrap() = true;
    for wait in waits {
        println!("{}", wait.join().unwrap());
    }
}
