# Debian's RDMA programs, headers and libraries, which only `conformance` needs.
rdma_packages := "ibverbs-providers ibverbs-utils iproute2 libfabric-bin libibverbs-dev librdmacm-dev perftest python3-pyverbs qperf rdma-core rdmacm-utils ucx-utils"

quick := "--features conformance --test clients --test cm --test header --test pyverbs --test stock_pingpong --test verbs_conformance"
all := "--features conformance,thorough --tests -- --include-ignored"

# List the recipes.
default:
    @just --list

# Run the tests that need only Rust and a C compiler.
test:
    cargo test --workspace

# Check formatting and lints, the guest library's too.
lint:
    cargo fmt --all --check
    rustfmt --edition 2024 --check sim/guest/lib.rs
    cargo check --workspace
    cargo clippy --workspace --all-targets --all-features -- -D warnings

# Format everything.
format:
    cargo fmt --all
    rustfmt --edition 2024 sim/guest/lib.rs

# Run the suites that need Debian's RDMA packages: `all` at full counts with the rest, or `quick`.
conformance extent="all": _have-packages
    cargo test --package rdmasim-scenarios --no-fail-fast {{ if extent == "quick" { quick } else if extent == "all" { all } else { error("give `all` or `quick`") } }}

# Print the Debian packages that `conformance` needs and this machine lacks.
missing-packages:
    #!/bin/sh
    for package in {{ rdma_packages }}; do
        status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)
        [ "$status" = installed ] || echo "$package"
    done

_have-packages:
    #!/bin/sh
    missing=$({{ quote(just_executable()) }} missing-packages)
    if [ -n "$missing" ]; then
        echo "conformance needs more Debian packages; run: apt-get install" $missing >&2
        exit 1
    fi

# Run a sharded campaign on a Slurm that this starts. Needs Debian's slurm-wlm, munge and jq.
slurm:
    cargo build --release
    slurm/try-locally target/release/rdmasim
