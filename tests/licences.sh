#!/usr/bin/env bash
# Checks the dependencies' licences, and shows that the check can fail.
set -euo pipefail
licences="$(dirname "$0")/../control/packaging/licences"
"$licences" --check
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

# Usage: judge VERDICT LICENCE [KIND], for a workspace that needs one crate, in $work.
judge() {
    local verdict=allowed
    cat > "$work/metadata.json" <<END
{"workspace_members": ["ours"],
 "packages": [{"id": "it", "name": "it", "version": "1.0.0", "license": $2, "manifest_path": "$work/Cargo.toml"}],
 "resolve": {"nodes": [{"id": "ours", "deps": [{"pkg": "it", "dep_kinds": [{"kind": ${3:-null}}]}]}, {"id": "it", "deps": []}]}}
END
    "$licences" --metadata "$work/metadata.json" > "$work/said" 2>&1 || verdict=$(grep -q '^licences: it 1.0.0' "$work/said" && echo refused)
    [ "$verdict" = "$1" ] || { echo "licences.sh: $2 was not $1" >&2; exit 1; }
}
judge refused '"MIT"'
judge allowed '"MIT/Apache-2.0"'
echo 'Its own words.' > "$work/LICENSE"
judge allowed '"MIT"'
grep -q 'Its own words' "$work/said"
judge allowed '"GPL-3.0-only OR (MIT AND Zlib)"'
judge allowed '"GPL-3.0-only"' '"dev"'
for licence in null '"GPL-3.0-only"' '"(MIT OR Zlib) AND GPL-3.0-only"' '"MIT WITH anything"' '"(MIT"' '"MIT)"'; do
    judge refused "$licence"
done
echo "The check refuses what may not be shipped."
