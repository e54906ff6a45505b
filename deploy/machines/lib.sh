# shellcheck shell=bash
# Containers that stand for whole machines, each with its own files, processes, cgroups and network.
# The script that sources this is run again in namespaces of its own, where a bridge joins the machines.

machines=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
if [ -z "${CONVOY_MACHINE_ROOT:-}" ]; then
    CONVOY_BINARY=$("$machines/../binary")
    CONVOY_MACHINE_ROOT=$("$machines/root")
    export CONVOY_BINARY CONVOY_MACHINE_ROOT
    exec unshare --net --mount "$0"
fi

gateway=10.77.0.1
ip link set lo up
ip link add switch type bridge
ip address add "$gateway/24" dev switch
ip link set switch up

work=$(mktemp -d)
cd "$work" || exit
declare -A first_process=() address=()
own_cgroups=()

convoy() { "$CONVOY_BINARY" "$@"; }
step() { echo "== $* (at $SECONDS s)"; }
states() { convoy status --json | jq -r '[.hosts[].state] | join(" ")'; }
qdisc_of() { on "$1" tc qdisc show dev eth0 root | cut -d ' ' -f 2; }

# Usage: scheduled NAME BYTES  Prints "true" if the program's bursts that have ended had about that many.
scheduled() {
    convoy status --json | jq --arg name "$1" --argjson bytes "$2" '
        [.coflows[] | select(.direct and .name == $name and .cct_ms).sent_bytes] | add / $bytes |
        (. > 0.95 and . < 1.1) // .'
}

# Waits until a command prints the expected text.
expect() {
    local expected=$1 deadline=$((SECONDS + 120)) found
    shift
    until found=$("$@" 2>&1) && [ "$found" = "$expected" ]; do
        if ((SECONDS > deadline)); then
            printf 'error: %s\nprinted: %s\nexpected: %s\n' "$*" "$found" "$expected" >&2
            exit 1
        fi
        sleep 0.5
    done
}

# Usage: create NAME  Gives a machine its files, under the folder of that name.
create() {
    cp -a "$CONVOY_MACHINE_ROOT" "$1"
    echo "$1" >"$1/etc/hostname"
    address[$1]=10.77.0.$((10 + ${#address[@]}))
}

# Usage: join_cgroups FOLDER...  Makes them, and moves the calling process there.
join_cgroups() {
    local folder
    for folder in "$@"; do
        mkdir -p "$folder"
        # A version 1 cpuset starts empty.
        if [ -e "$folder/cpuset.memory_pressure" ]; then
            cat "$folder/../cpuset.cpus" >"$folder/cpuset.cpus"
            cat "$folder/../cpuset.mems" >"$folder/cpuset.mems"
        fi
        echo "$BASHPID" >"$folder/cgroup.procs"
    done
}

# Prints the folder of this process's cgroup in each hierarchy.
current_cgroups() {
    local controllers path
    while IFS=: read -r _ controllers path; do
        if [ -z "$controllers" ]; then
            findmnt --noheadings --first-only --types cgroup2 --output TARGET
        else
            findmnt --noheadings --first-only --types cgroup --options "$controllers" --output TARGET
        fi | sed "s|\$|$path|"
    done </proc/self/cgroup
}

# Usage: boot NAME CGROUPS COMMAND...  See the script `boot`.
boot() {
    local name=$1 folders
    shift
    mapfile -t folders < <(current_cgroups | sed "s|\$|/convoy-check-$$-$name|")
    own_cgroups+=("${folders[@]}")
    (
        join_cgroups "${folders[@]}"
        exec unshare --mount --net --uts --ipc --cgroup --pid --kill-child "$machines/boot" "$work/$name" "$@"
    ) >>"$name.log" 2>&1 &
    expect booted has_booted $!
    first_process[$name]=$(pgrep --parent $!)
    ip link add "$name" master switch up type veth peer name eth0 netns "${first_process[$name]}"
    on "$name" ip address add "${address[$name]}/24" dev eth0
    on "$name" ip link set eth0 up
    on "$name" ip route add default via "$gateway"
}

has_booted() { [ -e "/proc/$(pgrep --parent "$1")/root/run/booted" ] && echo booted; }

# Usage: on NAME COMMAND...  The command stays in this script's cgroups.
on() {
    local name=$1
    shift
    nsenter --target "${first_process[$name]}" --all env -i PATH=/usr/sbin:/usr/bin "$@"
}

finish() {
    local status=$? folder
    set +e
    ((status == 0)) || { show_logs && tail -n 5 ./*.log; } >&2
    { jobs -pr | xargs -r kill -KILL && wait; } 2>/dev/null
    for folder in "${own_cgroups[@]}"; do
        # The kernel takes a moment to end a machine's processes.
        for _ in {1..100}; do
            find "$folder" -depth -type d -delete 2>/dev/null && break
            sleep 0.1
        done
    done
    rm -rf --one-file-system "$work"
    ((status != 0)) || echo "passed in $SECONDS s"
}
trap finish EXIT
