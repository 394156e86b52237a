//! From a call's registers to its handler's typed arguments.

use std::marker::PhantomData;

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Context;
use crate::kernel::Served;
use crate::sys::GuestMemory;

pub(super) trait Argument {
    fn from_register(value: u64, memory: GuestMemory) -> Self;
}

/// As in C, a narrow argument is the lower half of its register.
macro_rules! integers {
    ($($type:ty)+) => {$(
        impl Argument for $type {
            fn from_register(value: u64, _: GuestMemory) -> Self {
                value as $type
            }
        }
    )+};
}

integers!(i32 u32 u64);

/// The address of a `T` in the caller's memory.
#[derive(Clone, Copy)]
pub(super) struct Ptr<T> {
    pub address: u64,
    memory: GuestMemory,
    pointee: PhantomData<T>,
}

impl<T> Argument for Ptr<T> {
    fn from_register(address: u64, memory: GuestMemory) -> Self {
        Self { address, memory, pointee: PhantomData }
    }
}

impl<T: FromBytes + IntoBytes + Immutable> Ptr<T> {
    pub fn read(&self) -> Result<T, Errno> {
        self.memory.read(self.address)
    }

    /// Nothing for a null pointer.
    pub fn read_if_given(&self) -> Result<Option<T>, Errno> {
        (self.address != 0).then(|| self.read()).transpose()
    }

    pub fn write(&self, value: &T) -> Result<(), Errno> {
        self.memory.write(self.address, value)
    }

    /// For a result that the caller may decline with a null pointer.
    pub fn write_if_wanted(&self, value: &T) -> Result<(), Errno> {
        self.memory.write_if_wanted(self.address, value)
    }
}

/// A function of a [`Context`] and up to six arguments, whose types `Arguments` lists.
pub(super) trait Handler<Arguments> {
    fn serve(self, cx: &mut Context<'_, '_>) -> Served;
}

macro_rules! handler {
    ($($type:ident $index:literal)*) => {
        impl<F, $($type: Argument),*> Handler<($($type,)*)> for F
        where
            F: Fn(&mut Context<'_, '_>, $($type),*) -> Served,
        {
            fn serve(self, cx: &mut Context<'_, '_>) -> Served {
                self(cx, $($type::from_register(cx.call.args[$index], cx.call.memory)),*)
            }
        }
    };
}

handler!();
handler!(A 0);
handler!(A 0 B 1);
handler!(A 0 B 1 C 2);
handler!(A 0 B 1 C 2 D 3);
handler!(A 0 B 1 C 2 D 3 E 4);
handler!(A 0 B 1 C 2 D 3 E 4 G 5);
