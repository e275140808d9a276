#!/bin/sh
# Runs the drill between this build and the last release, and between builds of three protocol ranges.
# The builds and the reports are left in target/matrix.
set -eu
last_release=2a1ef27
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/matrix

# The executables that the tests use. `cargo build` would compile them again, with fewer features in their dependencies.
cargo test --locked --workspace --no-run
if [ ! -d "$work/cargo" ]; then
    # Another target folder keeps target/debug's executables as they are; these files save building the dependencies.
    mkdir -p "$work/cargo"
    (cd "$target" && find debug/.fingerprint debug/build debug/deps -type f ! -path '*ptykeep*' \
        ! \( -path 'debug/deps/*' ! -name '*.*' \) -exec cp -p --parents -t "$work/cargo" {} +)
fi

quick_build() {
    cargo build --locked --config profile.dev.package.ptykeep.opt-level=0 --target-dir "$work/cargo" "$@"
}
keep() { # NAME FOLDER
    rm -rf "${work:?}/$1"
    mkdir "$work/$1"
    cp "$2/ptykeep" "$2/ptykeep-host" "$work/$1"
}
build() { # RANGE VERSION
    PTYKEEP_TEST_RANGE=$1 quick_build --package ptykeep --features faults
    keep "speaks-$1" "$work/cargo/debug"
    for executable in "$work/speaks-$1"/*; do echo "stamped-release $2 0" >> "$executable"; done
}
keep speaks-1 "$target/debug"
build 1-2 91.0.0
build 2-3 92.0.0

git cat-file -e "$last_release" 2> /dev/null || git fetch --unshallow
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$last_release" | tar -x -m -C "$source"
(cd "$source" && quick_build --package ptykeep)
keep last-release "$work/cargo/debug"

cd "$work"
drill=$target/debug/ptykeep-drill
"$drill" matrix --quiet --strict --report report/released last-release speaks-1
"$drill" matrix --quiet --strict --report report/older speaks-1 speaks-1-2
"$drill" matrix --quiet --strict --report report/newer speaks-1-2 speaks-2-3

# With no version in common, each of the six mixes must be refused by name, with nothing ended.
"$drill" matrix --quiet --report report/apart speaks-1 speaks-2-3
refused=$(grep -o '"outcome":"refused"' report/apart/report.json | wc -l)
if [ "$refused" -ne 6 ]; then
    echo "matrix.sh: $refused mixes of builds with no version in common were refused, and 6 should be" >&2
    exit 1
fi

# From the last release and back to it, under every fault and then under those that a seed draws.
"$drill" run --quiet --report report/every-fault --from last-release --to speaks-1 --seed 1 --scenario every-fault
"$drill" run --quiet --report report/upgrade --from last-release --to speaks-1 --seed 1 --faults 40 --floods 1 \
    --only kill-host,kill-control,upgrade,rollback,crashing-host
