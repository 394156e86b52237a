//! A server lends a page for an RDMA READ, on the `rdma-sys` crate and rdma_cm. The client gives
//! it back with a SEND, and the server then wipes it.

mod endpoint;

use std::ffi::CStr;
use std::io;

use rdma_sys::ibv_send_flags;

use endpoint::Endpoint;

/// A page's address, length and key, each in eight bytes.
const LOAN_BYTES: usize = 24;

/// How the SEND that gives the page back follows the READ.
#[derive(Clone, Copy)]
pub enum Release {
    /// The planted bug: requests complete in order, but a SEND may overtake a READ's data.
    Unfenced,
    Fenced,
}

pub fn lend(port: &CStr, page: &[u8]) -> io::Result<()> {
    let listener = Endpoint::listen(port)?;
    let mut client = listener.next_request()?;
    let page = client.register(page.to_vec())?;
    let terms = [page.address(), page.length() as u64, page.key().into()];
    let loan = client.register(terms.map(u64::to_be_bytes).concat())?;
    let release = client.register(vec![0])?;
    client.post_receive(release)?;
    client.accept()?;
    client.post_send(loan, ibv_send_flags(0))?;
    client.wait_for_send()?;
    client.wait_for_receive()?;
    client.bytes(page).fill(0);
    client.wait_for_disconnection()
}

pub fn borrow(host: &CStr, port: &CStr, how: Release) -> io::Result<Vec<u8>> {
    let mut server = Endpoint::resolve(host, port)?;
    let loan = server.register(vec![0; LOAN_BYTES])?;
    let release = server.register(vec![0])?;
    server.post_receive(loan)?;
    server.connect()?;
    server.wait_for_receive()?;
    let (terms, _) = server.bytes(loan).as_chunks();
    let [address, length, key] = [0, 1, 2].map(|index| u64::from_be_bytes(terms[index]));
    let page = server.register(vec![0; length as usize])?;
    server.post_read(page, address, key as u32)?;
    server.post_send(
        release,
        match how {
            Release::Unfenced => ibv_send_flags(0),
            Release::Fenced => ibv_send_flags::IBV_SEND_FENCE,
        },
    )?;
    server.wait_for_send()?;
    server.wait_for_send()?;
    server.disconnect()?;
    Ok(server.bytes(page).to_vec())
}
