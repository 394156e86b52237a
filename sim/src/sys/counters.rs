//! The counters that libFuzzer reads besides those of edges. It finds them by their section.

use std::sync::atomic::AtomicU8;

const COUNT: usize = 16 << 10;

/// libFuzzer clears them by words before each input.
#[repr(align(8))]
pub struct ExtraCounters(pub [AtomicU8; COUNT]);

// SAFETY: the section holds nothing but such counters, and any byte is a valid one.
#[unsafe(link_section = "__libfuzzer_extra_counters")]
pub static EXTRA_COUNTERS: ExtraCounters = ExtraCounters([const { AtomicU8::new(0) }; COUNT]);
