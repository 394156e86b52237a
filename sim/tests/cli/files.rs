//! Each run has files of its own, and the real ones stay as they are.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::workspace::{Workspace, replay_path};

/// The bytes, mode and time of the last change of all below `folder`, but for the results.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (Option<Vec<u8>>, u32, i64)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let status = path.symlink_metadata().unwrap();
        if !path.ends_with("rdmasim-out") {
            all.extend(status.is_dir().then(|| snapshot(&path)).into_iter().flatten());
            all.insert(path.clone(), (fs::read(path).ok(), status.mode(), status.ctime_nsec()));
        }
    }
    all
}

#[test]
fn a_campaign_and_all_that_follows_it_change_no_real_file() {
    let (workspace, elsewhere) = (Workspace::new(), Workspace::new());
    workspace.write("data/log", "mine\n");
    let script = format!(
        "set -e; echo run >>data/log; chmod 600 data/log; mv data gone; rm -r gone; mkdir data
        echo new >data/log; cd {}; rm buggy; echo other >made; cd -; exec ./buggy",
        elsewhere.path("").display()
    );
    workspace.write("server.sh", &script);
    let before = [&workspace, &elsewhere].map(|it| snapshot(&it.path("")));
    let report = workspace.json("run", "--jobs 2 -- sh server.sh ::: ./buggy host1", 1);
    for (command, status) in [("replay", 1), ("shrink", 0), ("explain", 0)] {
        workspace.rdmasim(&format!("{command} {}", replay_path(&report["failures"][0])), status);
    }
    assert_eq!([&workspace, &elsewhere].map(|it| snapshot(&it.path(""))), before);

    let saved = report["files"][0]["folder"].as_str().unwrap();
    assert_eq!(workspace.read(&format!("{saved}/host1/cwd/data/log")), "new\n");
    let made = fs::canonicalize(elsewhere.path("")).unwrap().join("made");
    assert_eq!(workspace.read(&format!("{saved}/host1/root{}", made.display())), "other\n");
}

#[test]
fn hosts_share_the_working_directory_and_home_and_nothing_passes_between_seeds() {
    let workspace = Workspace::new();
    let script = |expected| {
        let paths = "./mark ~/no-such-mark /tmp/no-such-mark /var/tmp/no-such-mark /dev/shm/a/mark";
        format!(
            "mkdir /dev/shm/a; for it in {paths} ../own/mark; do echo $(hostname) >>$it; done
            [ \"$(cat {paths} ../own/mark | wc -l) $(ls)\" = '{expected} mark' ] && exec ../fixed $1"
        )
    };
    workspace.write("one.sh", &script(6));
    workspace.write("two.sh", &script(9));
    workspace.write("own/kept", "");
    workspace.write("home/kept", "");
    let home = workspace.path("home").display().to_string();
    workspace.write(
        "cluster.ron",
        &format!(
            r#"(env: {{"HOME": {home:?}}}, local_paths: ["own"], shared_paths: ["/var/tmp"], hosts: [
                (command: ["sh", "../one.sh"], directory: "work"),
                (command: ["sh", "../two.sh", "host1"], directory: "work"),
            ])"#
        ),
    );
    workspace.rdmasim("run --seeds 6 --jobs 2 cluster.ron", 0);
    assert!(!workspace.path("rdmasim-out").exists());
}

#[test]
fn a_single_seed_says_where_its_files_are() {
    let workspace = Workspace::new();
    workspace.write("server.sh", "./fixed && echo done >result");
    for _ in 0..2 {
        let report = workspace.rdmasim("run --seed 0 -- sh server.sh ::: ./fixed host1", 0).stdout;
        let saved = report.lines().find_map(|line| line.strip_prefix("files written: ")).unwrap();
        assert_eq!(workspace.read(&format!("{saved}/host1/cwd/result")), "done\n");
    }
}
