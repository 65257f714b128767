# Short names for the cargo commands. Nothing depends on just.

set positional-arguments

# List the recipes
default:
    @just --list

# Watch ksync deploy to a real cluster, catch a bad commit and explain it
demo *args:
    cargo xtask demo "$@"

# Run every test; arguments go to `cargo test`
test *args:
    cargo xtask test "$@"

# Put the controller through random commits, faults and kills: `just chaos --seed 1`
chaos *args:
    cargo xtask chaos "$@"

# Upgrade each released build to this one, and check that nothing is disturbed or lost
upgrade-test *args:
    cargo xtask upgrade-test "$@"

# Run a local cluster until Ctrl-C
cluster:
    cargo xtask cluster

# Measure the release binary with many Applications
bench *args:
    cargo xtask bench "$@"

# Build the container image
image *args:
    cargo xtask image "$@"

# Make the release archive
dist *args:
    cargo xtask dist "$@"

# Write the generated manifests
generate:
    cargo xtask generate

# Format the code
fmt:
    cargo fmt --all

# Check formatting and lints
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings

# Run all that CI runs
ci:
    .ci/run
