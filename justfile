# Debian's RDMA programs, headers and libraries, and the viewers of a failure, which only `conformance` needs.
rdma_packages := "chromium fio g++ gdb ibverbs-providers ibverbs-utils iproute2 libfabric-bin libfabric-dev libgloo-dev libibverbs-dev libiscsi-bin libmpich-dev libopenmpi-dev librdmacm-dev librte-eal23 libucx-dev mpich openmpi-bin perftest python3-pyverbs qperf rdma-core rdmacm-utils tgt tshark ucx-utils"
# Other languages and larger systems, which only `conformance all` and `systems` run.
slow_packages := "ceph-mon default-jdk-headless golang-go python3 python3-pip"
# What the build scripts of the RDMA crates in examples/ need.
example_packages := "clang cmake libclang-dev libibverbs-dev libnl-3-dev libnl-route-3-dev librdmacm-dev make pkg-config python3"
# `cargo fmt` does not find these: they are outside the workspace, or a macro declares them.
rust_beyond_cargo_fmt := "sim/guest/lib.rs sim/src/checks/*.rs examples/*/src/lib.rs examples/*/tests/*.rs sim/tests/cli/unannotated/lib.rs scenarios/benches/turmoil/src/main.rs"

quick := "--features conformance"
all := "--features conformance,thorough --tests -- --include-ignored"
turmoil := "scenarios/benches/turmoil"

# List the recipes.
default:
    @just --list

# Run the tests that need only Rust and a C compiler.
test:
    cargo test --workspace

# Check formatting and lints, the guest library's too.
lint:
    cargo fmt --all --check
    rustfmt --edition 2024 --check {{ rust_beyond_cargo_fmt }}
    cargo check --workspace
    cargo clippy --workspace --all-targets --all-features -- -D warnings
    cargo fmt --manifest-path fuzz/Cargo.toml --check
    @# Nothing is linked, so libFuzzer need not be compiled.
    CUSTOM_LIBFUZZER_PATH=./unused cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings

# Format everything.
format:
    cargo fmt --all
    rustfmt --edition 2024 {{ rust_beyond_cargo_fmt }}
    cargo fmt --manifest-path fuzz/Cargo.toml

# Run scenarios/ with the suites that need Debian's RDMA packages: `all` at full counts, or `quick`.
conformance extent="all": (_have-packages (if extent == "all" { rdma_packages + " " + slow_packages } else { rdma_packages }))
    {{ if extent == "all" { quote(just_executable()) + " _mooncake" } else { "" } }}
    cargo test --package rdmasim-scenarios --no-fail-fast {{ if extent == "quick" { quick } else if extent == "all" { all } else { error("give `all` or `quick`") } }}

# Run packaged MPI libraries, UCX, storage daemons and the like, and the commands that find their bugs.
systems filter="": (_have-packages rdma_packages + " " + slow_packages) _mooncake
    cargo test --package rdmasim-scenarios --no-fail-fast --features conformance,thorough --test systems --test docs -- --include-ignored {{ quote(filter) }}

_mooncake:
    [ -d target/mooncake ] || /usr/bin/python3 -m pip install --quiet --no-deps --target target/mooncake mooncake-transfer-engine-non-cuda==0.3.13.post1

# Run clippy on the crates whose dependencies take minutes to build.
lint-outside: (_have-packages example_packages)
    cargo clippy --manifest-path examples/Cargo.toml --target-dir target --all-targets -- -D warnings
    cargo clippy --manifest-path {{ turmoil }}/Cargo.toml --target-dir target -- -D warnings

# Test the examples on `ibverbs`, `sideway` and `rdma-sys`.
examples seeds="100": (_have-packages example_packages)
    RDMASIM_SEEDS={{ quote(seeds) }} cargo test --manifest-path examples/Cargo.toml --target-dir target --test simulated

# Run a target of fuzz/ for ten minutes, or until it fails. Options go to libFuzzer. Needs cargo-fuzz.
fuzz target *options:
    mkdir -p fuzz/corpus/{{ target }}
    @# `protocol` runs too few inputs for libFuzzer to lengthen them by itself.
    cargo fuzz run --sanitizer none {{ target }} fuzz/corpus/{{ target }} \
        {{ if target == "loaders" { "replay/fixtures scenarios/litmus" } else { "" } }} -- -max_total_time=600 -timeout=60 \
        {{ if target == "protocol" { "-len_control=0 -max_len=256" } else { "" } }} {{ options }}

# Print the figures of docs/performance.md, or only some rows; `just bench --help` lists them.
bench *arguments:
    cargo build --quiet --release --locked --manifest-path {{ turmoil }}/Cargo.toml --target-dir target/turmoil
    cargo bench --quiet --package rdmasim-scenarios --bench bench -- --turmoil "$PWD/target/turmoil/release/turmoil-pingpong" {{ arguments }}

# Measure how soon each bug in scenarios/bugs is found, for docs/detection.md.
detection filter="": (_have-packages "libibverbs-dev librdmacm-dev")
    cargo build --release --package rdmasim --bin rdmasim
    cargo run --package rdmasim-scenarios --bin detection-table -- "${CARGO_TARGET_DIR:-target}/release/rdmasim" {{ quote(filter) }}

# Print the Debian packages that `conformance` needs and this machine lacks.
missing-packages packages=rdma_packages:
    #!/bin/sh
    for package in {{ packages }}; do
        status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)
        [ "$status" = installed ] || echo "$package"
    done

_have-packages packages=rdma_packages:
    #!/bin/sh
    missing=$({{ quote(just_executable()) }} missing-packages {{ quote(packages) }})
    if [ -n "$missing" ]; then
        echo "this needs more Debian packages; run: apt-get install" $missing >&2
        exit 1
    fi

# Run a sharded campaign on a Slurm that this starts. Needs Debian's slurm-wlm, munge and jq.
slurm:
    cargo build --release
    slurm/try-locally target/release/rdmasim

# Run 200,000 seeds twice each, under load, or only PERCENT of them. Needs jq too.
soak percent="100":
    cargo build --release
    cargo run --package rdmasim-scenarios
    scenarios/soak target/release/rdmasim {{ percent }}

# Run the model's own tests on every eighth of its mutants, from SHARD on. Needs cargo-mutants.
mutants shard="0" *options:
    #!/bin/sh
    export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false RUST_TEST_THREADS=1 RUST_BACKTRACE=0
    # A hang ends after 5 s of CPU, whatever the load. libtest's --fail-fast is unstable.
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="env RUSTC_BOOTSTRAP=1 prlimit --core=0 --cpu=5:6 --as=2000000000"
    sample() {
        cargo mutants --package rdmasim-model --sharding round-robin --shard {{ shard }}/8 --timeout 300 \
            {{ options }} "$@" -- -- -Zunstable-options --fail-fast
    }
    mkdir -p target/mutants
    sample --exclude 'model/src/cm/**' --cargo-arg=--test=rules --output target/mutants/verbs
    sample --file 'model/src/cm/**' --cargo-arg=--lib --output target/mutants/cm
    echo "caught only by a limit on CPU time or memory:"
    grep -rlE 'signal: 24|memory allocation of' target/mutants/*/mutants.out/log | wc -l
