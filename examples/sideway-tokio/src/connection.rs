//! An RC queue pair between two buffers of one size, through the extended verbs.

use std::sync::Arc;

use sideway::ibverbs::AccessFlags;
use sideway::ibverbs::address::{AddressHandleAttribute, Gid};
use sideway::ibverbs::completion::{ExtendedCompletionQueue, WorkCompletionStatus};
use sideway::ibverbs::device::DeviceList;
use sideway::ibverbs::device_context::Mtu;
use sideway::ibverbs::memory_region::MemoryRegion;
use sideway::ibverbs::queue_pair::{
    ExtendedQueuePair, PostSendGuard, QueuePair, QueuePairAttribute, QueuePairState,
    SetScatterGatherEntry, WorkRequestFlags,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Result;

const PORT: u8 = 1;
const GID_INDEX: u8 = 1;

pub struct Connection {
    qp: ExtendedQueuePair,
    cq: Arc<ExtendedCompletionQueue>,
    region: Arc<MemoryRegion>,
    buffer: Vec<u8>,
    remote_key: u32,
    remote_address: u64,
}

impl Connection {
    pub async fn over(stream: &mut TcpStream, buffer: Vec<u8>) -> Result<Self> {
        let (mut connection, mut gid) = Self::unconnected(buffer)?;
        stream.write_all(&gid.raw).await?;
        stream.write_u32(connection.qp.qp_number()).await?;
        stream.write_u32(connection.region.rkey()).await?;
        stream.write_u64(connection.buffer.as_ptr() as u64).await?;
        stream.read_exact(&mut gid.raw).await?;
        let remote_qp = stream.read_u32().await?;
        connection.remote_key = stream.read_u32().await?;
        connection.remote_address = stream.read_u64().await?;
        connection.connect(remote_qp, &gid)?;
        // Neither end may send before the other can receive.
        stream.write_u8(0).await?;
        stream.read_u8().await?;
        Ok(connection)
    }

    fn unconnected(mut buffer: Vec<u8>) -> Result<(Self, Gid)> {
        let context = DeviceList::new()?.iter().next().ok_or("no RDMA device")?.open()?;
        let pd = context.alloc_pd()?;
        let cq = context.create_cq_builder().setup_cqe(4).build_ex()?;
        let qp = pd
            .create_qp_builder()
            .setup_send_cq(cq.clone())
            .setup_recv_cq(cq.clone())
            .build_ex()?;
        // SAFETY: the buffer is dropped after the region.
        let region = unsafe { pd.reg_mr(buffer.as_mut_ptr() as usize, buffer.len(), access()) }?;
        let gid = context.query_gid(PORT, GID_INDEX.into())?;
        Ok((Self { qp, cq, region, buffer, remote_key: 0, remote_address: 0 }, gid))
    }

    fn connect(&mut self, remote_qp: u32, remote_gid: &Gid) -> Result<()> {
        let mut path = AddressHandleAttribute::new();
        path.setup_port(PORT).setup_grh_src_gid_index(GID_INDEX);
        path.setup_grh_dest_gid(remote_gid).setup_grh_hop_limit(64);
        self.qp.modify(
            QueuePairAttribute::new()
                .setup_state(QueuePairState::Init)
                .setup_pkey_index(0)
                .setup_port(PORT)
                .setup_access_flags(access()),
        )?;
        self.qp.modify(
            QueuePairAttribute::new()
                .setup_state(QueuePairState::ReadyToReceive)
                .setup_path_mtu(Mtu::Mtu1024)
                .setup_dest_qp_num(remote_qp)
                .setup_rq_psn(0)
                .setup_max_dest_read_atomic(1)
                .setup_min_rnr_timer(12)
                .setup_address_vector(&path),
        )?;
        Ok(self.qp.modify(
            QueuePairAttribute::new()
                .setup_state(QueuePairState::ReadyToSend)
                .setup_sq_psn(0)
                .setup_timeout(14)
                .setup_retry_cnt(7)
                .setup_rnr_retry(7)
                .setup_max_read_atomic(1),
        )?)
    }

    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    pub fn post_write(&mut self) -> Result<()> {
        let mut batch = self.qp.start_post_send();
        let request = batch.construct_wr(0, WorkRequestFlags::Signaled);
        let write = request.setup_write(self.remote_key, self.remote_address);
        let (address, length) = (self.buffer.as_ptr() as u64, self.buffer.len() as u32);
        // SAFETY: the buffer outlives the queue pair.
        unsafe { write.setup_sge(self.region.lkey(), address, length) };
        Ok(batch.post()?)
    }

    pub fn post_read_of_last_byte(&mut self) -> Result<()> {
        let last = self.buffer.len() as u64 - 1;
        let mut batch = self.qp.start_post_send();
        let request = batch.construct_wr(0, WorkRequestFlags::Signaled);
        let read = request.setup_read(self.remote_key, self.remote_address + last);
        // SAFETY: the buffer outlives the queue pair.
        unsafe { read.setup_sge(self.region.lkey(), self.buffer.as_mut_ptr() as u64 + last, 1) };
        Ok(batch.post()?)
    }

    pub async fn completion(&self) -> Result<()> {
        loop {
            let status = self.cq.start_poll().ok().and_then(|mut all| Some(all.next()?.status()));
            match status.map(WorkCompletionStatus::from) {
                Some(WorkCompletionStatus::Success) => return Ok(()),
                Some(status) => return Err(format!("a request failed: {status:?}").into()),
                None => tokio::task::yield_now().await,
            }
        }
    }
}

fn access() -> AccessFlags {
    AccessFlags::LocalWrite | AccessFlags::RemoteWrite | AccessFlags::RemoteRead
}
