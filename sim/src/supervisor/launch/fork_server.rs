//! A host's program, stopped after dynamic linking, from which each run forks a fresh copy.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use rdmasim_model::HostId;
use rdmasim_replay::Host;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fstat, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use syscalls::Sysno;

use super::filter;
use crate::supervisor::backtrace::Modules;
use crate::supervisor::net::interfaces::Interface;
use crate::supervisor::os::call::Request;
use crate::supervisor::os::descriptors::{Inode, inode};
use crate::supervisor::os::lifecycle::first_pid;
use crate::supervisor::os::mappings::{LIBRARY_NAME, Mapping};
use crate::supervisor::os::processes::{Ending, RealProcess};
use crate::supervisor::protocol::{LIBRARY_PATH, LISTENER_FD, SERVE_FORKS, op};
use crate::supervisor::spin::Habits;
use crate::supervisor::sys::{self, Arena, GuestMemory, Listener, Notification};
use crate::supervisor::verdict::coverage::CounterPlaces;
use crate::supervisor::verdict::record::Stream;
use crate::supervisor::virtual_files::Tree;
use crate::supervisor::{GUEST_LIBRARY, Launch, SetupError, cannot};

/// What the dynamic linker may do while it loads the program.
#[rustfmt::skip]
pub const LOADING: &[Sysno] = {
    use Sysno::*;
    &[
        open, openat, read, close, stat, fstat, newfstatat, access, readlink, readlinkat, uname, prlimit64,
        getrandom, getpid, prctl, set_tid_address, writev, exit_group, mmap, munmap, brk,
    ]
};

pub const STATIC_PROGRAM: &str = "a program that is not dynamically linked with glibc";

/// What a wait on a host's listener found.
pub enum Heard {
    Call(Notification),
    Death,
    Silence,
}

pub struct ForkServer {
    process: RealProcess,
    pub listener: Listener,
    pub arena: Arena,
    /// The pipes behind standard output and error. Writes to them are served, so they stay empty.
    streams: [(Inode, PipeReader); 2],
    /// The call in which it waits for the next run.
    waiting_in: u64,
    /// Where libc keeps the main thread's id.
    pub tid_address: u64,
    pub habits: Habits,
    /// The description of its host, which no run changes.
    pub files: Tree,
    pub interfaces: Vec<Interface>,
    pub modules: Modules,
    /// `None` unless coverage is measured.
    pub counters: Option<CounterPlaces>,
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
    pub fn start(launch: &Launch<'_>, id: HostId, library: &File) -> Result<Self, SetupError> {
        let host = launch.scenario.host(id);
        let program = &host.command[0];
        let refused = |reason: String| SetupError::Program { program: program.clone(), reason };
        let c_strings = |strings: &[String]| {
            let converted = strings.iter().map(|string| CString::new(string.as_str()));
            converted
                .collect::<Result<Vec<_>, _>>()
                .map_err(|_| refused("an argument or variable holds a NUL".into()))
        };
        let (arguments, environment) = (c_strings(&host.command)?, c_strings(&environment(host))?);

        let arena = Arena::new().map_err(cannot(
            "map 1 GiB of address space for each host of each job; see `ulimit -v`",
        ))?;
        let (stdout, stdout_writer) = output_pipe().map_err(cannot("make a pipe"))?;
        let (stderr, stderr_writer) = output_pipe().map_err(cannot("make a pipe"))?;
        let mut command = Command::new(program);
        command
            .current_dir(launch.directory)
            .stdin(Stdio::null())
            .stdout(stdout_writer)
            .stderr(stderr_writer);
        let inherited = [library.as_fd(), arena.file()];
        let child =
            sys::spawn_filtered(command, arguments, environment, inherited, filter::program())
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
        let described = &launch.scenario.model_host(id);
        let interfaces = Interface::all_of(described);
        let mut server = Self {
            process,
            listener,
            arena,
            streams: [stdout, stderr],
            waiting_in: 0,
            tid_address: 0,
            habits: Habits::default(),
            files: Tree::new(id, described, &interfaces),
            interfaces,
            modules: Modules::new(launch.directory),
            counters: None,
        };
        server.load(program, id)?;
        Ok(server)
    }

    /// Answers the dynamic linker, until the guest library waits for a run.
    fn load(&mut self, program: &str, host: HostId) -> Result<(), SetupError> {
        let not_dynamic = || {
            SetupError::Unsupported(format!(
                "{program} does not load the guest library: rdmasim runs only x86-64 programs that are dynamically linked with glibc"
            ))
        };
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
                    attach(GuestMemory(self.process.pid), vdso, targets)
                        .map_err(cannot("patch a guest's clocks"))?;
                    Some(SERVE_FORKS)
                }
                (Request::System(Sysno::set_tid_address), [address, ..]) => {
                    self.tid_address = address;
                    Some(first_pid(host).into())
                }
                (Request::System(call), _) if LOADING.contains(&call) => None,
                _ => return Err(not_dynamic()),
            };
            self.listener.answer(call.id, answer);
        }
    }

    /// Forks the program. The copy waits in the call that is returned.
    pub fn fork(&mut self) -> Result<Notification, SetupError> {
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
        has_called.then(|| self.listener.receive().ok())?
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
            match self.listener.receive() {
                Err(Errno::NOENT) => {}
                received => {
                    return received.map(Heard::Call).map_err(cannot("receive a guest's call"));
                }
            }
        }
    }

    pub fn mapped_files(&self) -> impl Iterator<Item = String> {
        let mappings = Mapping::all(GuestMemory(self.process.pid)).into_iter().flatten();
        mappings.map(|mapping| mapping.path).filter(|path| path.starts_with('/'))
    }

    pub fn stream_of(&self, inode: Inode) -> Option<Stream> {
        let index = self.streams.iter().position(|stream| stream.0 == inode)?;
        Some([Stream::Stdout, Stream::Stderr][index])
    }
}

/// Points a freshly loaded program's vDSO at the guest library's clocks.
pub fn attach(memory: GuestMemory, vdso: u64, targets: u64) -> io::Result<()> {
    sys::redirect_vdso(memory.0, vdso, memory.read(targets)?)
}
