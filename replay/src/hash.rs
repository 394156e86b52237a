//! The hash behind traces, digests and fingerprints. Replay files hold its values.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::scenario::written_as_text;

/// A running 64-bit hash, written as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hash64(u64);

impl Hash64 {
    pub const EMPTY: Self = Self(u64::from_be_bytes(*b"rdmasim1"));

    /// A bijection of the state and of the word, so that one differing word never cancels out.
    #[inline]
    pub fn add(&mut self, word: u64) {
        const ODD_GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let product = (self.0 ^ word).wrapping_add(1).wrapping_mul(ODD_GOLDEN_RATIO);
        self.0 = product ^ (product >> 29);
    }

    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        self.add(xxh3_64(bytes));
    }

    pub fn value(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Hash64 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for Hash64 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        u64::from_str_radix(text, 16)
            .map(Self)
            .map_err(|_| format!("{text:?} is not a hash of 16 hex digits"))
    }
}

written_as_text!(Hash64);
