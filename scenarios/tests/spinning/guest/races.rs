//! Races between two threads that make no call while they race. The second argument mends them.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, thread};

mod devices;

const ROUNDS: i32 = 200;

fn count(counter: &AtomicI32, is_fixed: bool) {
    if is_fixed {
        counter.fetch_add(1, Relaxed);
    } else {
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }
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
    if env::args().nth(1).unwrap() == "lost_update" {
        twice(|| count(&counter, is_fixed));
        assert_eq!(counter.into_inner(), 2 * ROUNDS);
    } else {
        twice(|| take_credit(&credits, is_fixed));
        assert_eq!(credits.into_inner().unwrap(), 0);
    }
}
