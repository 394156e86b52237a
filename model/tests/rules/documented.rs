//! `docs/semantics.md` ties each rule to tests that exist.

use std::fs;
use std::path::Path;

#[test]
fn every_rule_names_a_test_and_every_test_named_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = ["model/tests/rules", "model/src/cm/tests", "scenarios/tests/cm"];
    let entries = folders.iter().flat_map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let files = entries.map(|entry| entry.unwrap().path());
    let sources: String =
        files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap()).collect();
    let exists = |name: &str| {
        sources.contains(&format!("#[test]\nfn {name}("))
            || root.join("scenarios/litmus").join(name).is_file()
    };

    let page = fs::read_to_string(root.join("docs/semantics.md")).unwrap();
    let tables = page
        .split("\n\n")
        .filter(|block| block.lines().next().is_some_and(|head| head.ends_with("| Test |")));
    let rows: Vec<_> = tables.flat_map(|table| table.lines().skip(2)).collect();
    assert!(rows.len() > 100);
    for row in rows {
        let tests = row.rsplit('|').nth(1).unwrap();
        for name in tests.split(',').map(|name| name.trim().trim_matches('`')) {
            assert!(exists(name), "no test {name:?}: {row}");
        }
    }
}
