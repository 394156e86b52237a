//! Our verbs header against the installed one: every constant, size, offset and signature.

use std::fmt::Write;
use std::process::Command;

use rdmasim_scenarios::Build;

const HEADER: &str = include_str!("../../sim/include/infiniband/verbs.h");

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
}

/// Takes a struct's text from just inside its opening brace, and gives the paths of its members.
fn members(body: &mut &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut nested = Vec::new();
    loop {
        let end = body.find([';', '{', '}']).expect("a struct is closed");
        let (declaration, delimiter) = (&body[..end], &body[end..=end]);
        *body = &body[end + 1..];
        match delimiter {
            "}" => return paths,
            "{" => nested = members(body),
            _ if nested.is_empty() => paths.extend(declared_names(declaration)),
            _ => {
                let prefix: String =
                    identifiers(declaration).map(|name| [name, "."].concat()).collect();
                paths.extend(nested.drain(..).map(|path| format!("{prefix}{path}")));
            }
        }
    }
}

/// Names that start with an underscore are our own padding.
fn declared_names(declaration: &str) -> impl Iterator<Item = String> {
    let before_parameters = declaration.split(')').next().unwrap_or_default();
    before_parameters
        .split(',')
        .filter_map(|declarator| identifiers(declarator).last())
        .filter(|name| !name.starts_with('_'))
        .map(str::to_owned)
}

/// Integer expressions that pin down all the constants and types in our header.
fn facts() -> Vec<String> {
    let mut facts: Vec<String> =
        identifiers(HEADER).filter(|name| name.starts_with("IBV_")).map(str::to_owned).collect();
    for (start, _) in HEADER.match_indices('\n') {
        let rest = &HEADER[start + 1..];
        let line = rest.lines().next().unwrap_or_default();
        let Some((name, _)) = line.split_once(" {") else {
            continue;
        };
        if !name.starts_with("struct ") && !name.starts_with("union ") {
            continue;
        }
        facts.push(format!("sizeof({name})"));
        for member in members(&mut &rest[name.len() + 2..]) {
            facts.push(format!("offsetof({name}, {member})"));
            facts.push(format!("sizeof((({name} *)0)->{member})"));
        }
    }
    facts
}

fn printed_by(build: Build) -> String {
    let output = Command::new(build.compile().path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn constants_and_layouts_match() {
    let mut source =
        "#include <infiniband/verbs.h>\n#include <stdio.h>\nint main(void) {\n".to_owned();
    for fact in facts() {
        writeln!(source, r#"printf("{fact} = %ld\n", (long){fact});"#).unwrap();
    }
    source.push('}');

    let ours = printed_by(Build::text("layout", &source));
    let theirs = printed_by(Build::text("layout", &source).system_verbs());
    assert!(ours.contains("offsetof(struct ibv_send_wr, wr.atomic.rkey) = 64"));
    assert!(ours.contains("offsetof(struct ibv_context_ops, post_recv) = 208"));
    assert_eq!(ours.lines().count(), theirs.lines().count());
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        assert_eq!(ours, theirs);
    }
}

/// C rejects a second declaration that disagrees with the first.
#[test]
fn prototypes_match() {
    let mut source = "#include <infiniband/verbs.h>\n#undef ibv_reg_mr\n".to_owned();
    let prototypes: Vec<&str> = HEADER
        .split_inclusive(';')
        .filter(|statement| statement.contains("ibv_") && statement.ends_with(");"))
        .filter(|statement| !statement.contains(['{', '}', '>']) && !statement.contains("(*"))
        // The installed header declares these two with other types of the same size.
        .filter(|statement| !statement.contains("ibv_query_port") && !statement.contains("_guid("))
        .collect();
    assert!(prototypes.len() > 30, "{prototypes:?}");
    source.extend(prototypes);
    source.push_str("\nint main(void) { return 0; }\n");
    Build::text("prototypes", &source).system_verbs().compile();
}
