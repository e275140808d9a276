#!/usr/bin/env bash
# Installs ptykeep outside the checkout in each way, and has a user who is not root do its main job.
# Usage: installs.sh [--debug] EXECUTABLES [archive] [deb] [npm] [wheel] [git], by default all. `git` builds the last commit,
# in $CARGO_TARGET_DIR if that is set. It needs root, and changes the system only in mounts of its own.
set -euo pipefail
checkout="$(realpath "$(dirname "$0")/..")"
fail() { echo "installs.sh: $*" >&2; exit 1; }

if [ "${1:-}" != --inside ]; then
    profile=()
    [ "${1:-}" != --debug ] || { profile=(--debug); shift; }
    [ $# -gt 0 ] || fail "give the folder with the executables"
    [ "$(id -u)" -eq 0 ] || fail "this needs root"
    executables="$(realpath "$1")"
    shift
    [ $# -gt 0 ] || set -- archive deb npm wheel git
    work="$(mktemp -d)"
    trap 'rm -rf "$work"' EXIT
    chmod 755 "$work"
    for way in "$@"; do
        case "$way" in
            archive | deb | npm | wheel) [ -d "$work/out" ] || "$checkout/control/packaging/package" --executables "$executables" --out "$work/out" > /dev/null ;;
            git) cargo install --quiet --locked "${profile[@]}" --root "$work/cargo" --git "file://$checkout" ptykeep ;;
            *) fail "there is no way called $way" ;;
        esac
        # When the first process of a pid namespace ends, so do all in it.
        unshare --mount --pid --fork --kill-child --mount-proc "$0" --inside "$work" "$way"
    done
    exit
fi

work="$2" way="$3"
mount -n -t tmpfs -o mode=755 none /mnt
for folder in etc usr var; do
    mkdir -p "/mnt/layers/$folder"/{upper,work}
    mount -n -t overlay -o "lowerdir=/$folder,upperdir=/mnt/layers/$folder/upper,workdir=/mnt/layers/$folder/work" none "/$folder"
done
node="$(dirname "$(realpath "$(command -v node)")")"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
home=/mnt/home
useradd --create-home --home-dir "$home" --shell /bin/sh ptykeep-user
cd "$home"
as_user() {
    timeout 300 setpriv --reuid ptykeep-user --regid ptykeep-user --clear-groups \
        env -i HOME="$home" PATH="$prefix/bin:/usr/bin:/bin" SHELL=/bin/sh LANG=C.UTF-8 "$@"
}
keep() { as_user "$prefix/bin/ptykeep" "$@"; }
pid_in() { grep -o '"pid":[0-9]*' | head -n 1 | cut -d: -f2; }

# The shell still has its variable, and its first answer is still on the screen. Takes the CLI to use.
round=0
check_shell() {
    round=$((round + 1))
    as_user "$1" send work "echo \"round $round: \$kept\"" --enter > /dev/null
    [ "$(as_user "$1" wait work --text "round $round: 42" --timeout 60s --json | pid_in)" = "$shell" ] || fail "the shell is another"
    as_user "$1" read work | grep 'round 1: 42' > /dev/null || fail "the screen is lost"
}

# Each command in a help, at any depth, has a man page.
check_pages() {
    local command
    as_user man "$(IFS=-; echo "$*")" | grep SYNOPSIS > /dev/null || fail "\`$*\` has no man page"
    for command in $(as_user "$@" --help | sed -n '/^\(Options\|Arguments\|Examples\?\):/q; s/^  \([a-z][a-z-]*\)  .*/\1/p' | grep -vx help); do
        check_pages "$@" "$command"
    done
}

