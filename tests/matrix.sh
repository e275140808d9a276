#!/bin/sh
# Runs the drill between this build and the last release, and between builds of three protocol ranges.
# The builds and the reports are left in target/matrix. With --built, it uses the builds that matrix-builds.sh has left there.
set -eu
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
[ "${1:-}" = --built ] || { cargo test --locked --workspace --no-run && tests/matrix-builds.sh; }

cd "$target/matrix"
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
