#!/bin/sh
# Shows that a release has none of the crash points and planted bugs, and that a build with the feature `faults` has all.
# Usage: tests/no-faults.sh [RELEASE-FOLDER [TEST-FOLDER]]
# `cargo build --release` makes the first folder, and `cargo test --workspace --no-run` the second.
set -eu
target=${CARGO_TARGET_DIR:-$(dirname "$0")/../target}
release=${1:-$target/release}
tested=${2:-$target/debug}
lister=$tested/examples/fault-names
for file in "$release/ptykeep" "$release/ptykeep-host" "$tested/ptykeep" "$tested/ptykeep-host" "$lister"; do
    [ -x "$file" ] || { echo "no-faults.sh: $file is missing: build it first" >&2; exit 2; }
done

has() { grep -qaF -- "$2" "$1/ptykeep" "$1/ptykeep-host"; }
names=$("$lister")
status=0
for name in $names stamped-release; do
    if ! has "$tested" "$name"; then
        echo "no-faults.sh: $tested lacks $name: it was built without the feature faults, or no code uses the name" >&2
        status=1
    fi
    if has "$release" "$name"; then
        echo "no-faults.sh: $release has $name" >&2
        status=1
    fi
done
[ "$status" -ne 0 ] || echo "The release has none of the $(echo "$names" | wc -l) crash points and planted bugs."
exit "$status"
