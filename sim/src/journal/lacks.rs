//! Features that programs asked for in vain, so that a failure which follows says so first.

use std::collections::BTreeMap;

use rdmasim_model::{HostId, Status};

use crate::event::{Event, Lack, Site};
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
    /// Whether a program has looked for a ConnectX, or for one of its features, on another NIC.
    pub misses_connectx: bool,
}

impl Lacks {
    #[inline]
    pub fn observe(&mut self, event: &Event, site: Site) {
        match *event {
            Event::FeatureLacking { host, ref feature, lack } => {
                self.misses_connectx |= lack != Lack::Everywhere;
                if lack != Lack::Probe {
                    self.open.insert(host, Wish { feature: feature.clone(), lack, site });
                }
            }
            Event::Polled { host, ref completion, ref retired, .. }
                if let_go(self.open.get(&host), retired.last().map(|it| it.site))
                    && completion.status == Status::Success =>
            {
                self.open.remove(&host);
            }
            _ => {}
        }
    }

    pub fn revise(&self, mut verdict: Verdict) -> Verdict {
        if let Verdict::Failed(failure) = &mut verdict
            && !matches!(failure.kind, FailureKind::Finding(_))
            && let Some(Wish { feature, lack, .. }) = failure.host.and_then(|it| self.open.get(&it))
        {
            let who = match lack {
                Lack::Everywhere => "rdmasim lacks",
                Lack::OnGeneric | Lack::Probe => "only a NIC with `model: ConnectX` has",
            };
            failure.summary += &format!(" after it asked for {feature}, which {who}");
        }
        verdict
    }
}

/// Whether the program went on to post without the feature.
fn let_go(wish: Option<&Wish>, posted: Option<Site>) -> bool {
    wish.zip(posted).is_some_and(|(wish, posted)| posted > wish.site)
}
