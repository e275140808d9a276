#!/bin/sh
# Leaves four builds in target/matrix: last-release, and this source with the protocol ranges 1, 1 to 2, and 2 to 3.
set -eu
last_release=2a1ef27
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/matrix

# The executables that the tests use. `cargo build` would compile them again, with fewer features in their dependencies.
build_as_tested() {
    cargo test --locked --workspace --no-run --test executables "$@"
}
keep() { # NAME FOLDER
    rm -rf "${work:?}/$1"
    mkdir "$work/$1"
    cp "$2/ptykeep" "$2/ptykeep-host" "$work/$1"
}
build() { # RANGE VERSION
    PTYKEEP_TEST_RANGE=$1 build_as_tested --target-dir "$work/cargo"
    keep "speaks-$1" "$work/cargo/debug"
    for executable in "$work/speaks-$1"/*; do echo "stamped-release $2 0" >> "$executable"; done
}

build_as_tested
if [ ! -d "$work/cargo" ]; then
    # Another target folder keeps target/debug's executables as they are. These files save building the dependencies, and most of our
    # own code. Hard links will not do: through them, one build damages the other's incremental cache.
    mkdir -p "$work/cargo/debug"
    (cd "$target" && find debug/.fingerprint debug/build debug/deps -type f ! -path '*ptykeep*' \
        ! \( -path 'debug/deps/*' ! -name '*.*' \) -exec cp -p --parents -t "$work/cargo" {} +)
    [ ! -d "$target/debug/incremental" ] || cp -a "$target/debug/incremental" "$work/cargo/debug/"
fi
keep speaks-1 "$target/debug"
build 1-2 91.0.0
build 2-3 92.0.0

git cat-file -e "$last_release" 2> /dev/null || git fetch --unshallow
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$last_release" | tar -x -m -C "$source"
(cd "$source" && cargo build --locked --config profile.dev.package.ptykeep.opt-level=0 --target-dir "$work/cargo" --package ptykeep)
keep last-release "$work/cargo/debug"
