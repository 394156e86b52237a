//! Robust mutexes: whoever locks one after its owner's death is told so.
//!
//! The kernel would look for real thread ids in them, so glibc's list is walked here instead.

use rustix::io::Errno;

use super::Kernel;
use super::futexes::{ANY_BITS, FutexKey};
use super::threads::Thread;
use crate::event::{ProcessId, ThreadId};

/// Where glibc keeps the head of the list, counted from the thread's id.
const HEAD_OFFSET: u64 = 16;
/// Where a mutex has its word, counted from its link. The head says so too.
const WORD_OFFSET: u64 = -32i64 as u64;
const LONGEST_LIST: usize = 2048;

impl Kernel<'_> {
    /// The process is about to end.
    pub fn abandon_mutexes_of(&mut self, process: ProcessId) {
        self.threads_of(process).into_iter().for_each(|id| self.abandon_mutexes(id));
    }

    /// The thread is about to end.
    pub fn abandon_mutexes(&mut self, id: ThreadId) {
        // As in the kernel, a list that cannot be followed just ends.
        let _ = walk(self, id);
    }
}

fn walk(kernel: &mut Kernel<'_>, id: ThreadId) -> Result<(), Errno> {
    let memory = kernel.processes[kernel.threads[id].process].memory()?;
    let head = kernel.threads[id].clear_on_exit.wrapping_add(HEAD_OFFSET);
    let [mut link, WORD_OFFSET, under_way] = memory.read::<[u64; 3]>(head)? else { return Ok(()) };
    for _ in 0..LONGEST_LIST {
        if link == head {
            break;
        }
        abandon(kernel, id, link)?;
        link = memory.read(link)?;
    }
    if under_way == 0 { Ok(()) } else { abandon(kernel, id, under_way) }
}

fn abandon(kernel: &mut Kernel<'_>, id: ThreadId, link: u64) -> Result<(), Errno> {
    let Thread { process, tid, .. } = kernel.threads[id];
    let (memory, address) = (kernel.processes[process].memory()?, link.wrapping_add(WORD_OFFSET));
    let word: u32 = memory.read(address)?;
    if word & libc::FUTEX_TID_MASK == tid as u32 {
        memory.write(address, &(word & libc::FUTEX_WAITERS | libc::FUTEX_OWNER_DIED))?;
    } else if word != 0 {
        return Ok(());
    }
    // If it is free, the thread may have been about to wake its next owner, or to be that itself.
    kernel.futexes.forget(id);
    kernel.futex_wake(&FutexKey::shareable(process, memory, address), ANY_BITS, 1);
    Ok(())
}
