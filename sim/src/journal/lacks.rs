//! Features that programs asked for in vain, so that a failure which follows says so first. One that
//! follows at once is rdmasim's doing, and gets no verdict. Nor does any after a wish that seemed granted.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Status};
use syscalls::Sysno;

use crate::abi::{FIRST_VERBS_CALL, Verb, op};
use crate::event::{Call, Dma, Event, Lack, Site, SiteKind};
use crate::kernel::Kernel;
use crate::sys::Request;
use crate::verdict::{FailureKind, Verdict};

#[derive(Clone)]
struct Wish {
    feature: String,
    lack: Lack,
    site: Site,
}

#[derive(Clone, Default)]
pub struct Lacks {
    /// Each host's latest, until a request that it posted afterwards succeeds.
    open: BTreeMap<HostId, Wish>,
    /// Each host's latest that rdmasim lacks, while it has done nothing since but give up.
    fresh: BTreeMap<HostId, Wish>,
    /// Whether the last call of such a host was to yield.
    has_just_idled: bool,
    /// The run's first that was ignored. Its effects may show at any time, and on any host.
    ignored: Option<(HostId, String)>,
    /// Each host's latest absolute path in `/proc` or `/sys`. A runtime does much before it names that in a
    /// traceback, so the wish is fresh again then.
    files: BTreeMap<HostId, String>,
    /// Whether a program has looked for a ConnectX, or for one of its features, on another NIC.
    pub misses_connectx: bool,
    pub has_read_memory_figures: bool,
}

impl Lacks {
    #[inline]
    pub fn observe(&mut self, event: &Event, site: Site) {
        match *event {
            Event::MemoryFiguresRead => self.has_read_memory_figures = true,
            Event::WishIgnored { host, ref feature } => {
                self.ignored.get_or_insert_with(|| (host, feature.clone()));
            }
            Event::FileLacking { host, ref path } if path.starts_with('/') => {
                self.files.insert(host, path.clone());
            }
            Event::KernelLacking { host, ref feature } => {
                self.fresh
                    .insert(host, Wish { feature: feature.clone(), lack: Lack::Everywhere, site });
            }
            Event::FeatureLacking { host, ref feature, lack } => {
                self.misses_connectx |= matches!(lack, Lack::OnGeneric | Lack::Probe);
                let wish = Wish { feature: feature.clone(), lack, site };
                if lack == Lack::Everywhere {
                    self.fresh.insert(host, wish.clone());
                }
                if matches!(lack, Lack::Everywhere | Lack::OnGeneric) {
                    self.open.insert(host, wish);
                }
            }
            Event::Serving(ref call)
                if self.files.get(&call.host).is_some_and(|it| prints(call, it)) =>
            {
                let feature = self.files[&call.host].clone();
                self.fresh.insert(call.host, Wish { feature, lack: Lack::Everywhere, site });
            }
            Event::Serving(ref call) if self.fresh.contains_key(&call.host) => {
                // A single read of a clock may yield too, as for the time in a last message.
                let is_idle = call.request == Request::Library(op::IDLE);
                let waits = is_idle && self.has_just_idled;
                self.has_just_idled = is_idle;
                if waits || goes_on(call) {
                    self.fresh.remove(&call.host);
                }
            }
            // It has been sent data, unless that is the answer to a direct post.
            Event::Dma(Dma { host, is_write: true, .. })
                if self.fresh.get(&host).is_some_and(|it| it.site.kind != SiteKind::Ring) =>
            {
                self.fresh.remove(&host);
            }
            Event::Polled { host, ref completion, ref retired, .. } => {
                let posted = retired.last().map(|it| it.site);
                if let_go(self.fresh.get(&host), posted) || completion.status == Status::Success {
                    self.fresh.remove(&host);
                }
                if let_go(self.open.get(&host), posted) && completion.status == Status::Success {
                    self.open.remove(&host);
                }
            }
            _ => {}
        }
    }

    /// `has_mistake` says whether a check has found an error, which fails the run whatever was ignored.
    pub fn revise(&self, kernel: &Kernel<'_>, verdict: Verdict, has_mistake: bool) -> Verdict {
        let Verdict::Failed(mut failure) = verdict else { return verdict };
        if matches!(failure.kind, FailureKind::Finding(_)) {
            return Verdict::Failed(failure);
        } else if let Some((host, feature)) = self.ignored.as_ref().filter(|_| !has_mistake) {
            let (summary, host) = (failure.summary, kernel.host_name(*host));
            return Verdict::Undecided(format!(
                "{summary} after {host} asked for {feature}, which rdmasim ignores"
            ));
        }
        let host = failure.host;
        let fresh = host.and_then(|host| self.fresh.get(&host));
        if let Some(Wish { feature, lack, .. }) = fresh.or(host.and_then(|it| self.open.get(&it))) {
            let who = match lack {
                Lack::Everywhere => "rdmasim lacks",
                Lack::OnGeneric | Lack::Probe => "only a NIC with `model: ConnectX` has",
            };
            failure.summary += &format!(" after it asked for {feature}, which {who}");
        }
        if fresh.is_some() { Verdict::Undecided(failure.summary) } else { Verdict::Failed(failure) }
    }
}

fn prints(call: &Call, words: &str) -> bool {
    call.printed().is_some_and(|text| String::from_utf8_lossy(&text).contains(words))
}

/// Whether the call is more than a program needs to complain, clean up and fail.
fn goes_on(call: &Call) -> bool {
    use Sysno::*;
    #[rustfmt::skip]
    const OF_FAILING: &[Sysno] = &[
        write, writev, close, fstat, newfstatat, ioctl, getpid, gettid, tgkill, tkill, kill, munmap, brk, wait4,
    ];
    match call.request {
        Request::System(exit_group) => call.args[0] == 0,
        Request::System(number) => !OF_FAILING.contains(&number),
        Request::Library(op) => [Verb::RegMr, Verb::CreateQp, Verb::ModifyQp]
            .iter()
            .any(|&it| op == FIRST_VERBS_CALL + it as u32),
        Request::Unknown(_) => true,
    }
}

/// Whether the program went on to post without the feature.
fn let_go(wish: Option<&Wish>, posted: Option<Site>) -> bool {
    wish.zip(posted).is_some_and(|(wish, posted)| posted > wish.site)
}
