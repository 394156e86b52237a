//! The gdb process, and the socket to it.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use gdbstub::common::{Signal, Tid};
use gdbstub::conn::Connection;
use gdbstub::stub::state_machine::GdbStubStateMachine as Stub;
use gdbstub::stub::{GdbStub, MultiThreadStopReason};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tempfile::TempDir;

use super::debuggee::Debuggee;
use crate::abi::LIBRARY_FD;
use crate::sys::{self, GUEST_LIBRARY};

pub(super) type Reason = MultiThreadStopReason<u64>;

/// The file of commands that gdb runs at a stop.
const ON_STOP: &str = "on-stop";
const SETTINGS: [&str; 4] = [
    "set sysroot",
    "set remotetimeout 600",
    "set print symbol-loading off",
    // Or gdb would look in /proc for the process id that gdbstub makes up.
    "set remote multiprocess-feature-packet off",
];

pub struct GdbCommand {
    pub program: PathBuf,
    /// They come after ours, so their commands run once gdb is attached.
    pub arguments: Vec<OsString>,
    /// Whether gdb prints to standard error only.
    pub spares_stdout: bool,
}

/// Dropping it waits until the user has quit.
pub(super) struct Gdb {
    /// Absent once gdb has detached.
    stub: Option<Stub<'static, Debuggee, Wire>>,
    /// Whether a Ctrl-C has crossed the report of a stop, which gdb may not show.
    is_interrupted: bool,
    process: Child,
    files: TempDir,
}

struct Wire {
    reader: BufReader<UnixStream>,
    writer: BufWriter<UnixStream>,
}

impl Gdb {
    /// Relative paths of libraries start at `directory`.
    pub fn start(
        command: &GdbCommand,
        debuggee: &mut Debuggee,
        directory: &Path,
    ) -> io::Result<Self> {
        let files = private_directory()?;
        let [socket, hook, on_stop, libraries] =
            ["socket", "hook", ON_STOP, "libibverbs"].map(|name| files.path().join(name));
        let listener = UnixListener::bind(&socket)?;
        fs::write(&hook, format!("define hook-stop\nsource {}\nend\n", on_stop.display()))?;
        // gdb looks for the guest library under the last part of the path that it was loaded by.
        fs::create_dir(&libraries)?;
        fs::write(libraries.join(LIBRARY_FD.to_string()), GUEST_LIBRARY)?;

        let mut gdb = Command::new(&command.program);
        gdb.args(SETTINGS.iter().flat_map(|setting| ["-iex", setting]))
            .args(["-quiet", "-iex"])
            .arg(format!("set solib-search-path {}:{}", libraries.display(), directory.display()))
            .arg("-se")
            .arg(fs::read_link(format!("/proc/{}/exe", debuggee.memory.0.as_raw_pid()))?)
            .arg("-x")
            .arg(hook)
            .arg("-ex")
            .arg(format!("target remote {}", socket.display()))
            .args(&command.arguments);
        if command.spares_stdout {
            gdb.stdout(io::stderr());
        }
        let mut gdb = Self { stub: None, is_interrupted: false, process: gdb.spawn()?, files };
        sys::ignore_interrupts(true);

        let exit = pidfd_open(Pid::from_child(&gdb.process), PidfdFlags::empty())?;
        let mut awaited = [listener.as_fd(), exit.as_fd()].map(readable);
        retry_on_intr(|| poll(&mut awaited, None))?;
        if awaited[0].revents().is_empty() {
            return Err(io::Error::other("it exited before it had attached"));
        }
        let (stream, _) = listener.accept()?;
        let wire =
            Wire { reader: BufReader::new(stream.try_clone()?), writer: BufWriter::new(stream) };
        let stub = GdbStub::new(wire).run_state_machine(debuggee);
        gdb.stub = Some(stub.map_err(|error| io::Error::other(error.to_string()))?);
        Ok(gdb)
    }

    /// gdb runs these commands at the next stop, before it shows it.
    pub fn prepare(&self, commands: &str) -> io::Result<()> {
        fs::write(self.files.path().join(ON_STOP), commands)
    }

    /// Says why the debuggee has stopped, and answers gdb until it resumes. False if it has left.
    pub fn serve(&mut self, debuggee: &mut Debuggee, reason: Reason) -> bool {
        let mut stub = match self.stub.take() {
            Some(Stub::Running(stub)) => stub.report_stop(debuggee, reason).ok(),
            not_yet_resumed => not_yet_resumed,
        };
        loop {
            stub = match stub {
                Some(Stub::Idle(mut stub)) => (stub.borrow_conn().next_byte())
                    .and_then(|byte| stub.incoming_data(debuggee, byte).ok()),
                Some(Stub::CtrlCInterrupt(stub)) => {
                    self.is_interrupted = true;
                    stub.interrupt_handled(debuggee, None::<Reason>).ok()
                }
                Some(Stub::Running(_)) => {
                    self.stub = stub;
                    return true;
                }
                Some(Stub::Disconnected(_)) | None => return false,
            };
        }
    }

    /// Whether gdb has sent Ctrl-C, or has died, while the debuggee ran.
    pub fn wants_a_stop(&mut self) -> bool {
        const CTRL_C: u8 = 3;
        let Some(Stub::Running(stub)) = &mut self.stub else { return false };
        if std::mem::take(&mut self.is_interrupted) {
            return true;
        }
        let wire = stub.borrow_conn();
        let mut socket = [readable(wire.writer.get_ref().as_fd())];
        (!wire.reader.buffer().is_empty() || poll(&mut socket, Some(&Timespec::default())) == Ok(1))
            && matches!(wire.next_byte(), Some(CTRL_C) | None)
    }
}

impl Drop for Gdb {
    fn drop(&mut self) {
        self.stub = None;
        // It fails only if gdb has been waited for already.
        let _ = self.process.wait();
        sys::ignore_interrupts(false);
    }
}

/// gdb says "stopped" for this, and no more.
pub(super) fn quietly(tid: Tid) -> Reason {
    Reason::SignalWithThread { tid, signal: Signal::SIGZERO }
}

/// gdb numbers signals in its own way.
pub(super) fn gdb_signal(signal: i32) -> Signal {
    match signal {
        libc::SIGBUS => Signal::SIGBUS,
        libc::SIGUSR1 => Signal::SIGUSR1,
        libc::SIGUSR2 => Signal::SIGUSR2,
        libc::SIGSYS => Signal::SIGSYS,
        1..=15 => Signal(signal as u8),
        _ => Signal::UNKNOWN,
    }
}

/// Whoever can reach the socket can change the guest's memory.
fn private_directory() -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("rdmasim-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()
}

fn readable(fd: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::from_borrowed_fd(fd, PollFlags::IN)
}

impl Wire {
    fn next_byte(&mut self) -> Option<u8> {
        // gdbstub leaves acknowledgements unflushed.
        self.writer.flush().ok()?;
        self.reader.by_ref().bytes().next()?.ok()
    }
}

impl Connection for Wire {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.writer.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
