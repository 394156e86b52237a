//! `turmoil-pingpong COUNT [--ideal]`: so many 64-byte round trips over turmoil's TCP.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use turmoil::net::{TcpListener, TcpStream};

fn main() -> turmoil::Result {
    let count: u32 = std::env::args().nth(1).ok_or("give a count")?.parse()?;
    let mut builder = turmoil::Builder::new();
    if std::env::args().any(|argument| argument == "--ideal") {
        builder.max_message_latency(Duration::ZERO);
    }
    let mut sim = builder.simulation_duration(Duration::from_secs(count.into())).build();
    sim.client("server", async move {
        let (mut stream, _) = TcpListener::bind("0.0.0.0:7471").await?.accept().await?;
        let mut message = [0; 64];
        for _ in 0..count {
            stream.read_exact(&mut message).await?;
            stream.write_all(&message).await?;
        }
        Ok(())
    });
    sim.client("client", async move {
        let mut stream = TcpStream::connect("server:7471").await?;
        let mut message = [0; 64];
        for _ in 0..count {
            stream.write_all(&message).await?;
            stream.read_exact(&mut message).await?;
        }
        Ok(())
    });
    sim.run()
}
