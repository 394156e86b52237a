//! The names and rates behind the header's enums. Programs print and compare these strings.

use core::ffi::{CStr, c_char};

const UNKNOWN: &CStr = c"unknown";

fn name(names: &[&'static CStr], value: u32) -> *const c_char {
    names.get(value as usize).unwrap_or(&UNKNOWN).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ibv_node_type_str(value: u32) -> *const c_char {
    const NAMES: &[&CStr] = &[
        UNKNOWN,
        c"InfiniBand channel adapter",
        c"InfiniBand switch",
        c"InfiniBand router",
        c"iWARP NIC",
        c"usNIC",
        c"usNIC UDP",
        c"unspecified",
    ];
    name(NAMES, value)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_port_state_str(value: u32) -> *const c_char {
    const NAMES: &[&CStr] =
        &[c"no state change (NOP)", c"down", c"init", c"armed", c"active", c"active defer"];
    name(NAMES, value)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_event_type_str(value: u32) -> *const c_char {
    const NAMES: &[&CStr] = &[
        c"CQ error",
        c"local work queue catastrophic error",
        c"invalid request local work queue error",
        c"local access violation work queue error",
        c"communication established",
        c"send queue drained",
        c"path migrated",
        c"path migration request error",
        c"local catastrophic error",
        c"port active",
        c"port error",
        c"LID change",
        c"P_Key change",
        c"SM change",
        c"SRQ catastrophic error",
        c"SRQ limit reached",
        c"last WQE reached",
        c"client reregistration",
        c"GID table change",
        c"WQ fatal",
        c"Device link speed change",
    ];
    name(NAMES, value)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_wc_status_str(value: u32) -> *const c_char {
    const NAMES: &[&CStr] = &[
        c"success",
        c"local length error",
        c"local QP operation error",
        c"local EE context operation error",
        c"local protection error",
        c"Work Request Flushed Error",
        c"memory management operation error",
        c"bad response error",
        c"local access error",
        c"remote invalid request error",
        c"remote access error",
        c"remote operation error",
        c"transport retry counter exceeded",
        c"RNR retry counter exceeded",
        c"local RDD violation error",
        c"remote invalid RD request",
        c"aborted error",
        c"invalid EE context number",
        c"invalid EE context state",
        c"fatal error",
        c"response timeout error",
        c"general error",
        c"TM error",
        c"TM software rendezvous",
    ];
    name(NAMES, value)
}

/// What the conversions give for a rate that they do not know.
const NONE: i32 = -1;
const RATE_MAX: i32 = 0;
const FIRST_RATE: i32 = 2;

/// Each `enum ibv_rate` from [`FIRST_RATE`] on, in Mbit/s.
const MEGABITS: [i32; 23] = [
    2500, 10000, 30000, 5000, 20000, 40000, 60000, 80000, 120000, 14062, 56250, 112500, 168750,
    25781, 103125, 206250, 309375, 28125, 53125, 425000, 637500, 850000, 1275000,
];

/// The same, in multiples of 2.5 Gbit/s.
const MULTIPLES: [i32; 23] = [
    1, 4, 12, 2, 8, 16, 24, 32, 48, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 11, 20, 160,
    240, 320, 480,
];

fn speed_of(rate: i32, speeds: &[i32]) -> i32 {
    (FIRST_RATE..).zip(speeds).find(|&(known, _)| known == rate).map_or(NONE, |(_, &speed)| speed)
}

fn rate_of(speed: i32, speeds: &[i32]) -> i32 {
    let found = (FIRST_RATE..).zip(speeds).find(|&(_, &known)| known == speed && known != NONE);
    found.map_or(RATE_MAX, |(rate, _)| rate)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_rate_to_mult(rate: i32) -> i32 {
    speed_of(rate, &MULTIPLES)
}

#[unsafe(no_mangle)]
extern "C" fn mult_to_ibv_rate(multiple: i32) -> i32 {
    rate_of(multiple, &MULTIPLES)
}

#[unsafe(no_mangle)]
extern "C" fn ibv_rate_to_mbps(rate: i32) -> i32 {
    speed_of(rate, &MEGABITS)
}

#[unsafe(no_mangle)]
extern "C" fn mbps_to_ibv_rate(megabits: i32) -> i32 {
    rate_of(megabits, &MEGABITS)
}
