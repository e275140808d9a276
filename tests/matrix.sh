#!/bin/sh
# Builds ptykeep with three protocol ranges, and runs `ptykeep-drill matrix` on each pair.
# The builds and the reports are left in target/matrix.
set -eu
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/matrix

cargo build --workspace
if [ ! -d "$work/cargo" ]; then
    # Another target folder keeps target/debug's executables as they are; these files save building the dependencies.
    mkdir -p "$work/cargo"
    (cd "$target" && find debug/.fingerprint debug/build debug/deps -type f ! -path '*ptykeep*' \
        ! \( -path 'debug/deps/*' ! -name '*.*' \) -exec cp -p --parents -t "$work/cargo" {} +)
fi

keep() { # NAME FOLDER
    rm -rf "${work:?}/$1"
    mkdir "$work/$1"
    cp "$2/ptykeep" "$2/ptykeep-host" "$work/$1"
}
build() { # RANGE VERSION
    PTYKEEP_TEST_RANGE=$1 PTYKEEP_TEST_VERSION=$2 cargo build --package ptykeep --target-dir "$work/cargo"
    keep "speaks-$1" "$work/cargo/debug"
}
keep speaks-1 "$target/debug"
build 1-2 91.0.0
build 2-3 92.0.0

cd "$work"
drill=$target/debug/ptykeep-drill
"$drill" matrix --quiet --strict --report report/older speaks-1 speaks-1-2
"$drill" matrix --quiet --strict --report report/newer speaks-1-2 speaks-2-3

# With no version in common, each of the six mixes must be refused by name, with nothing ended.
"$drill" matrix --quiet --report report/apart speaks-1 speaks-2-3
refused=$(grep -o '"outcome":"refused"' report/apart/report.json | wc -l)
if [ "$refused" -ne 6 ]; then
    echo "matrix.sh: $refused mixes of builds with no version in common were refused, and 6 should be" >&2
    exit 1
fi

# A real upgrade, there and back, under faults.
"$drill" run --quiet --report report/upgrade --from speaks-1 --to speaks-1-2 --seed 1 --faults 30 --floods 1 \
    --only kill-host,kill-control,upgrade,rollback,crashing-host
