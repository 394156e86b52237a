//! A directory of its own for each test, with the demo's two programs in it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const BUGGY_PAIR: &str = "-- ./buggy ::: ./buggy host1";
pub const FIXED_PAIR: &str = "-- ./fixed ::: ./fixed host1";

pub struct Workspace(TempDir);

#[derive(Debug)]
pub struct Finished {
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self(TempDir::new().unwrap());
        workspace.install("buggy", "demo-buggy");
        workspace.install("fixed", "demo-fixed");
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// A link, because a copy could still be open in a child that another test has just forked.
    pub fn install(&self, name: &str, built: &str) {
        let _ = fs::remove_file(self.path(name));
        symlink(Path::new(env!("OUT_DIR")).join(built), self.path(name)).unwrap();
    }

    /// Builds `name` from C text, which may include the demo's "connect.h".
    pub fn compile(&self, name: &str, source: &str, flags: &[&str]) {
        let crate_root = Path::new(env!("CARGO_MANIFEST_DIR"));
        self.write("source.c", source);
        let status = Command::new("cc")
            .current_dir(self.0.path())
            .args(["-O1", "source.c", "-o", name])
            .args(flags)
            .args(["include", "demo"].map(|it| format!("-I{}", crate_root.join(it).display())))
            .arg(Path::new(env!("OUT_DIR")).join("libibverbs.so.1"))
            .status();
        assert!(status.unwrap().success());
    }

    /// rdmasim with the words of `arguments`.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rdmasim"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    /// Runs rdmasim with the words of `arguments`, and checks its exit status.
    #[track_caller]
    pub fn rdmasim(&self, arguments: &str, status: i32) -> Finished {
        let program = env!("CARGO_BIN_EXE_rdmasim");
        let output = self.command(arguments).output().unwrap();
        let directory = fs::canonicalize(self.0.path()).unwrap().display().to_string();
        let text = |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .replace(program, "rdmasim")
                .replace(&directory, "$DIR")
        };
        let finished = Finished { stdout: text(output.stdout), stderr: text(output.stderr) };
        assert_eq!(output.status.code(), Some(status), "{}{}", finished.stdout, finished.stderr);
        finished
    }

    #[track_caller]
    pub fn json(&self, command: &str, arguments: &str, status: i32) -> Value {
        let finished = self.rdmasim(&format!("{command} --json {arguments}"), status);
        assert_eq!(finished.stderr, "");
        serde_json::from_str(&finished.stdout).unwrap()
    }

    /// The first failure of a campaign.
    #[track_caller]
    pub fn failure(&self, arguments: &str) -> Value {
        self.json("run", arguments, 1)["failures"][0].take()
    }
}

pub fn replay_path(failure: &Value) -> &str {
    failure["replay"].as_str().unwrap()
}

/// Hides hashes, times and the like, which any change to the model moves.
pub fn without_figures(report: &str) -> String {
    // How many frames libc has depends on its build, and the variables on who runs the tests.
    let is_stable =
        |line: &&str| !line.contains("libc.so") && !line.starts_with("variables passed");
    let report: String = report.split_inclusive('\n').filter(is_stable).collect();
    let words = report.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
    let masked = words.map(|piece| {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_hash = word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit());
        let is_figure = is_hash || word.starts_with(|c: char| c.is_ascii_digit());
        if is_figure { piece.replacen(word, "#", 1) } else { piece.to_owned() }
    });
    let forms = [
        ("#.#", "#"),
        ("# ms", "# µs"),
        ("# seeds", "# seed"),
        ("# work requests", "# work request"),
    ];
    forms.iter().fold(masked.collect(), |text: String, (form, same)| text.replace(form, same))
}
