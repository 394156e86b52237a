use crate::workspace::Workspace;

const FLAG_AFTER_DATA: &str = r#"(
    hosts: [
        (name: "a", threads: [[Write(to: "x", value: 1), Write(to: "f", value: 1)]]),
        (name: "b", memory: [(name: "x"), (name: "f")], threads: [[Spin(at: "f"), Load(at: "x")]]),
    ],
    expect: [(outcome: {"x": 1}, is: allowed), (outcome: {"x": 0}, is: forbidden)],
)"#;

fn with_script(text: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("test.ron", text);
    workspace
}

#[test]
fn a_forbidden_outcome_exits_1_and_says_how_it_happens() {
    let workspace = with_script(FLAG_AFTER_DATA);
    workspace.rdmasim("script test.ron --depth 1", 0);
    workspace.rdmasim("script test.ron --depth 0 --profile spec", 0);
    insta::assert_snapshot!(
        workspace.rdmasim("script test.ron --depth 1 --profile spec", 1).stdout
    );
}

#[test]
fn an_allowed_outcome_that_is_not_seen_exits_1() {
    let workspace = with_script(&FLAG_AFTER_DATA.replace("forbidden", "allowed"));
    let report = workspace.json("script", "test.ron --depth 1", 1);
    assert_eq!(report["outcomes"][0]["outcome"]["x"], 1);
    assert_eq!(report["expectations"][1]["holds"], false);
}

#[test]
fn a_bad_script_exits_2_with_its_line_and_column() {
    let workspace = with_script(&FLAG_AFTER_DATA.replace(r#"Spin(at: "f")"#, r#"Spin(at: "g")"#));
    assert!(workspace.rdmasim("script test.ron", 2).stderr.contains("test.ron:4:77"));
}
