//! Objects by handle. A stale or wild handle finds nothing.

use std::collections::VecDeque;
use std::marker::PhantomData;

use crate::verbs::require;
use crate::{Errno, Outcome, Refusal};

/// A typed number that names an entry of a table.
pub(crate) trait Handle: Copy {
    const NOUN: &str;
    fn from_raw(raw: u32) -> Self;
    fn raw(self) -> u32;
}

/// A handle is a slot's index below a count, never 0, of the slot's uses.
const INDEX_BITS: u32 = 20;
const SLOTS: u32 = 1 << INDEX_BITS;

#[derive(Clone)]
pub(crate) struct Table<H, T> {
    /// Each slot's latest handle, and its object if that is alive.
    slots: Vec<(u32, Option<T>)>,
    free: VecDeque<usize>,
    limit: u32,
    handle: PhantomData<H>,
}

impl<H: Handle, T> Table<H, T> {
    pub fn new(limit: u32) -> Self {
        Self {
            slots: Vec::new(),
            free: VecDeque::new(),
            limit: limit.min(SLOTS),
            handle: PhantomData,
        }
    }

    pub fn insert_with(&mut self, make: impl FnOnce(H) -> T) -> Outcome<H> {
        let index = self.free.pop_front().unwrap_or(self.slots.len());
        if index == self.slots.len() {
            let (limit, noun) = (self.limit, H::NOUN);
            require!(
                index < limit as usize,
                Errno::NoMemory,
                "no {noun} is left: the limit is {limit}"
            );
            self.slots.push((index as u32, None));
        }
        let slot = &mut self.slots[index];
        slot.0 = slot.0.checked_add(SLOTS).unwrap_or(SLOTS + index as u32);
        let handle = H::from_raw(slot.0);
        slot.1 = Some(make(handle));
        Ok(handle)
    }

    pub fn insert(&mut self, object: T) -> Outcome<H> {
        self.insert_with(|_| object)
    }

    pub fn find(&self, handle: H) -> Option<&T> {
        let (latest, object) = self.slots.get(Self::index(handle))?;
        object.as_ref().filter(|_| *latest == handle.raw())
    }

    pub fn find_mut(&mut self, handle: H) -> Option<&mut T> {
        let (latest, object) = self.slots.get_mut(Self::index(handle))?;
        object.as_mut().filter(|_| *latest == handle.raw())
    }

    pub fn get(&self, handle: H) -> Outcome<&T> {
        self.find(handle).ok_or_else(Self::missing)
    }

    pub fn get_mut(&mut self, handle: H) -> Outcome<&mut T> {
        self.find_mut(handle).ok_or_else(Self::missing)
    }

    pub fn remove(&mut self, handle: H) -> Outcome<T> {
        self.get(handle)?;
        let index = Self::index(handle);
        self.free.push_back(index);
        self.slots[index].1.take().ok_or_else(Self::missing)
    }

    pub fn iter(&self) -> impl Iterator<Item = (H, &T)> {
        let slots = self.slots.iter();
        slots.filter_map(|(raw, object)| Some((H::from_raw(*raw), object.as_ref()?)))
    }

    pub fn handles_where(&self, wanted: impl Fn(&T) -> bool) -> Vec<H> {
        let entries = self.iter().filter(|(_, object)| wanted(object));
        entries.map(|(handle, _)| handle).collect()
    }

    fn index(handle: H) -> usize {
        (handle.raw() % SLOTS) as usize
    }

    fn missing() -> Refusal {
        Errno::Invalid.because(format!("the {} does not exist, or was destroyed", H::NOUN))
    }
}
