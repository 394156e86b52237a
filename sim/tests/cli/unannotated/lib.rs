//! A crate that knows nothing of rdmasim, and whose tests need a device.
#![cfg(test)]

use std::ffi::{c_char, c_int, c_void};
use std::time::Duration;
use std::{env, mem, thread};

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

fn count_devices() -> c_int {
    const NOW: c_int = 2;
    let mut count = 0;
    // SAFETY: this is the function's type.
    unsafe {
        let list = dlsym(dlopen(c"libibverbs.so.1".as_ptr(), NOW), c"ibv_get_device_list".as_ptr());
        mem::transmute::<*mut c_void, extern "C" fn(&mut c_int) -> *mut c_void>(list)(&mut count);
    }
    count
}

#[test]
fn uses_a_device() {
    assert_eq!(count_devices(), 1);
    assert_eq!(env::var("CARGO_PKG_NAME").unwrap(), "store");
    assert!(env::current_dir().unwrap().ends_with("store"));
}

#[test]
fn never_uses_verbs() {
    assert!(env::var("HOME").is_ok());
}

#[test]
fn racy() {
    count_devices();
    let worker = thread::spawn(|| ());
    thread::sleep(Duration::from_micros(20));
    assert!(worker.is_finished(), "the worker is late");
}

#[test]
#[ignore]
fn needs_a_variable() {
    assert_eq!((count_devices(), env::var("NAME").unwrap().as_str()), (1, "a=b"));
}
