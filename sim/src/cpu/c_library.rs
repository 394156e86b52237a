//! Passing over a thread's steps in libc, whose number depends on the real processor. Its loop counts
//! and atomic instructions have moved, and are seen.

use std::ops::Range;

use super::history::Halt;
use crate::sys::Mapping;

#[derive(Clone)]
pub struct CLibrary {
    /// Where libc and the dynamic linker have their code, once that has been looked up. libc comes first.
    code: Option<Vec<Range<u64>>>,
    /// How many more steps it may pass over.
    steps_left: u64,
}

impl CLibrary {
    pub fn new(steps: u64) -> Self {
        Self { code: None, steps_left: steps }
    }

    pub fn contains(&self, address: u64) -> bool {
        self.code.iter().flatten().any(|it| it.contains(&address))
    }

    /// Whether the step that has led to `halt` is one of those.
    pub fn hides(&mut self, halt: &Halt) -> bool {
        let code = self.code.get_or_insert_with(|| {
            let mappings = Mapping::all(halt.memory).into_iter().flatten();
            let code = mappings.filter(|it| it.executable && it.is_c_library());
            let mut code = Vec::from_iter(code.map(|it| it.range));
            code.sort_by_key(|it| std::cmp::Reverse(it.end - it.start));
            code
        });
        let is_hidden =
            self.steps_left > 0 && code.first().is_some_and(|it| it.contains(&halt.registers.rip));
        self.steps_left -= u64::from(is_hidden);
        is_hidden
    }
}
