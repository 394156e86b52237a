//! A store that takes records by RDMA WRITE, on the `sideway` crate and multi-threaded tokio.
//! A client tells the store over TCP once its record is there.

mod connection;

use std::error::Error;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use connection::Connection;

pub const RECORD_BYTES: usize = 8192;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// When a client takes its record to be in the store's memory.
#[derive(Clone, Copy)]
pub enum Stored {
    /// The planted bug: a completion says only that the store's NIC has the bytes.
    OnCompletion,
    /// A READ is answered only after the WRITEs before it are placed.
    AfterReadBack,
}

/// Takes a record from each client, in a task of its own.
pub async fn collect(address: &str, clients: usize) -> Result<Vec<Vec<u8>>> {
    let listener = TcpListener::bind(address).await?;
    let mut tasks = Vec::new();
    for _ in 0..clients {
        let (stream, _) = listener.accept().await?;
        tasks.push(tokio::spawn(take_record(stream)));
    }
    let mut records = Vec::new();
    for task in tasks {
        records.push(task.await??);
    }
    Ok(records)
}

async fn take_record(mut stream: TcpStream) -> Result<Vec<u8>> {
    let connection = Connection::over(&mut stream, vec![0; RECORD_BYTES]).await?;
    stream.read_u8().await?;
    Ok(connection.buffer().to_vec())
}

pub async fn store(address: &str, record: [u8; RECORD_BYTES], when: Stored) -> Result<()> {
    let mut stream = TcpStream::connect(address).await?;
    let mut connection = Connection::over(&mut stream, record.to_vec()).await?;
    connection.post_write()?;
    connection.completion().await?;
    if let Stored::AfterReadBack = when {
        connection.post_read_of_last_byte()?;
        connection.completion().await?;
    }
    Ok(stream.write_u8(0).await?)
}
