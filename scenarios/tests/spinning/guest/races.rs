//! Races between two threads that make no call while they race. The second argument mends them.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, thread};

mod devices;

const ROUNDS: i32 = 200;

static mut TOTAL: u64 = 0;

fn count(counter: &AtomicI32, is_fixed: bool) {
    if is_fixed {
        counter.fetch_add(1, Relaxed);
    } else {
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }
}

/// One update of a plain counter, after a loop of many turns.
fn add_to_total(is_fixed: bool) {
    static LOCK: Mutex<()> = Mutex::new(());
    let sum = (0..black_box(50_000)).map(|term: u64| black_box(term % 2)).sum::<u64>();
    let _guard = is_fixed.then(|| LOCK.lock());
    // SAFETY: none, without the lock. That is the race.
    unsafe { TOTAL += sum };
}

fn take_credit(credits: &Mutex<i32>, is_fixed: bool) {
    if is_fixed {
        let mut credits = credits.lock().unwrap();
        *credits -= i32::from(*credits > 0);
    } else if *credits.lock().unwrap() > 0 {
        *credits.lock().unwrap() -= 1;
    }
}

fn twice(step: impl Fn() + Sync) {
    thread::scope(|scope| {
        (0..2).for_each(|_| _ = scope.spawn(|| (0..black_box(ROUNDS)).for_each(|_| step())))
    });
}

fn main() {
    devices::list();
    let (counter, credits, is_fixed) =
        (AtomicI32::new(0), Mutex::new(ROUNDS), env::args().len() > 2);
    let race = env::args().nth(1).unwrap();
    if race == "long_total" {
        let threads = [(); 2].map(|()| thread::spawn(move || add_to_total(is_fixed)));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        // SAFETY: the threads have ended.
        assert_eq!(unsafe { TOTAL }, 50_000);
    } else if race == "lost_update" {
        twice(|| count(&counter, is_fixed));
        assert_eq!(counter.into_inner(), 2 * ROUNDS);
    } else {
        twice(|| take_credit(&credits, is_fixed));
        assert_eq!(credits.into_inner().unwrap(), 0);
    }
}
