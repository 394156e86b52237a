//! The guest library against the installed rdma-core: layouts, symbols, tables and newer verbs.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use rdmasim_scenarios::{Build, Run, Scratch, source_path};

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Our structs that are not named like the header's, or are a part of one that starts at a member.
const UNUSUAL: &[(&str, &str, Option<&str>)] = &[
    ("VerbsContext", "verbs_context", None),
    ("KernelQpAttr", "ib_uverbs_qp_attr", None),
    ("KernelPath", "ib_user_path_rec", None),
    ("Path", "ibv_sa_path_rec", None),
    ("CqOps", "ibv_cq_ex", Some("start_poll")),
    ("QpOps", "ibv_qp_ex", Some("wr_atomic_cmp_swp")),
    ("RdmaTarget", "ibv_send_wr", Some("wr.rdma.")),
    ("AtomicTarget", "ibv_send_wr", Some("wr.atomic.")),
    ("UdTarget", "ibv_send_wr", Some("wr.ud.")),
    ("BindTarget", "ibv_send_wr", Some("bind_mw.")),
];

/// Our fields that stand for several of the header's, with the first of those.
const GROUPS: &[(&str, &str, &str)] = &[
    ("CqEx", "base", "context"),
    ("CqEx", "ops", "start_poll"),
    ("QpEx", "ops", "wr_atomic_cmp_swp"),
    ("KernelQpAttr", "cap", "max_send_wr"),
];

/// Ours has room for a member that newer headers add at the end.
const LONGER: &[&str] = &["QpEx"];

/// The fields of each struct in the source, with their types.
fn structs(source: &str) -> BTreeMap<&str, Vec<(&str, &str)>> {
    let mut structs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut current = None;
    for line in source.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix("pub struct ") {
            current = name.strip_suffix(" {");
        } else if line == "}" {
            current = None;
        } else if let Some((name, field)) = current.zip(line.strip_prefix("pub ")) {
            structs.entry(name).or_default().extend(field.split_once(':'));
        }
    }
    structs
}

fn c_name(ours: &str) -> String {
    let words = ours.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain([c]));
    format!("ibv{}", words.collect::<String>().to_lowercase())
}

/// Pairs of a C expression and the Rust expression that must equal it.
fn facts(ours: &str, fields: &[(&str, &str)]) -> Vec<(String, String)> {
    let unusual = UNUSUAL.iter().find(|entry| entry.0 == ours);
    let theirs = format!("struct {}", unusual.map_or_else(|| c_name(ours), |entry| entry.1.into()));
    let part = unusual.and_then(|entry| entry.2);
    let prefix = part.filter(|part| part.ends_with('.')).unwrap_or_default();
    let start = part.map(|part| format!(" - offsetof({theirs}, {})", part.trim_end_matches('.')));
    let start = start.unwrap_or_default();
    let mut facts = Vec::new();
    if part.is_none() && !LONGER.contains(&ours) {
        facts.push((format!("sizeof({theirs})"), format!("size_of::<{ours}>()")));
    }
    for &(field, rust_type) in fields.iter().filter(|(field, _)| !field.starts_with('_')) {
        let group = GROUPS.iter().find(|group| (group.0, group.1) == (ours, field));
        let member = group.map_or(field.trim_start_matches("r#"), |group| group.2);
        let offset = format!("offsetof({theirs}, {prefix}{member}){start}");
        facts.push((offset, format!("std::mem::offset_of!({ours}, {field})")));
        if group.is_none() && !rust_type.contains("Unused") {
            let size = format!("sizeof((({theirs} *)0)->{prefix}{member})");
            facts.push((size, format!("size_of_field(|all: &{ours}| &all.{field})")));
        }
    }
    facts
}

