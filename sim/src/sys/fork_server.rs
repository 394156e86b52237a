//! A host's program, stopped after dynamic linking, from which each run forks a fresh copy.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use rdmasim_replay::Host;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{
    MemfdFlags, OFlags, SealFlags, fcntl_add_seals, fcntl_getfl, fcntl_setfl, fstat, memfd_create,
};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::Resource;
use syscalls::Sysno;

use super::arena::Arena;
use super::backtrace::Modules;
use super::edges::CounterPlaces;
use super::error::{SetupError, cannot};
use super::filter;
use super::listener::{Listener, Notification};
use super::mappings::{LIBRARY_NAME, Mapping};
use super::memory::GuestMemory;
use super::real_process::{Ending, Inode, RealProcess, inode};
use super::request::Request;
use crate::abi::{LIBRARY_PATH, LISTENER_FD, SERVE_FORKS, op};

/// What the dynamic linker may do while it loads the program.
#[rustfmt::skip]
pub const LOADING: &[Sysno] = {
    use Sysno::*;
    &[
        open, openat, read, pread64, close, getcwd, stat, fstat, newfstatat, access, readlink, readlinkat, uname, prlimit64,
        getrandom, getpid, prctl, set_tid_address, writev, exit_group, mmap, munmap, mprotect, brk,
        getuid, geteuid, getgid, getegid,
    ]
};

pub const STATIC_PROGRAM: &str = "a program that is not dynamically linked with glibc";

/// `libibverbs.so.1`, as guests get it.
pub const GUEST_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libibverbs.so.1"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    Stdout,
    Stderr,
    /// What `--verbose` says of the host.
    Log,
}

/// What the kernel executes for a host's command.
pub struct Start {
    pub path: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
}

/// The files as a host's program sees them while it is loaded.
pub trait LoaderFiles {
    fn start(&mut self, command: &[String]) -> Result<Start, Errno>;

    /// Nothing if the kernel may run the call.
    fn serve(
        &mut self,
        server: (&RealProcess, &Listener),
        call: &Notification,
        number: Sysno,
    ) -> Result<Option<i64>, Errno>;
}

/// What a wait on a host's listener found.
pub enum Heard {
    Call(Notification),
    Death,
    Silence,
}

pub struct ForkServer {
    process: RealProcess,
    listener: Listener,
    arena: Arena,
    /// The pipes behind standard output and error. Writes to them are served, so they stay empty.
    streams: [(Inode, PipeReader); 2],
    /// Their writing ends, whose flags all of the host's processes share. Empty until it has loaded.
    writers: Vec<OwnedFd>,
    /// The call in which it waits for the next run.
    waiting_in: u64,
    /// Where libc keeps the main thread's id.
    tid_address: u64,
    modules: Modules,
    /// `None` unless coverage is measured.
    counters: Option<CounterPlaces>,
}

