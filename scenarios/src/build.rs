//! Compiles C programs, each in a directory of its own, so parallel tests share nothing.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Scratch, source_path};

const HEADER: &str = include_str!("../../sim/include/infiniband/verbs.h");

/// A C program to compile. It may include `<infiniband/verbs.h>` and the demo's `"connect.h"`.
pub struct Build {
    scratch: Scratch,
    source: PathBuf,
    flags: Vec<String>,
    system_verbs: bool,
}

impl Build {
    /// A source file, relative to `scenarios/`.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::new(Scratch::new(), source_path(path))
    }

    /// Source text. The program is called `name`.
    pub fn text(name: &str, text: &str) -> Self {
        let scratch = Scratch::new();
        let source = scratch.write(&format!("{name}.c"), text);
        Self::new(scratch, source)
    }

    fn new(scratch: Scratch, source: PathBuf) -> Self {
        Self { scratch, source, flags: Vec::new(), system_verbs: false }
    }

    /// Adds an argument for the compiler, such as `-DFIXED`, `-O0` or `-lm`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    pub fn flags(self, flags: &[&str]) -> Self {
        flags.iter().fold(self, |build, flag| build.flag(flag))
    }

    /// Uses the installed rdma-core's header and library. Only for conformance suites.
    pub fn system_verbs(mut self) -> Self {
        self.system_verbs = true;
        self
    }

    pub fn compile(self) -> Program {
        let name = self.source.file_stem().expect("a source file has a name");
        let path = self.scratch.path().join(name);
        self.compile_to(&path);
        Program { path, _scratch: self.scratch }
    }

    pub fn compile_to(&self, output: &Path) {
        let mut command = cc();
        command.args(["-O2", "-g", "-Wall", "-Wextra", "-pthread"]);
        command.arg("-I").arg(source_path("../sim/demo"));
        command.arg(&self.source).args(&self.flags).arg("-o").arg(output);
        if self.system_verbs {
            command.arg("-libverbs");
        } else {
            command.arg("-I").arg(source_path("../sim/include"));
            command.arg(link_stub(&self.scratch));
        }
        run_compiler(&mut command);
    }
}

/// A compiled program, deleted on drop.
#[derive(Debug)]
pub struct Program {
    path: PathBuf,
    _scratch: Scratch,
}

impl Program {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Only for a reference: a program given away by value would be deleted before it ran.
impl AsRef<Path> for &Program {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// A `libibverbs.so` with the right names and nothing behind them: rdmasim supplies the real one.
pub fn link_stub(directory: &Scratch) -> PathBuf {
    let definitions: String =
        header_functions().iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    let source = directory.write("libibverbs.c", definitions);
    let library = source.with_extension("so");
    run_compiler(
        cc().args(["-shared", "-nostdlib", "-Wl,-soname,libibverbs.so.1", "-o"])
            .args([&library, &source]),
    );
    library
}

fn header_functions() -> BTreeSet<&'static str> {
    HEADER
        .split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter_map(|word| word.strip_suffix('('))
        .filter(|name| name.starts_with("ibv_"))
        .collect()
}

fn cc() -> Command {
    Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()))
}

fn run_compiler(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{diagnostics}");
    eprint!("{diagnostics}");
}
