# enter.sh BUILT PACKAGES NODE COMMAND...: the first process of a test's namespaces. It runs COMMAND and reaps orphans.
set -eu
ip link set lo up

# The machine's own homes, sockets and agent settings are hidden. What the test needs may lie below them.
kept=("$1" "$2" "$3")
shift 3
mount -t tmpfs none /dev/shm
for index in 0 1 2; do
    mkdir "/dev/shm/$index"
    mount --bind "${kept[index]}" "/dev/shm/$index"
done
for folder in /run /home /root /tmp /var/tmp /etc/{claude-code,codex,gemini-cli,opencode}; do
    [ ! -d "$folder" ] || mount -t tmpfs none "$folder"
done
for index in 0 1 2; do
    mkdir -p "${kept[index]}"
    mount --bind "/dev/shm/$index" "${kept[index]}"
done

cd /
"$@" &
wait $!