pub fn library_file() -> io::Result<File> {
    let mut file =
        File::from(memfd_create(LIBRARY_NAME, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.write_all(GUEST_LIBRARY)?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW)?;
    Ok(file)
}

fn environment(host: &Host) -> Vec<String> {
    let mut variables = host.env.clone();
    let preload = variables.entry("LD_PRELOAD".into()).or_default();
    *preload = format!("{preload}:{LIBRARY_PATH}").trim_start_matches(':').into();
    // AddressSanitizer wants to be loaded first, and its leak check needs ptrace.
    let sanitizer = variables.entry("ASAN_OPTIONS".into()).or_default();
    sanitizer.insert_str(0, "verify_asan_link_order=0:detect_leaks=0:");
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

fn output_pipe() -> io::Result<((Inode, PipeReader), Stdio)> {
    let (reader, writer) = io::pipe()?;
    Ok(((inode(&fstat(&reader)?), reader), writer.into()))
}

impl ForkServer {
    /// `pid` is what the program is told of its own id.
    pub fn start(
        host: &Host,
        pid: i32,
        directory: &Path,
        library: &File,
        files: &mut dyn LoaderFiles,
    ) -> Result<Self, SetupError> {
        let program = &host.command[0];
        let refused = |reason: String| SetupError::Program { program: program.clone(), reason };
        let c_string = |bytes: Vec<u8>| {
            CString::new(bytes).map_err(|_| refused("an argument or variable holds a NUL".into()))
        };
        let c_strings = |all: Vec<Vec<u8>>| all.into_iter().map(c_string).collect::<Result<_, _>>();
        let start = files.start(&host.command);
        let start = start.map_err(|errno| refused(io::Error::from(errno).to_string()))?;
        let arguments = (c_string(start.path)?, c_strings(start.arguments)?);
        let environment = c_strings(environment(host).into_iter().map(Vec::from).collect())?;

        let arena = Arena::new().map_err(cannot(
            "map 1 GiB of address space for each host of each job; see `ulimit -v`",
        ))?;
        let (stdout, stdout_writer) = output_pipe().map_err(cannot("make a pipe"))?;
        let (stderr, stderr_writer) = output_pipe().map_err(cannot("make a pipe"))?;
        let mut command = Command::new(program);
        // Guests' working directory is simulated, and need not exist. This one is for `ps` and gdb.
        command
            .current_dir(if directory.is_dir() { directory } else { Path::new("/") })
            .stdin(Stdio::null())
            .stdout(stdout_writer)
            .stderr(stderr_writer);
        let inherited = [library.as_fd(), arena.file()];
        let child = super::spawn_filtered(
            command,
            arguments,
            environment,
            inherited,
            filter::program(),
            pid,
        )
        .map_err(cannot("start a guest"))?;
        let process =
            RealProcess::adopt(child.id() as i32).map_err(cannot("watch a new process"))?;
        let listener = match process.descriptor(LISTENER_FD) {
            Ok(listener) => Listener::new(listener),
            // If exec failed, the child exited with its errno.
            Err(Errno::SRCH | Errno::BADF) => {
                return Err(refused(match process.wait() {
                    Ending::Exited(errno) => io::Error::from_raw_os_error(errno.into()).to_string(),
                    Ending::Signaled(signal) => format!("it was killed by signal {signal}"),
                }));
            }
            Err(error) => {
                return Err(cannot("reach a child's descriptors")(error));
            }
        };

        let mut server = Self {
            process,
            listener,
            arena,
            streams: [stdout, stderr],
            writers: Vec::new(),
            waiting_in: 0,
            tid_address: 0,
            modules: Modules::new(directory),
            counters: None,
        };
        server.load(program, pid, files)?;
        let writers = [1, 2].into_iter().map(|number| server.process.descriptor(number));
        server.writers =
            writers.collect::<Result<_, _>>().map_err(cannot("reach a child's descriptors"))?;
        Ok(server)
    }

    /// Answers the dynamic linker, until the guest library waits for a run.
    fn load(
        &mut self,
        program: &str,
        pid: i32,
        files: &mut dyn LoaderFiles,
    ) -> Result<(), SetupError> {
        let not_dynamic = || {
            SetupError::Unsupported(format!(
                "{program} does not load the guest library: rdmasim runs only x86-64 programs that are dynamically linked with glibc"
            ))
        };
        let memory = GuestMemory(self.process.pid);
        let mut random = ChaCha8Rng::seed_from_u64(pid as u64);
        loop {
            let call = match self.listen(&self.process, None)? {
                Heard::Call(call) => call,
                _ => {
                    let mut complaint = Vec::new();
                    self.streams[1].1.read_to_end(&mut complaint).map_err(cannot("read a pipe"))?;
                    let reason = String::from_utf8_lossy(&complaint).trim().to_owned();
                    let program = program.to_owned();
                    return Err(if reason.is_empty() {
                        not_dynamic()
                    } else {
                        SetupError::Program { program, reason }
                    });
                }
            };
            let answer = match Request::decode(&call) {
                (Request::Library(op::AWAIT_RUN), _) => {
                    self.waiting_in = call.id;
                    return Ok(());
                }
                (Request::Library(op::ATTACH), [vdso, targets, ..]) => {
                    attach(memory, vdso, targets).map_err(cannot("patch a guest's clocks"))?;
                    Some(2 * i64::from(pid) + SERVE_FORKS)
                }
                (Request::Library(op::FIND_PATCHES), args) => {
                    let memory = GuestMemory(self.process.pid);
                    Some(super::hand_over_area(&self.listener, call.id, memory, args))
                }
                (Request::System(Sysno::set_tid_address), [address, ..]) => {
                    self.tid_address = address;
                    // libc has yet to size its threads' stacks by this.
                    super::set_limit(Some(self.process.pid), Resource::Stack, super::STACK_BYTES)
                        .map_err(cannot("limit a guest's stack"))?;
                    super::hide_vdso_random(memory).map_err(cannot("patch a guest's vDSO"))?;
                    Some(pid.into())
                }
                // All seeds share what is drawn now, such as malloc's key.
                (Request::System(Sysno::getrandom), [address, length, ..]) => {
                    let mut bytes = vec![0; length.min(super::PAGE) as usize];
                    random.fill_bytes(&mut bytes);
                    let written = memory.write_bytes(address, &bytes);
                    Some(written.map_or(-i64::from(libc::EFAULT), |()| bytes.len() as i64))
                }
                (Request::System(number), _) if LOADING.contains(&number) => files
                    .serve((&self.process, &self.listener), &call, number)
                    .unwrap_or_else(|errno| Some((-errno.raw_os_error()).into())),
                _ => return Err(not_dynamic()),
            };
            self.listener.answer(call.id, answer);
        }
    }

    pub fn listener(&self) -> &Listener {
        &self.listener
    }

    pub fn arena(&mut self) -> &mut Arena {
        &mut self.arena
    }

    pub fn tid_address(&self) -> u64 {
        self.tid_address
    }

    pub fn modules(&self) -> &Modules {
        &self.modules
    }

    pub fn measure_coverage(&mut self) {
        self.counters = Some(CounterPlaces::default());
    }

    pub fn measures_coverage(&self) -> bool {
        self.counters.is_some()
    }

    /// See [`CounterPlaces::read`]. Nothing unless coverage is measured.
    pub fn read_edges(&mut self, memory: GuestMemory) -> Option<(PathBuf, Vec<u8>)> {
        self.counters.as_mut()?.read(memory)
    }

    /// Forks the program. The copy waits in the call that is returned.
    pub fn fork(&mut self) -> Result<Notification, SetupError> {
        self.set_stream_flags([OFlags::empty(); 2]).map_err(cannot("reset a pipe"))?;
        self.listener.answer(self.waiting_in, Some(0));
        let (mut born, mut waits_again) = (None, false);
        loop {
            let Heard::Call(call) = self.listen(&self.process, None)? else {
                return Err(cannot("fork a guest")(io::Error::other("its fork server has died")));
            };
            match Request::decode(&call) {
                (Request::Library(op::AWAIT_RUN), [forked, ..]) => {
                    self.waiting_in = call.id;
                    waits_again = true;
                    if (forked as i64) < 0 {
                        return Err(cannot("fork a guest")(io::Error::from_raw_os_error(
                            -(forked as i32),
                        )));
                    }
                }
                (Request::Library(op::BORN), _) => born = Some(call),
                // Left over from the last run.
                _ => {}
            }
            if let (Some(born), true) = (born, waits_again) {
                return Ok(born);
            }
        }
    }

    /// The call of a thread that was just let go, if it has already made one. That is the usual
    /// case, since the kernel runs it at once, and it spares a wait with a timer.
    pub fn prompt_call(&self) -> Option<Notification> {
        let mut calls = [PollFd::new(&self.listener, PollFlags::IN)];
        let has_called = self.arena.has_promise()
            || poll(&mut calls, Some(&Timespec::default())).is_ok()
                && calls[0].revents().contains(PollFlags::IN);
        has_called.then(|| self.receive().ok())?
    }

    fn receive(&self) -> Result<Notification, Errno> {
        self.listener.receive().inspect(|_| self.arena.clear_promise())
    }

    /// Waits, in real time, for the host's next call or for the end of `process`.
    pub fn listen(
        &self,
        process: &RealProcess,
        patience: Option<Duration>,
    ) -> Result<Heard, SetupError> {
        let timeout = patience.and_then(|patience| Timespec::try_from(patience).ok());
        loop {
            let mut watched =
                [PollFd::new(&self.listener, PollFlags::IN), PollFd::new(process, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched, timeout.as_ref()))
                .map_err(cannot("wait for a guest"))?;
            let [calls, death] = watched.map(|fd| fd.revents());
            // The listener says so if a signal to the supervisor has kept it from looking.
            if calls == PollFlags::ERR {
                continue;
            }
            if !calls.contains(PollFlags::IN) {
                return Ok(if (calls | death).is_empty() { Heard::Silence } else { Heard::Death });
            }
            match self.receive() {
                Err(Errno::NOENT) => {}
                received => {
                    return received.map(Heard::Call).map_err(cannot("receive a guest's call"));
                }
            }
        }
    }

    pub fn mapped_files(&self) -> impl Iterator<Item = String> {
        let mappings = Mapping::all(GuestMemory(self.process.pid)).into_iter().flatten();
        let files = mappings.filter(|mapping| !mapping.is_area());
        files.map(|mapping| mapping.path).filter(|path| path.starts_with('/'))
    }

    pub(super) fn stream_flags(&self) -> Result<[OFlags; 2], Errno> {
        Ok([fcntl_getfl(&self.writers[0])?, fcntl_getfl(&self.writers[1])?])
    }

    pub(super) fn set_stream_flags(&self, flags: [OFlags; 2]) -> Result<(), Errno> {
        self.writers.iter().zip(flags).try_for_each(|(writer, flags)| fcntl_setfl(writer, flags))
    }

    pub fn stream_of(&self, inode: Inode) -> Option<Stream> {
        let index = self.streams.iter().position(|stream| stream.0 == inode)?;
        Some([Stream::Stdout, Stream::Stderr][index])
    }
}

/// Points a freshly loaded program's vDSO at the guest library's clocks.
pub fn attach(memory: GuestMemory, vdso: u64, targets: u64) -> io::Result<()> {
    super::redirect_vdso(memory.0, vdso, memory.read(targets)?)
}
