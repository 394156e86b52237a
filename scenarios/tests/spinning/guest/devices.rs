use std::ffi::{c_char, c_int, c_void};
use std::ptr;

/// A run without a verbs call has no verdict.
pub fn list() {
    unsafe extern "C" {
        fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(&mut c_int)>;
    }
    // SAFETY: the name is a C string, and the function takes the address of an int.
    unsafe { dlsym(ptr::null_mut(), c"ibv_get_device_list".as_ptr()) }.unwrap()(&mut 0);
}
