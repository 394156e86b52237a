//! Builds what the crate embeds: the guest library, which takes the place of `libibverbs.so.1`,
//! and the two programs of `rdmasim demo`.
//!
//! A `cdylib` cannot carry symbol versions, and nested cargo breaks `cargo package` and sanitizer
//! builds. So rustc makes a static library and the C compiler links it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

const SONAME: &str = "libibverbs.so.1";

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), String> {
    for source in ["guest", "demo", "include"] {
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rustc-check-cfg=cfg(guest)");
    println!("cargo::rerun-if-env-changed=CC");
    let target = from_cargo("TARGET")?;
    if target != "x86_64-unknown-linux-gnu" {
        return Err(format!(
            "rdmasim runs on x86_64-unknown-linux-gnu only, not on {}",
            target.display()
        ));
    }
    let out = PathBuf::from(from_cargo("OUT_DIR")?);
    let archive = out.join("libguest.a");
    compile_guest(&archive)?;
    let library = out.join(SONAME);
    link_guest(&archive, &library)?;
    compile_demo(&library, &[], &out.join("demo-buggy"))?;
    compile_demo(&library, &["-DFIXED"], &out.join("demo-fixed"))
}

/// Optimised in every profile, and deaf to `RUSTFLAGS`: it runs inside other people's programs.
fn compile_guest(archive: &Path) -> Result<(), String> {
    run(rustc()?
        .args(["guest/lib.rs", "--crate-name=rdmasim_guest"])
        .args(["--crate-type=staticlib", "--edition=2024", "--cfg=guest"])
        .args(["-Copt-level=2", "-Cpanic=abort", "-Clto"])
        .args(["-Ccodegen-units=1", "-Cforce-unwind-tables"])
        .arg("-o")
        .arg(archive))
}

/// Under `cargo clippy` this is clippy, which would otherwise never see the guest library.
fn rustc() -> Result<Command, String> {
    let rustc = from_cargo("RUSTC")?;
    let clippy = env::var_os("RUSTC_WORKSPACE_WRAPPER")
        .filter(|wrapper| Path::new(wrapper).ends_with("clippy-driver"));
    let Some(clippy) = clippy else {
        return Ok(Command::new(rustc));
    };
    let mut command = Command::new(clippy);
    command.arg(rustc);
    command.args(["-Dwarnings", "-Dclippy::undocumented_unsafe_blocks"]);
    Ok(command)
}

/// `initfirst` because its constructor is the fork server; `now` so that no seed binds symbols. The start files
/// would start a `-pg` program's profiler before that constructor.
fn link_guest(archive: &Path, library: &Path) -> Result<(), String> {
    run(cc()
        .args(["-shared", "-nostartfiles", "-Wl,--whole-archive"])
        .arg(archive)
        .arg("-Wl,--no-whole-archive,--gc-sections,--strip-debug,-Bsymbolic-functions")
        .arg("-ldl")
        .arg("-Wl,--version-script=guest/verbs/symbols.map")
        .arg("-Wl,--version-script=guest/verbs/mlx5/symbols.map")
        .arg(format!("-Wl,-soname,{SONAME}"))
        .arg("-Wl,-z,defs,-z,initfirst,-z,now,-z,noexecstack")
        .arg("-o")
        .arg(library))
}

/// Against our own header and library, so that no RDMA package is needed. Its debug information
/// names the copy of the source that `rdmasim demo` leaves, so that `explain` can quote it.
fn compile_demo(library: &Path, flags: &[&str], program: &Path) -> Result<(), String> {
    let here = env::current_dir().map_err(|error| format!("cannot find the crate: {error}"))?;
    run(cc()
        .env_remove("PWD")
        .args(["-O1", "-g", "-Iinclude", "demo/demo.c", "-fdebug-prefix-map=demo=rdmasim-out"])
        .arg(format!("-fdebug-prefix-map={}=.", here.display()))
        .args(flags)
        .arg(library)
        .arg("-o")
        .arg(program))
}

fn cc() -> Command {
    Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()))
}

fn from_cargo(name: &str) -> Result<OsString, String> {
    env::var_os(name).ok_or_else(|| format!("cargo did not set {name}"))
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() {
        return Err(format!("{command:?} failed:\n{diagnostics}"));
    }
    for line in diagnostics.lines() {
        println!("cargo::warning={line}");
    }
    Ok(())
}
