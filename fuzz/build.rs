fn main() {
    for source in ["guests/link.c", "../sim/demo", "../sim/include"] {
        println!("cargo::rerun-if-changed={source}");
    }
    cc::Build::new()
        .includes(["../sim/demo", "../sim/include"])
        .file("guests/link.c")
        // Or it would take the fuzzer's flags for the Rust code as meant for this too.
        .inherit_rustflags(false)
        .compile("link");
}
