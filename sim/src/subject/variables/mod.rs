//! Which of the user's environment variables guests get.
//!
//! A variable that a program reads must reach it, or a check that the user turned on never runs.
//! The rest stay out, so that a run does not depend on the shell that started it.

mod mentions;
pub(super) mod secrets;

use std::collections::BTreeMap;
use std::env;

use super::Subject;
use crate::kernel::OWN_ACCOUNT;

/// Libraries put these names together while they run, or read them in a plugin.
#[rustfmt::skip]
const LIBRARY_SETTINGS: &[&str] = &[
    "UCX_*", "UCC_*", "FI_*", "OFI_*", "IBV_*", "RDMAV_*", "RDMA_*", "RDMACM_*", "RS_*", "MLX4_*",
    "MLX5_*", "VERBS_*", "OMPI_MCA_*", "OMPI_ALLOW_*", "OPAL_*", "PMIX_MCA_*", "PRTE_MCA_*",
    "HWLOC_*", "MPICH_*", "MPIR_*", "MPIEXEC_*", "HYDRA_*", "MV2_*", "MVP_*", "I_MPI_*", "NCCL_*",
    "RCCL_*", "GLOO_*", "NIXL_*", "GASNET_*", "SHMEM_*", "NVSHMEM_*", "HG_*", "NA_*", "ABT_*",
    "MARGO_*", "CRT_*", "DAOS_*", "SPDK_*", "RTE_*", "OMP_*", "GOMP_*", "KMP_*", "MALLOC_*", "GLOG_*",
    "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS",
];

/// What the terminal, the login session, the batch system and rdmasim itself set. They describe
/// the real machine, and libc or a shell names many of them.
#[rustfmt::skip]
const SURROUNDINGS: &[&str] = &[
    "_", "PWD", "OLDPWD", "SHLVL", "SHELL", "LOGNAME", "MAIL", "HOST", "HOSTNAME", "TMPDIR", "PS1",
    "TERM", "TERM_*", "TERMCAP", "TERMINFO*", "COLORTERM", "COLUMNS", "LINES", "LS_COLORS", "TMUX*",
    "STY", "WINDOW", "WINDOWID", "DISPLAY", "WAYLAND_*", "XAUTHORITY", "XDG_*", "DBUS_*", "SSH_*",
    "SUDO_*", "LANG", "LANGUAGE", "LC_*", "NO_COLOR", "CLICOLOR*", "BASH_*", "ENV", "ENVIRONMENT",
    "SLURM*", "SRUN_*", "SBATCH_*", "PBS_*", "LSB_*", "LSF_*", "SGE_*", "PE_HOSTFILE", "JOB_ID",
    "NSLOTS", "FLUX_*", "COBALT_*", "PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "HYDRA_BOOTSTRAP",
    "HYDRA_LAUNCHER_EXTRA_ARGS", "I_MPI_HYDRA_BOOTSTRAP*", "OMPI_MCA_plm_slurm_args",
    "PRTE_MCA_plm_slurm_args", "RDMASIM_*",
];

/// Those that every guest gets. Programs read `HOME` and `USER` without a test for their absence.
pub(super) fn basic() -> BTreeMap<String, String> {
    let home = || Some(env::home_dir().unwrap_or("/".into()).display().to_string());
    let user = || own("LOGNAME").or(Some(OWN_ACCOUNT.name.clone()));
    let variables = [
        ("PATH", own("PATH")),
        ("LD_LIBRARY_PATH", own("LD_LIBRARY_PATH")),
        ("HOME", own("HOME").filter(|path| !path.is_empty()).or_else(home)),
        ("USER", own("USER").or_else(user)),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// Those that some host may read, and that not every host has yet. A launcher's command is on one
/// host and its ranks on others, so all hosts get the same.
pub(super) fn wanted_by(subject: &Subject) -> BTreeMap<String, String> {
    let hosts = &subject.scenario.hosts;
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|name| {
        !name.contains('=') && !hosts.iter().all(|host| host.env.contains_key(name))
    });
    let (settings, others): (Vec<_>, Vec<_>) = (names.filter(|name| !is_of_surroundings(name)))
        .partition(|name| is_among(name, LIBRARY_SETTINGS));
    let names = settings.into_iter().chain(mentions::among(others, subject));
    names.filter_map(|name| own(&name).map(|value| (name, value))).collect()
}

fn is_of_surroundings(name: &str) -> bool {
    is_among(name, SURROUNDINGS) && !name.starts_with("PMIX_MCA_")
}

fn is_among(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    })
}

fn own(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
