//! The ways to get and register memory that only recent releases of rdma-core have.

use core::ptr;

use super::abi::{Mr, Opaque, Pd};
use super::libc::{self, EINVAL, ENODATA, PAGE};
use super::memory::ibv_reg_mr_iova2;
use super::supervisor::{create, lacking, or_null, zero_or_minus_one};

const HAS_IOVA: u64 = 1 << 0;
const HAS_ADDR: u64 = 1 << 1;
const HAS_BUF: u64 = 1 << 5;

/// `struct ibv_buf`, which the header leaves opaque.
struct Buffer {
    pd: *const Pd,
    start: Opaque,
    size: usize,
}

/// `struct ibv_mr_init_attr`.
#[repr(C)]
struct MrInitAttr {
    length: u64,
    access: u32,
    comp_mask: u64,
    iova: u64,
    addr: u64,
    _dmabuf_and_dmah: [u64; 3],
    buf: *const Buffer,
}

impl Buffer {
    fn register(&self, pd: &Pd, address: u64, length: u64, iova: u64, access: u32) -> *mut Mr {
        let offset = address.checked_sub(self.start as u64);
        let end = offset.and_then(|offset| offset.checked_add(length));
        if !ptr::eq(pd, self.pd) || end.is_none_or(|end| end > self.size as u64) {
            return or_null(Err(EINVAL));
        }
        ibv_reg_mr_iova2(pd, address, length, iova, access)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ibv_alloc_buf(pd: *const Pd, size: usize, out: &mut *mut Buffer) -> Opaque {
    let mut start = ptr::null_mut();
    *out = create(|_| match libc::posix_memalign(&mut start, PAGE, size) {
        0 => Ok(Buffer { pd, start, size }),
        errno => Err(errno),
    });
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_free_buf(buffer: *mut Buffer) {
    // SAFETY: by the verbs contract it came from `ibv_alloc_buf`.
    unsafe {
        libc::free((*buffer).start);
        libc::free(buffer.cast());
    }
}

/// Every buffer is plain memory.
#[unsafe(no_mangle)]
extern "C" fn ibv_export_buf_dmabuf_fd() -> i32 {
    zero_or_minus_one::<()>(Err(ENODATA))
}

#[unsafe(no_mangle)]
extern "C" fn ibv_reg_buf_mr(
    pd: &Pd,
    buffer: &Buffer,
    address: u64,
    length: u64,
    access: u32,
) -> *mut Mr {
    buffer.register(pd, address, length, address, access)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ibv_reg_mr_ex(pd: &Pd, attr: *const MrInitAttr) -> *mut Mr {
    // SAFETY: by the verbs contract. An older struct ends before `buf`, which it cannot select.
    unsafe {
        let MrInitAttr { length, access, comp_mask, iova, addr, .. } = *attr;
        let iova = if comp_mask & HAS_IOVA != 0 { iova } else { addr };
        if comp_mask & !(HAS_IOVA | HAS_BUF) != HAS_ADDR {
            or_null(lacking("ibv_reg_mr_ex of anything but plain memory"))
        } else if comp_mask & HAS_BUF != 0 {
            (*(*attr).buf).register(pd, addr, length, iova, access)
        } else {
            ibv_reg_mr_iova2(pd, addr, length, iova, access)
        }
    }
}
