//! A primary mirrors its journal to a replica with RDMA WRITEs, and rides out faults.
//!
//! A refused post is tried again. A broken connection is replaced at once. If there is no memory
//! for a new QP, the primary goes on without the replica, and catches it up later.
//!
//! The bug: catching up takes a record off the backlog before it is posted, and forgets to put it
//! back if the post is refused. So it takes three faults in order: a connection breaks, creating
//! the next QP fails, and a post is refused during the catch-up.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use rdmasim::{Faults, Sim};

use crate::link::{Endpoint, Link, Trouble};

const RECORDS: usize = 24;
/// An offline primary tries to connect again after so many records.
const RETRY_AFTER: usize = 2;
const ATTEMPTS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(2);
const BACKOFF: Duration = Duration::from_micros(50);

/// In place of an endpoint: from the primary that it is done, from the replica that it has no QP.
const NO_ENDPOINT: Endpoint = [0; size_of::<Endpoint>()];

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Buggy,
    Fixed,
}

pub fn cluster(sim: &mut Sim, version: Version) {
    sim.faults(Faults::Harsh);
    sim.host("replica", replica).daemon();
    sim.host("primary", || Primary::connect(version)?.run());
}

fn journal() -> Box<[u64]> {
    (1..=RECORDS as u64).collect()
}

fn receive(tcp: &mut TcpStream) -> io::Result<Option<Endpoint>> {
    let mut endpoint = NO_ENDPOINT;
    tcp.read_exact(&mut endpoint)?;
    Ok(Some(endpoint).filter(|&it| it != NO_ENDPOINT))
}

fn replica() -> io::Result<()> {
    let link = Link::open([0; RECORDS].into());
    let (mut tcp, _) = TcpListener::bind("0.0.0.0:7471")?.accept()?;
    while let Some(peer) = receive(&mut tcp)? {
        let own = link.renew().inspect(|_| link.connect(peer));
        tcp.write_all(&own.unwrap_or(NO_ENDPOINT))?;
    }
    assert_eq!(link.close(), journal(), "the primary has committed records that never came");
    tcp.write_all(&NO_ENDPOINT)
}

struct Primary {
    version: Version,
    link: Link,
    tcp: TcpStream,
    /// What the replica has missed. The primary is offline while there is any.
    backlog: VecDeque<usize>,
}

impl Primary {
    fn connect(version: Version) -> io::Result<Self> {
        let link = Link::open(journal());
        let tcp = TcpStream::connect("replica:7471")?;
        tcp.set_read_timeout(Some(PATIENCE))?;
        let mut primary = Self { version, link, tcp, backlog: VecDeque::new() };
        if primary.reconnect()? { Ok(primary) } else { Err(io::ErrorKind::OutOfMemory.into()) }
    }

    fn run(mut self) -> io::Result<()> {
        for record in 0..RECORDS {
            if !self.backlog.is_empty() || !self.mirror(record)? {
                self.backlog.push_back(record);
            }
            if self.backlog.len() >= RETRY_AFTER {
                self.catch_up()?;
            }
        }
        if !self.backlog.is_empty() {
            return Err(io::ErrorKind::NotConnected.into());
        }
        self.tcp.write_all(&NO_ENDPOINT)?;
        receive(&mut self.tcp).map(drop)
    }

    /// Gives false if either side has no memory for a QP.
    fn reconnect(&mut self) -> io::Result<bool> {
        let Some(own) = self.link.renew() else { return Ok(false) };
        self.tcp.write_all(&own)?;
        Ok(receive(&mut self.tcp)?.map(|peer| self.link.connect(peer)).is_some())
    }

    /// Gives false if the replica is out of reach.
    fn mirror(&mut self, record: usize) -> io::Result<bool> {
        for _ in 0..ATTEMPTS {
            match self.link.write(record) {
                Ok(()) => return Ok(true),
                Err(Trouble::Busy) => thread::sleep(BACKOFF),
                Err(Trouble::Broken) if self.reconnect()? => {}
                Err(Trouble::Broken) => return Ok(false),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }

    fn catch_up(&mut self) -> io::Result<()> {
        if !self.reconnect()? {
            return Ok(());
        }
        for _ in 0..ATTEMPTS {
            let Some(record) = self.backlog.pop_front() else { break };
            match self.link.write(record) {
                Ok(()) => {}
                Err(Trouble::Busy) => {
                    if self.version == Version::Fixed {
                        self.backlog.push_front(record);
                    }
                    thread::sleep(BACKOFF);
                }
                Err(Trouble::Broken) => {
                    self.backlog.push_front(record);
                    break;
                }
            }
        }
        Ok(())
    }
}
