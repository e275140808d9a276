#!/usr/bin/env bash
# Packs the Rust client. From a project outside the checkout, runs its examples and checks what is public.
# Usage: packed-crate.sh FOLDER, the one with ptykeep and ptykeep-host.
set -euo pipefail
PATH="$(realpath "$1"):$PATH"
checkout="$(realpath "$(dirname "$0")/..")"
export CARGO_TARGET_DIR="$checkout/target/packed"
project="$(mktemp -d)"
export PTYKEEP_DIR="$project/state"
trap 'ptykeep shutdown --kill; rm -rf "$project"' EXIT

(cd "$checkout" && cargo package --quiet --allow-dirty --no-verify -p ptykeep-shared -p ptykeep-api -p ptykeep-client)
cd "$project"
mkdir -p src/bin
for crate in shared api client; do
    mkdir "$crate"
    tar xzf "$(ls -t "$CARGO_TARGET_DIR"/package/ptykeep-"$crate"-*.crate | head -n 1)" -C "$crate" --strip-components 1 --touch
done
cp client/examples/*.rs src/bin/
cp "$checkout/Cargo.lock" .
cat > Cargo.toml <<'END'
[package]
name = "embedder"
edition = "2024"

[dependencies]
ptykeep-client = { path = "client", features = ["tokio"] }
serde = { version = "1", features = ["derive"] }
tokio = { version = "1", features = ["macros", "rt"] }

[patch.crates-io]
ptykeep-api = { path = "api" }
ptykeep-shared = { path = "shared" }

[profile.dev]
debug = false
END
# The client must also build without its feature.
cargo check --quiet --manifest-path "$checkout/Cargo.toml" -p ptykeep-client
cargo build --quiet

run() { HOME="$project" timeout 60 "$CARGO_TARGET_DIR/debug/$1" | tr -d '\r'; }
first="$(run relaunch)"
ptykeep upgrade --host > /dev/null
diff <(echo "$first"; run relaunch) <(printf "run %s of shell ${first##* }\n" 1 2)
diff <(run follow | grep -v view-) <(printf '%s\n' 1 2 3 'status Some(7)' 'event started' 'event exited')

mkdir examples
cp "$checkout/tests/embedder/refused.rs" examples/
diff <(grep -no 'E0[0-9]*$' examples/refused.rs | sort) \
    <(cargo check --quiet --example refused --message-format short 2>&1 |
        sed -En 's/^examples.refused.rs:([0-9]+):[0-9]+: error\[(E[0-9]+)\].*/\1:\2/p' | sort)

rm -rf "$CARGO_TARGET_DIR/doc"
RUSTDOCFLAGS='-D warnings' cargo doc --quiet --no-deps -p ptykeep-client
"$checkout/tests/embedder/public.pl" "$CARGO_TARGET_DIR/doc/ptykeep_client" > public.txt
golden="$checkout/shared/golden/rust.txt"
if [ -e "$golden" ] && grep -Fxvf public.txt "$golden"; then
    echo "These are gone or changed, which would break programs." >&2
    exit 1
fi
[ -z "${UPDATE_SCHEMA:-}" ] || cp public.txt "$golden"
diff "$golden" public.txt || { echo "$golden is stale: run this with UPDATE_SCHEMA=1." >&2; exit 1; }
echo "The packed crate runs its examples, and all that was public still is."
