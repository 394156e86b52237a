use rdmasim_model::ProfileName;

use super::Script;
use crate::Document;

fn load(text: &str) -> Result<Script, String> {
    Script::from_document(&Document::new("test.ron", text)).map_err(|error| error.to_string())
}

/// Hosts `a`, with the variables `l` and `big`, and `b`, with `x`.
fn script(a: &str, b: &str, rest: &str) -> String {
    format!(
        r#"Script(hosts: [
    (name: "a", memory: [(name: "l"), (name: "big", words: 8)], threads: [[
        {a}
    ]]),
    (name: "b", memory: [(name: "x")], threads: [[{b}]]),
],
{rest})"#
    )
}

fn outcomes(text: &str, depth: u8) -> Vec<String> {
    let exploration = load(text).unwrap().explore(ProfileName::Portable, depth);
    exploration.outcomes.keys().map(ToString::to_string).collect()
}

#[test]
fn the_search_meets_each_combination_once() {
    let two_loads = load(&script(r#"Load(at: "l")"#, r#"Load(at: "x")"#, "")).unwrap();
    let runs = [0, 1, 2, 3].map(|depth| two_loads.explore(ProfileName::Spec, depth).runs);
    assert_eq!(runs, [1, 1 + 4 + 4, 5 * 5, 5 * 5]);
}

#[test]
fn an_outcome_comes_with_the_fewest_draws_that_reach_it() {
    let a = r#"Write(to: "x", value: 7), WaitSends(), TcpSend(to: "b")"#;
    let text = script(a, r#"TcpReceive(from: "a"), Load(at: "x")"#, "");
    let exploration = load(&text).unwrap().explore(ProfileName::Mlx5, 2);
    let draws: Vec<_> =
        exploration.outcomes.values().map(|sighting| sighting.draws.len()).collect();
    assert_eq!((outcomes(&text, 2), draws), (vec!["x=0".to_owned(), "x=7".to_owned()], vec![1, 0]));
}

#[test]
fn a_second_nic_is_not_ordered_behind_the_first_even_on_mlx5() {
    let a = r#"Write(to: "x", value: 1), WaitSends(), Send(qp: "other")"#;
    let text = script(
        a,
        r#"WaitReceive(qp: "other"), Load(at: "x")"#,
        r#"connections: [(), (name: "other", nics: (0, 1))]"#,
    );
    assert_eq!(load(&text).unwrap().explore(ProfileName::Mlx5, 1).outcomes.len(), 2);
}

#[test]
fn a_qp_that_starts_unready_can_be_brought_up() {
    let a = r#"CompareSwap(at: "x", compare: 0, swap: 5), FetchAdd(at: "x", add: 1, into: "l"),
        WaitSends(), Load(at: "l")"#;
    let b = r#"Sleep(time: "1ms"), Modify(to: Rts)"#;
    assert_eq!(outcomes(&script(a, b, r#"connections: [(unready: "b")]"#), 1), ["l=5"]);
}

#[test]
fn a_run_ends_when_only_endless_retries_are_left() {
    assert_eq!(
        outcomes(&script("Send(), WaitSends()", r#"Spin(at: "x"), PostReceive()"#, ""), 1),
        ["a.hung=1 b.hung=1"]
    );
}

#[test]
fn mistakes_are_shown_in_place() {
    let mistakes = [
        (r#"Write(to: "y", value: 1)"#, ""),
        (r#"Write(to: "l", value: 1)"#, ""),
        (r#"Write(to: "x", from: "big")"#, ""),
        (r#"Send(from: "big", flags: [Inline])"#, ""),
        (r#"Load(at: "big[8]")"#, ""),
        (r#"Load(at: "big")"#, ""),
        (r#"Load(at: "l"), Load(at: "l")"#, ""),
        (r#"Sleep(time: "600 years")"#, ""),
        (r#"Wirte(to: "x")"#, ""),
        (r#"Read(from: "x")"#, "connections: [(service: Uc)]"),
        ("", "connections: [(retry_cnt: 8)]"),
        ("", r#"expect: [(outcome: {"a.hang": 1}, is: allowed)]"#),
    ];
    let errors = mistakes.map(|(a, rest)| load(&script(a, "", rest)).err().unwrap());
    insta::assert_snapshot!(errors.join("\n\n"));
}
