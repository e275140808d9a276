# enter.sh BUILT PACKAGES NODE WEB COMMAND...: the first process of a test's namespaces. It runs COMMAND and reaps orphans.
set -eu
ip link set lo up

# The machine's own homes, sockets and agent settings are hidden. What the test needs may lie below them.
kept=("$1" "$2" "$3" "$4")
shift 4
mount -t tmpfs none /dev/shm
for index in "${!kept[@]}"; do
    mkdir "/dev/shm/$index"
    mount --bind "${kept[index]}" "/dev/shm/$index"
done
for folder in /run /home /root /tmp /var/tmp /etc/{claude-code,codex,gemini-cli,opencode}; do
    [ ! -d "$folder" ] || mount -t tmpfs none "$folder"
done
for index in "${!kept[@]}"; do
    mkdir -p "${kept[index]}"
    mount --bind "/dev/shm/$index" "${kept[index]}"
done

cd /
"$@" &
wait $!