# With no program on its PATH, and so no Node, it serves the page and all that this names.
check_dashboard() {
    local port file
    keep new dashboard -- env PATH=/nonexistent "$prefix/bin/ptykeep" dashboard --port 0 > /dev/null
    keep wait dashboard --text '#token=' --timeout 60s > /dev/null
    port="$(keep read dashboard | sed -n 's|^http://127.0.0.1:\([0-9]*\)/.*|\1|p')"
    fetch() { (exec 3<> "/dev/tcp/127.0.0.1/$port" && printf 'GET %s HTTP/1.0\r\nHost: 127.0.0.1:%s\r\n\r\n' "$1" "$port" >&3 && cat <&3); }
    [ "$(fetch / | grep -c '"/assets/')" -ge 2 ] || fail "the dashboard has no page"
    for file in $(fetch / | grep -o '/assets/[^"]*'); do
        fetch "$file" | grep -a '^HTTP/1.. 200' > /dev/null || fail "the dashboard lacks $file"
    done
    keep kill dashboard
}

case "$way" in
    archive)
        prefix="$home/.local"
        as_user mkdir -m 700 "$prefix" "$prefix/share" "$home/tools"
        as_user ln -s "$home/tools" "$prefix/bin"
        as_user tar -xzf "$work"/out/ptykeep-*.tar.gz -C "$prefix" --strip-components 1
        [[ -L "$prefix/bin" && "$(stat -c %a "$prefix/share")" = 700 ]] || fail "the archive changes the user's folders"
        notices=THIRD-PARTY-NOTICES
        ;;
    deb)
        prefix=/usr notices=copyright
        # Images for containers tell dpkg to leave out documentation.
        dpkg --path-include '/usr/share/*' --no-triggers --install "$work"/out/*.deb > /dev/null
        [ -z "$(dpkg --verify ptykeep)" ] || fail "the package does not match its checksums"
        ;;
    npm)
        # Node may be in root's own home.
        mkdir /mnt/node && mount -n --bind "$node/.." /mnt/node
        with_node() { as_user env PATH=/mnt/node/bin:/usr/bin:/bin "$@"; }
        prefix="$home/node_modules/ptykeep-linux-$(/mnt/node/bin/node --print process.arch)"
        with_node npm install --silent --offline --no-audit --no-fund "$work"/out/ptykeep-*.tgz
        with_node cp node_modules/ptykeep/examples/counter.mjs .
        with_node node counter.mjs > /dev/null
        with_node node counter.mjs | grep 'run 2' > /dev/null || fail "the example does not find its shell again"
        ;;
    wheel)
        prefix="$home/venv"
        as_user python3 -m venv "$prefix"
        as_user pip install --quiet --no-index "$work"/out/*.whl
        counted() { as_user env PATH=/usr/bin:/bin "$prefix/bin/python" -c 'import ptykeep; print(ptykeep.Client().run("py", "echo $((n += 1))")["output"])'; }
        [ "$(counted) $(counted)" = '1 2' ] || fail "the Python client does not find its shell again"
        ;;
    git) prefix="$work/cargo" ;;
esac

shell="$(keep new work --json | pid_in)"
[ "$(stat -c %U "/proc/$shell")" = ptykeep-user ] || fail "the shell is not the user's"
keep send work 'kept=$((6 * 7))' --enter > /dev/null
check_shell ptykeep
as_user sh -c 'kill -KILL "$0"' "$(keep status --json | pid_in)"
check_shell ptykeep
[ "$(keep upgrade --host --json | grep -o '"replaced":true' | wc -l)" -eq 2 ] || fail "not both daemons were replaced"
check_shell ptykeep

if [[ "$way" = archive || "$way" = deb ]]; then
    as_user ptykeep-drill run --seed 1 --faults 5 --floods 1 --rate 2000 --quiet > /mnt/drill || fail "the drill: $(cat /mnt/drill)"
    check_pages ptykeep
    check_pages ptykeep-drill
    as_user man ptykeep-host | grep SYNOPSIS > /dev/null
    as_user man ptykeep-send | grep -E "^ +ptykeep send api 'make test' --enter$" > /dev/null || fail "the examples are garbled"
    doc="$prefix/share/doc/ptykeep"
    ls "$doc"/{LICENSE-MIT,LICENSE-APACHE,README.md,docs/installing.md} "$prefix"/share/zsh/*/_ptykeep > /dev/null
    grep -q '^alacritty_terminal ' "$doc/$notices" || fail "the notices are missing"
    grep -q '@xterm/xterm' "$doc/$notices" || fail "the notices of the dashboard's page are missing"
    check_dashboard
    # These two find their completions by themselves.
    as_user fish -c 'complete --do-complete "ptykeep attach w"' | grep '^work' > /dev/null || fail "fish does not complete"
    as_user bash -c '. /usr/share/bash-completion/bash_completion; _completion_loader ptykeep; complete -p ptykeep' |
        grep -e '-F _ptykeep' > /dev/null || fail "bash does not complete"
fi

cli=ptykeep
if [ "$way" = deb ]; then
    dpkg-deb --raw-extract "$work"/out/*.deb /mnt/next
    sed -i 's/^Version: .*/&+next/' /mnt/next/DEBIAN/control
    dpkg-deb -Znone --build /mnt/next /mnt/next.deb > /dev/null
    dpkg --no-triggers --install /mnt/next.deb > /dev/null
    check_shell ptykeep
    control="$(keep status --json | pid_in)"
    dpkg --no-triggers --purge ptykeep > /dev/null
    [ ! -e /usr/bin/ptykeep ] || fail "the package is still there"
    cli="$(echo "$home"/.local/state/ptykeep/*/bin/current/ptykeep)"
    as_user sh -c 'kill -KILL "$0"' "$control"
    check_shell "$cli"
fi
as_user "$cli" shutdown --kill
echo "Installed by way of $way, ptykeep does its job."
