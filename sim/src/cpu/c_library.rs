//! Hiding a thread's steps in libc. The runtime passes over them, which is much faster, and their
//! number depends on the real processor. Its loop counts and atomic instructions have moved, and are seen.

use std::ops::Range;

use super::history::Halt;
use crate::abi::Pace;
use crate::sys::Mapping;

/// Where libc and the dynamic linker have their code, once that has been looked up.
#[derive(Clone, Default)]
pub struct CLibrary(Option<Vec<Range<u64>>>);

impl CLibrary {
    pub fn look_up(&mut self, halt: &Halt) {
        self.0.get_or_insert_with(|| {
            let mappings = Mapping::all(halt.memory).into_iter().flatten();
            mappings.filter(|it| it.executable && it.is_c_library()).map(|it| it.range).collect()
        });
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0.iter().flatten().any(|it| it.contains(&address))
    }

    /// Hides so many steps in the present turn, unless that has been done.
    pub fn hide(&self, steps: u64, pace: &mut Pace) {
        let largest = self.0.iter().flatten().max_by_key(|it| it.end - it.start);
        if let Some(code) = largest.filter(|_| pace.unseen_code == [0; 2]) {
            (pace.unseen_code, pace.unseen_steps) = ([code.start, code.end], steps);
        }
    }
}
