//! A synchronous rdma_cm id, with its queue pair and its buffers.

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};
use std::{io, mem};

use rdma_sys::*;

pub struct Endpoint {
    id: *mut rdma_cm_id,
    buffers: Vec<(*mut ibv_mr, Vec<u8>)>,
}

/// A registered buffer of an endpoint, which keeps it until the endpoint is dropped.
#[derive(Clone, Copy)]
pub struct Buffer {
    index: usize,
    region: ibv_mr,
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.region.addr as u64
    }

    pub fn length(&self) -> usize {
        self.region.length
    }

    pub fn key(&self) -> u32 {
        self.region.rkey
    }
}

impl Endpoint {
    pub fn listen(port: &CStr) -> io::Result<Self> {
        let listener = Self::create(None, port)?;
        // SAFETY: the id is live.
        checked(unsafe { rdma_listen(listener.id, 1) })?;
        Ok(listener)
    }

    pub fn resolve(host: &CStr, port: &CStr) -> io::Result<Self> {
        Self::create(Some(host), port)
    }

    fn create(host: Option<&CStr>, port: &CStr) -> io::Result<Self> {
        // SAFETY: zeroes are valid in both structs.
        let (mut hints, mut qp): (rdma_addrinfo, ibv_qp_init_attr) = unsafe { mem::zeroed() };
        hints.ai_flags = if host.is_none() { RAI_PASSIVE as c_int } else { 0 };
        hints.ai_port_space = rdma_port_space::RDMA_PS_TCP as c_int;
        (qp.cap.max_send_wr, qp.cap.max_recv_wr) = (2, 1);
        (qp.cap.max_send_sge, qp.cap.max_recv_sge) = (1, 1);
        qp.sq_sig_all = 1;
        let (host, mut address, mut id) =
            (host.map_or(null(), CStr::as_ptr), null_mut(), null_mut());
        // SAFETY: `address` is used between the calls that make and free it.
        unsafe {
            checked(rdma_getaddrinfo(host, port.as_ptr(), &hints, &mut address))?;
            let created = checked(rdma_create_ep(&mut id, address, null_mut(), &mut qp));
            rdma_freeaddrinfo(address);
            created.map(|()| Self { id, buffers: Vec::new() })
        }
    }

    pub fn next_request(&self) -> io::Result<Self> {
        let mut id = null_mut();
        // SAFETY: the id is live.
        checked(unsafe { rdma_get_request(self.id, &mut id) })?;
        Ok(Self { id, buffers: Vec::new() })
    }

    pub fn accept(&self) -> io::Result<()> {
        // SAFETY: the id is live.
        checked(unsafe { rdma_accept(self.id, null_mut()) })
    }

    pub fn connect(&self) -> io::Result<()> {
        // SAFETY: the id is live.
        checked(unsafe { rdma_connect(self.id, null_mut()) })
    }

    pub fn disconnect(&self) -> io::Result<()> {
        // SAFETY: the id is live.
        checked(unsafe { rdma_disconnect(self.id) })
    }

    pub fn wait_for_disconnection(&self) -> io::Result<()> {
        let mut event = null_mut();
        // SAFETY: the id is live, and so is its channel.
        unsafe {
            checked(rdma_get_cm_event((*self.id).channel, &mut event))?;
            checked(rdma_ack_cm_event(event))?;
            // It answers the peer, and has no event of its own to wait for.
            rdma_disconnect(self.id);
        }
        Ok(())
    }

    pub fn register(&mut self, mut bytes: Vec<u8>) -> io::Result<Buffer> {
        // SAFETY: `drop` frees the bytes after their region.
        let region = unsafe { rdma_reg_read(self.id, bytes.as_mut_ptr().cast(), bytes.len()) };
        // SAFETY: it is null or valid.
        let copy = *unsafe { region.as_ref() }.ok_or_else(io::Error::last_os_error)?;
        self.buffers.push((region, bytes));
        Ok(Buffer { index: self.buffers.len() - 1, region: copy })
    }

    pub fn bytes(&mut self, buffer: Buffer) -> &mut [u8] {
        &mut self.buffers[buffer.index].1
    }

    pub fn post_receive(&self, Buffer { mut region, .. }: Buffer) -> io::Result<()> {
        // SAFETY: the buffer outlives the queue pair.
        checked(unsafe {
            rdma_post_recv(self.id, null_mut(), region.addr, region.length, &mut region)
        })
    }

    pub fn post_send(
        &self,
        Buffer { mut region, .. }: Buffer,
        flags: ibv_send_flags,
    ) -> io::Result<()> {
        let ibv_mr { addr, length, .. } = region;
        // SAFETY: the buffer outlives the queue pair.
        checked(unsafe {
            rdma_post_send(self.id, null_mut(), addr, length, &mut region, flags.0 as c_int)
        })
    }

    pub fn post_read(
        &self,
        Buffer { mut region, .. }: Buffer,
        from: u64,
        key: u32,
    ) -> io::Result<()> {
        let ibv_mr { addr, length, .. } = region;
        // SAFETY: the buffer outlives the queue pair.
        checked(unsafe {
            rdma_post_read(self.id, null_mut(), addr, length, &mut region, 0, from, key)
        })
    }

    pub fn wait_for_send(&self) -> io::Result<()> {
        self.wait(rdma_get_send_comp)
    }

    pub fn wait_for_receive(&self) -> io::Result<()> {
        self.wait(rdma_get_recv_comp)
    }

    fn wait(&self, get: unsafe fn(*mut rdma_cm_id, *mut ibv_wc) -> c_int) -> io::Result<()> {
        // SAFETY: zeroes are a valid completion.
        let mut completion: ibv_wc = unsafe { mem::zeroed() };
        // SAFETY: the id is live.
        checked(unsafe { get(self.id, &mut completion) })?;
        match completion.status {
            ibv_wc_status::IBV_WC_SUCCESS => Ok(()),
            status => Err(io::Error::other(format!("a request failed: status {status}"))),
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // SAFETY: each is live, and is not used again.
        unsafe {
            for (region, _) in &self.buffers {
                rdma_dereg_mr(*region);
            }
            rdma_destroy_ep(self.id);
        }
    }
}

fn checked(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
