//! Whether a thread's steps repeat, and which memory they read and leave alone.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::IntoBytes;

use super::record::Access;

#[derive(Clone, Default)]
pub struct Trace {
    /// For each step, a hash of its place, the addresses that it accesses and the value that it tests.
    steps: Vec<u64>,
    /// The end of each load, by its start.
    loaded: BTreeMap<u64, u64>,
    /// The last step that has stored to each byte.
    stored: FxHashMap<u64, usize>,
}

impl Trace {
    pub fn length(&self) -> usize {
        self.steps.len()
    }

    /// The first lap may differ, so only the steps from this one on are judged.
    pub fn settled_from(&self) -> usize {
        self.steps.len() / 3
    }

    pub fn push(&mut self, address: u64, accesses: &[Access], tested: i64) {
        let accessed = accesses.iter().fold(0, |sum: u64, it| sum.rotate_left(32) ^ it.bytes.start);
        self.steps.push(xxh3_64([address, accessed, tested as u64].as_bytes()));
        for Access { bytes, reads, writes } in accesses {
            self.loaded.extend(reads.then_some((bytes.start, bytes.end)));
            self.stored
                .extend(bytes.clone().filter(|_| *writes).map(|byte| (byte, self.steps.len())));
        }
    }

    /// Whether the judged steps are the same lap, at least twice.
    pub fn is_periodic(&self) -> bool {
        let steps = &self.steps[self.settled_from()..];
        // As in Knuth, Morris and Pratt: the longest prefix that ends at each step, too.
        let mut borders = vec![0; steps.len()];
        for index in 1..steps.len() {
            let mut border = borders[index - 1];
            while border > 0 && steps[border] != steps[index] {
                border = borders[border - 1];
            }
            borders[index] = border + usize::from(steps[border] == steps[index]);
        }
        borders.last().is_some_and(|border| 2 * border >= steps.len())
    }

    /// What it loads, and has not stored to in the judged steps.
    pub fn inputs(&self) -> impl Iterator<Item = Range<u64>> {
        let loads = self.loaded.iter().map(|(&start, &end)| start..end);
        let is_own = |byte| self.stored.get(&byte).is_some_and(|&step| step > self.settled_from());
        loads.filter(move |bytes| !bytes.clone().any(is_own))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_periodic(steps: &str) -> bool {
        let mut trace = Trace::default();
        steps.bytes().for_each(|step| trace.push(step.into(), &[], 0));
        trace.is_periodic()
    }

    #[test]
    fn a_lap_must_come_twice_after_the_first_third() {
        assert!(is_periodic("xyzabcabc") && is_periodic("xyzwaabaabaa"));
        assert!(!is_periodic("abcdabcd") && !is_periodic("abcabcabd") && !is_periodic(""));
    }
}
