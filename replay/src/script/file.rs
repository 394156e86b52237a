//! A script as it is written.

use rdmasim_model::{ProfileName, QpType};
use serde::{Deserialize, Serialize};

use super::Observations;
use crate::TimeSpan;

#[derive(Deserialize)]
#[serde(rename = "Script", deny_unknown_fields)]
pub(super) struct File {
    /// The loader has judged it.
    #[serde(default, rename = "version")]
    _version: Option<u32>,
    pub hosts: Vec<ScriptHost>,
    /// Without any, one RC connection joins the first two hosts.
    #[serde(default)]
    pub connections: Vec<Connection>,
    #[serde(default)]
    pub losses: Vec<Loss>,
    #[serde(default)]
    pub expect: Vec<Expectation>,
    #[serde(default = "default_depth")]
    pub depth: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScriptHost {
    pub name: String,
    #[serde(default)]
    pub memory: Vec<Variable>,
    #[serde(default)]
    pub threads: Vec<Vec<Op>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Variable {
    pub name: String,
    #[serde(default = "one")]
    pub words: u32,
    /// Of each word, at the start.
    #[serde(default)]
    pub value: u64,
    #[serde(default)]
    pub relaxed: bool,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Connection {
    pub name: String,
    /// The first two hosts if absent.
    pub between: Option<(String, String)>,
    /// Which NIC of each host.
    pub nics: (u8, u8),
    pub service: Service,
    /// This host's QP starts in INIT.
    pub unready: Option<String>,
    pub send_queue: u16,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Service {
    Rc,
    Uc,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loss {
    pub from: String,
    pub to: String,
    #[serde(default)]
    pub after_packets: u64,
    /// All of them if absent.
    #[serde(default)]
    pub at_most: Option<u64>,
}

/// What a script says about an outcome.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub outcome: Observations,
    pub is: Claim,
    #[serde(default = "all_profiles")]
    pub(super) under: Vec<ProfileName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    /// Some run has it.
    Allowed,
    /// No run has it.
    Forbidden,
    /// Every run has it.
    Certain,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Flag {
    Fence,
    Inline,
    Unsignaled,
    Imm,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) enum Goal {
    Rts,
    Err,
    Reset,
}

/// `qp` names a connection. If absent, it is the first that the host has.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) enum Op {
    Write {
        to: String,
        from: Option<String>,
        value: Option<u64>,
        #[serde(default)]
        flags: Vec<Flag>,
        qp: Option<String>,
    },
    Send {
        from: Option<String>,
        value: Option<u64>,
        #[serde(default)]
        flags: Vec<Flag>,
        qp: Option<String>,
    },
    Read {
        from: String,
        into: Option<String>,
        #[serde(default)]
        flags: Vec<Flag>,
        qp: Option<String>,
    },
    FetchAdd {
        at: String,
        add: u64,
        into: Option<String>,
        #[serde(default)]
        flags: Vec<Flag>,
        qp: Option<String>,
    },
    CompareSwap {
        at: String,
        compare: u64,
        swap: u64,
        into: Option<String>,
        #[serde(default)]
        flags: Vec<Flag>,
        qp: Option<String>,
    },
    PostReceive {
        into: Option<String>,
        qp: Option<String>,
    },
    WaitSends {
        qp: Option<String>,
    },
    WaitReceive {
        qp: Option<String>,
    },
    PollReceive {
        name: String,
        qp: Option<String>,
    },
    Arm {
        qp: Option<String>,
    },
    WaitEvent {
        qp: Option<String>,
    },
    Modify {
        to: Goal,
        qp: Option<String>,
    },
    Deregister {
        memory: String,
    },
    Load {
        at: String,
        name: Option<String>,
    },
    Store {
        at: String,
        value: u64,
    },
    LockedAdd {
        at: String,
        add: u64,
    },
    Spin {
        at: String,
    },
    TcpSend {
        to: String,
    },
    TcpReceive {
        from: String,
    },
    Sleep {
        time: TimeSpan,
    },
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            name: String::new(),
            between: None,
            nics: (0, 0),
            service: Service::Rc,
            unready: None,
            send_queue: 256,
            timeout: 14,
            retry_cnt: 7,
            rnr_retry: 7,
        }
    }
}

impl From<Service> for QpType {
    fn from(service: Service) -> Self {
        match service {
            Service::Rc => Self::Rc,
            Service::Uc => Self::Uc,
        }
    }
}

fn one() -> u32 {
    1
}

fn default_depth() -> u8 {
    2
}

fn all_profiles() -> Vec<ProfileName> {
    ProfileName::ALL.into()
}
