//! How hard a cluster is on its programs. These mirror internal enums, which may change.

/// How much freedom the NIC takes, least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// What a ConnectX does.
    Mlx5,
    /// What any common NIC may do.
    #[default]
    Portable,
    /// All that the specification allows.
    Spec,
}

/// What a seed may do to a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Faults {
    /// An ideal fabric, so all seeds are the same run.
    None,
    /// All that a healthy cluster may do. A correct program survives it.
    #[default]
    Legal,
    /// Also dead links, dead peers and failing calls. A host may then return an error, but must
    /// not panic, crash or stall.
    Harsh,
    /// `Legal`, and faults that heal within 5 s. A correct program recovers from them.
    Transient,
}
