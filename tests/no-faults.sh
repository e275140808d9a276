#!/bin/sh
# Shows that a release build has none of the named steps and planted bugs, and that a debug build has all of them.
# Usage: tests/no-faults.sh [RELEASE-FOLDER [DEBUG-FOLDER]]. Both must have been built.
set -eu
root=$(dirname "$0")/..
release=${1:-${CARGO_TARGET_DIR:-$root/target}/release}
debug=${2:-${CARGO_TARGET_DIR:-$root/target}/debug}
for file in "$release/ptykeep" "$release/ptykeep-host" "$debug/ptykeep" "$debug/ptykeep-host"; do
    [ -x "$file" ] || { echo "no-faults.sh: $file is missing: build it first" >&2; exit 2; }
done

has() { grep -qaF -- "$2" "$1/ptykeep" "$1/ptykeep-host"; }
names=$(grep -rhoE '(step|planted)!\("[^"]+"' "$root/control/src" "$root/pty-host/src" "$root/migration/src" | cut -d'"' -f2 | sort -u)
names="$names
stamped-release"
status=0
for name in $names; do
    has "$debug" "$name" || { echo "no-faults.sh: the debug build lacks $name, so this proves nothing" >&2; status=1; }
    ! has "$release" "$name" || { echo "no-faults.sh: the release build has $name" >&2; status=1; }
done
[ "$status" -ne 0 ] || echo "The release build has none of the $(echo "$names" | wc -l) steps and planted bugs."
exit "$status"
