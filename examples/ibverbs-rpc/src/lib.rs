//! Remote calls over SEND and RECV, on the `ibverbs` crate. The server answers with each
//! request twice over.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use ibverbs::{
    CompletionQueue, Context, Gid, MemoryRegion, ProtectionDomain, QueuePair, QueuePairEndpoint,
    ibv_qp_type, ibv_wc,
};

const MOST_BYTES: usize = 4096;
const GID_INDEX: u32 = 1;
const SENT: u64 = 1;
const RECEIVED: u64 = 2;

/// How a client tells its two completions apart.
#[derive(Clone, Copy)]
pub enum Completions {
    /// The planted bug: the request was sent before the reply came, so it must complete first.
    /// But the reply can overtake the request's acknowledgement.
    ByOrder,
    ById,
}

/// Serves one client, until its request is empty.
pub fn serve(address: &str) -> io::Result<()> {
    let (stream, _) = TcpListener::bind(address)?.accept()?;
    let context = open()?;
    let (pd, cq) = (context.alloc_pd()?, context.create_cq(4, 0)?);
    let mut peer = Connection::over(stream, &pd, &cq)?;
    let mut request = peer.next_completion()?;
    while request.len() > 0 {
        let reply = peer.inbox[..request.len()].repeat(2);
        peer.expect_message()?;
        peer.send(&reply)?;
        request = peer.both_completions(Completions::ById)?;
    }
    // The client's last request must be acknowledged before this end goes.
    peer.stream.read(&mut [0]).map(drop)
}

/// Returns the reply to each request.
pub fn call(address: &str, requests: &[Vec<u8>], how: Completions) -> io::Result<Vec<Vec<u8>>> {
    let stream = TcpStream::connect(address)?;
    let context = open()?;
    let (pd, cq) = (context.alloc_pd()?, context.create_cq(4, 0)?);
    let mut peer = Connection::over(stream, &pd, &cq)?;
    let mut replies = Vec::new();
    for request in requests {
        peer.send(request)?;
        let reply = peer.both_completions(how)?;
        replies.push(peer.inbox[..reply.len().min(MOST_BYTES)].to_vec());
        peer.expect_message()?;
    }
    peer.send(&[])?;
    peer.next_completion()?;
    Ok(replies)
}

fn open() -> io::Result<Context> {
    ibverbs::devices()?.get(0).ok_or(io::Error::other("no RDMA device"))?.open()
}

struct Connection<'a> {
    // First, so that it is dropped before the buffers that it may still use.
    qp: QueuePair<'a>,
    cq: &'a CompletionQueue<'a>,
    inbox: MemoryRegion<u8>,
    outbox: MemoryRegion<u8>,
    stream: TcpStream,
}

impl<'a> Connection<'a> {
    /// Both ends then have a receive posted.
    fn over(
        mut stream: TcpStream,
        pd: &'a ProtectionDomain<'a>,
        cq: &'a CompletionQueue<'a>,
    ) -> io::Result<Self> {
        let mut builder = pd.create_qp(cq, cq, ibv_qp_type::IBV_QPT_RC);
        let prepared = builder.set_gid_index(GID_INDEX).set_timeout(14).build()?;
        let remote = exchange(&mut stream, prepared.endpoint())?;
        let (inbox, outbox) = (pd.allocate(MOST_BYTES)?, pd.allocate(MOST_BYTES)?);
        let mut connection = Self { qp: prepared.handshake(remote)?, cq, inbox, outbox, stream };
        connection.expect_message()?;
        connection.stream.write_all(&[0])?;
        connection.stream.read_exact(&mut [0])?;
        Ok(connection)
    }

    fn expect_message(&mut self) -> io::Result<()> {
        // SAFETY: the inbox is read only after this receive has completed.
        unsafe { self.qp.post_receive(&mut self.inbox, .., RECEIVED) }
    }

    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.outbox[..message.len()].copy_from_slice(message);
        // SAFETY: the outbox is written again only after this send has completed.
        unsafe { self.qp.post_send(&mut self.outbox, ..message.len(), SENT) }
    }

    /// Waits for a send and a receive, and returns the receive's completion.
    fn both_completions(&self, how: Completions) -> io::Result<ibv_wc> {
        let (first, second) = (self.next_completion()?, self.next_completion()?);
        Ok(match how {
            Completions::ById if first.wr_id() == RECEIVED => first,
            Completions::ById | Completions::ByOrder => second,
        })
    }

    fn next_completion(&self) -> io::Result<ibv_wc> {
        let mut room = [ibv_wc::default()];
        while self.cq.poll(&mut room)?.is_empty() {}
        match room[0].error() {
            Some((status, _)) => {
                Err(io::Error::other(format!("a request failed: status {status}")))
            }
            None => Ok(room[0]),
        }
    }
}

fn exchange(stream: &mut TcpStream, own: QueuePairEndpoint) -> io::Result<QueuePairEndpoint> {
    let mut gid: Gid = own.gid.unwrap_or_default();
    // SAFETY: any 16 bytes are a GID.
    let raw_gid = unsafe { &mut gid.as_mut().raw };
    let (mut num, mut lid) = (own.num.to_be_bytes(), own.lid.to_be_bytes());
    stream.write_all(&[&num[..], &lid, &raw_gid[..]].concat())?;
    for field in [&mut num[..], &mut lid, raw_gid] {
        stream.read_exact(field)?;
    }
    Ok(QueuePairEndpoint {
        num: u32::from_be_bytes(num),
        lid: u16::from_be_bytes(lid),
        gid: Some(gid),
    })
}