/// A Rust program prints our numbers as assertions, which the C compiler then checks.
#[test]
fn structs_are_laid_out_as_in_the_headers() {
    let directory = source_path("../sim/guest/verbs");
    let files = [
        "abi/context",
        "abi/domains",
        "abi/objects",
        "abi/requests",
        "marshal",
        "wire/attributes",
        "wire/kernel",
    ];
    let source: String = files
        .map(|file| fs::read_to_string(directory.join(file).with_extension("rs")).unwrap())
        .concat();
    let mut program = format!(
        "#![allow(warnings)]
        #[path = {directory:?}] mod guest {{ pub mod abi; mod libc; pub mod marshal; pub mod wire; }}
        use guest::{{abi::*, marshal::*, wire::*}};
        fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {{ size_of::<F>() }}
        fn main() {{"
    );
    for (c, rust) in structs(&source).iter().flat_map(|(name, fields)| facts(name, fields)) {
        writeln!(program, r#"println!("_Static_assert({c} == {{}}, \"{c}\");", {rust});"#).unwrap();
    }
    let scratch = Scratch::new();
    let file = scratch.write("layout.rs", program + "}");
    let printer = file.with_extension("");
    output_of(
        Command::new("rustc").args(["--edition=2024", "--cfg=guest", "-o"]).args([&printer, &file]),
    );
    let assertions = output_of(&mut Command::new(printer));
    assert!(assertions.contains("offsetof(struct ibv_context_ops, post_recv) == 208"));
    assert!(assertions.contains("sizeof(struct ibv_wc) == 48"));
    let headers = ["infiniband/sa", "rdma/ib_user_sa", "rdma/ib_user_verbs"];
    let includes = headers.map(|header| format!("#include <{header}.h>\n")).concat();
    Build::text("layout", &format!("{includes}{assertions}int main(void) {{}}"))
        .system_verbs()
        .compile();
}

#[test]
fn every_symbol_is_there_with_its_version() {
    let library = output_of(Command::new("cc").arg("-print-file-name=libibverbs.so"));
    let symbols = output_of(Command::new("nm").args(["-D", "--defined-only", library.trim()]));
    let checks: Vec<String> = symbols
        .split_whitespace()
        .filter_map(|symbol| symbol.split_once("@@"))
        .map(|(name, version)| format!("CHECK(dlvsym(RTLD_DEFAULT, {name:?}, {version:?}));\n"))
        .collect();
    assert!(checks.len() > 100, "{symbols}");
    let source = format!(
        "#define _GNU_SOURCE\n#include \"connect.h\"\n#include <dlfcn.h>\n\
         int main(void) {{ open_nic(0); {} }}",
        checks.concat()
    );
    let program = Build::text("symbols", &source).system_verbs().compile();
    Run::host(&program, &[]).seed(0).finish().assert_passed();
}

#[test]
fn names_rates_and_conversions_match() {
    let program = Build::file("tests/verbs/tables.c").system_verbs().compile();
    let real = output_of(&mut Command::new(program.path()));
    assert!(real.contains("transport retry counter exceeded"));
    Run::host(&program, &[&real]).seed(0).finish().assert_passed();
}

#[test]
fn extended_verbs_work() {
    let source = Build::file("tests/verbs/extended.c");
    let program = source.system_verbs().flags(&["-lmlx5", "-lefa"]).compile();
    for case in ["batches", "threads_take_turns", "reregistration", "creation", "vendor_libraries"]
    {
        for profile in ["mlx5", "spec"] {
            Run::host(&program, &[case]).profile(profile).seeds(10).finish().assert_passed();
        }
    }
    Run::host(&program, &["queries"]).profile("mlx5").seed(0).finish().assert_passed();
    for link_layer in ["RoCE", "InfiniBand"] {
        let (path, nic) = (program.path(), format!("(link_layer: {link_layer})"));
        let host = format!(r#"(command: [{path:?}, "reply_to_sender"], nics: [{nic}, {nic}])"#);
        let scratch = Scratch::new();
        let scenario = scratch.write("two-nics.ron", format!("(hosts: [{host}])"));
        Run::scenario(scenario).seeds(10).finish().assert_passed();
    }
    let outcome = Run::host(&program, &["lacking_features"]).seed(0).finish_as_text();
    let report = outcome.assert_status(1).to_string();
    assert!(report.contains("ibv_alloc_dm returned EOPNOTSUPP"), "{report}");
    assert!(report.contains("ibv_create_qp for raw packets"), "{report}");
}
