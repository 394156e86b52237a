//! Which step last stored each byte. What another writer may have reached is forgotten, since it may
//! have written the very value that was there.

use std::collections::BTreeMap;

use rdmasim_model::HostId;

use crate::event::ProcessId;
use crate::sys::Registers;

type Space = (HostId, ProcessId);

/// By their numbers in machine code: rdi, rsi, rdx and rcx.
const ARGUMENTS: [usize; 4] = [7, 6, 2, 1];
/// How much a call is taken to fill at each pointer that it gets: sixteen completions.
const RESULT_BYTES: u64 = 768;
const LONGEST_READ: u64 = 1 << 24;

/// For each byte, its value and the step.
#[derive(Clone, Default)]
pub struct Stores(BTreeMap<Space, BTreeMap<u64, (u8, usize)>>);

fn forget(stores: &mut BTreeMap<u64, (u8, usize)>, address: u64, length: u64) {
    let known = stores.range(address..address.saturating_add(length)).map(|(&at, _)| at);
    for at in Vec::from_iter(known) {
        stores.remove(&at);
    }
}

impl Stores {
    pub fn note(&mut self, space: Space, address: u64, bytes: &[u8], step: usize) {
        let stores = (address..).zip(bytes).map(|(at, &byte)| (at, (byte, step)));
        self.0.entry(space).or_default().extend(stores);
    }

    /// The last step to store any of these bytes, if all are as steps have left them.
    pub fn writer_of(&self, space: Space, address: u64, bytes: &[u8]) -> Option<usize> {
        let stores = self.0.get(&space)?;
        let steps = (address..)
            .zip(bytes)
            .map(|(at, &byte)| stores.get(&at).filter(|it| it.0 == byte).map(|it| it.1));
        steps.collect::<Option<Vec<usize>>>()?.into_iter().max()
    }

    /// A thread of the process runs, and is not followed.
    pub fn forget_all(&mut self, space: Space) {
        self.0.remove(&space);
    }

    /// A NIC has written these bytes.
    pub fn forget_placed(&mut self, host: HostId, address: u64, length: u32) {
        for (_, stores) in self.0.iter_mut().filter(|(space, _)| space.0 == host) {
            forget(stores, address, length.into());
        }
    }

    /// Code that is not followed has served a call with these registers.
    pub fn forget_arguments(&mut self, space: Space, registers: &Registers) {
        let Some(stores) = self.0.get_mut(&space) else { return };
        let arguments @ [_, buffer, length, _] = ARGUMENTS.map(|it| registers.general(it));
        arguments.into_iter().for_each(|address| forget(stores, address, RESULT_BYTES));
        // As in `read` and `recv`.
        if length <= LONGEST_READ {
            forget(stores, buffer, length);
        }
    }
}
