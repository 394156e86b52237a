//! The program's memory that holds its queues, and the registers that it rings.

use core::cell::Cell;
use core::ptr;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

use crate::runtime::doorbell;
use crate::verbs::abi::Context;
use crate::verbs::libc::{self, EINVAL};
use crate::verbs::mlx5::rings::BLUE_FLAME;
use crate::verbs::supervisor::{Errno, create, lacking, or_null};

/// It begins like `struct mlx5dv_devx_umem`.
#[repr(C)]
struct Umem {
    id: u32,
    address: u64,
    size: u64,
    next: Cell<*mut Umem>,
}

/// `struct mlx5dv_devx_umem_in`.
#[repr(C)]
struct UmemAttr {
    address: u64,
    size: u64,
    _access_and_page_sizes: [u64; 2],
    comp_mask: u64,
}

/// `struct mlx5dv_devx_uar`.
#[repr(C)]
struct Uar {
    register: *mut u8,
    page: *mut u8,
    page_id: u32,
    _offset_and_comp_mask: [u64; 2],
}

static LATEST: AtomicPtr<Umem> = AtomicPtr::new(ptr::null_mut());
static NEXT_ID: AtomicU32 = AtomicU32::new(1);

fn all() -> impl Iterator<Item = &'static Umem> {
    // SAFETY: a umem leaves the list before it is freed.
    let follow = |link: *mut Umem| unsafe { link.as_ref() };
    core::iter::successors(follow(LATEST.load(Relaxed)), move |umem| follow(umem.next.get()))
}

/// The address of `length` bytes at `offset` in the umem with this id.
pub fn locate(id: u32, offset: u64, length: u64) -> Result<u64, Errno> {
    let fits = |umem: &&Umem| offset.checked_add(length).is_some_and(|end| end <= umem.size);
    Ok(all().find(|umem| umem.id == id).filter(fits).ok_or(EINVAL)?.address + offset)
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_devx_umem_reg(context: &Context, address: u64, size: u64) -> *mut Umem {
    create(|own| {
        context.device().require_connectx("mlx5dv_devx_umem_reg")?;
        if size == 0 || address.checked_add(size).is_none() {
            return Err(EINVAL);
        }
        let next = Cell::new(LATEST.swap(ptr::with_exposed_provenance_mut(own as usize), Relaxed));
        Ok(Umem { id: NEXT_ID.fetch_add(1, Relaxed), address, size, next })
    })
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_devx_umem_reg_ex(context: &Context, attr: &UmemAttr) -> *mut Umem {
    if attr.comp_mask != 0 {
        return or_null(lacking("mlx5dv_devx_umem_reg_ex of a dma-buf"));
    }
    mlx5dv_devx_umem_reg(context, attr.address, attr.size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_umem_dereg(umem: *mut Umem) -> i32 {
    // SAFETY: by the verbs contract it is a live umem.
    unsafe {
        match all().find(|other| other.next.get() == umem) {
            Some(later) => later.next.set((*umem).next.get()),
            None => LATEST.store((*umem).next.get(), Relaxed),
        }
        libc::free(umem.cast());
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn mlx5dv_devx_alloc_uar(context: &Context, flags: u32) -> *mut Uar {
    const LAST_KIND: u32 = 2;
    create(|_| {
        context.device().require_connectx("mlx5dv_devx_alloc_uar")?;
        let page = if flags <= LAST_KIND {
            doorbell::page()?
        } else {
            lacking("mlx5dv_devx_alloc_uar with these flags")?
        };
        Ok(Uar {
            register: page.wrapping_add(BLUE_FLAME.0),
            page,
            page_id: 1,
            _offset_and_comp_mask: [0; 2],
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mlx5dv_devx_free_uar(uar: *mut Uar) {
    // SAFETY: by the verbs contract it came from `mlx5dv_devx_alloc_uar`.
    unsafe { libc::free(uar.cast()) }
}
