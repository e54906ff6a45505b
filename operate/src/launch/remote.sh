#!/bin/sh
# The remote half of `convoy cluster`. It runs in one server's folder, with what was sent in incoming/.
set -eu
# What is left behind is no reason to fail, and the next session removes it.
trap 'rm -rf incoming || true' EXIT
unset CONVOY_COORDINATOR CONVOY_NAME CONVOY_TLS

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# A process's number may be used again, so it is this server's only if it is a convoy working in this folder.
running() {
    pid=$(cat pid 2>/dev/null) &&
        [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = convoy ] &&
        [ "$(readlink "/proc/$pid/cwd")" = "$(pwd -P)" ]
}

# A daemon has 10 seconds to finish its flows, and is killed after 15.
stop() {
    running || return 1
    kill "$pid"
    tenths=0
    while running; do
        tenths=$((tenths + 1))
        [ "$tenths" -lt 150 ] || kill -KILL "$pid"
        sleep 0.1
    done
    rm -f pid
}

up() {
    chmod 700 incoming/convoy incoming/tls
    incoming/convoy --version >/dev/null ||
        fail "the binary does not run on this $(uname -m) host; pass --binary with a static build for it"
    stop || true
    rm -rf tls
    mv incoming/convoy incoming/config.toml incoming/tls .
    name=$(cat incoming/name)
    if [ -n "$name" ]; then
        mkdir -p data
        role=daemon
        set -- --name "$name"
    else
        role=coordinator
    fi
    [ ! -f log ] || mv log log.old
    setsid ./convoy "$role" --config config.toml </dev/null >log 2>&1 &
    server=$!
    echo "$server" >pid

    deadline=$(($(date +%s) + 20))
    until cause=$(./convoy health --tls tls "$@" "$(cat incoming/health)" 2>&1) && running; do
        sleep 0.2
        kill -0 "$server" 2>/dev/null || fail "the $role stopped:" "$(tail -n 5 log)"
        [ "$(date +%s)" -lt "$deadline" ] || fail "the $role runs, but is not ready: ${cause#error: }" "$(tail -n 3 log)"
    done
}

case $(cat incoming/action) in
address) echo "$SSH_CONNECTION" | cut -d ' ' -f 3 ;;
up) up ;;
down) if stop; then echo "has stopped"; else echo "was not running"; fi ;;
esac
