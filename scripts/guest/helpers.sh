# shellcheck shell=bash
# What the checks in the guest are written with.

# scripts/test-guest shows and counts the lines that start with a bar.
report() { echo "| $*"; }

# Runs a function, which fails at its first command that does. Only then is its output shown.
check() {
    local started=$SECONDS
    (set -e && "$1") >~/check.log 2>&1 </dev/null
    # shellcheck disable=SC2181 # As a condition, the function would run without `set -e`.
    if [ $? = 0 ]; then
        report "ok      ${1//_/ } ($((SECONDS - started)) s)"
    else
        report "FAILED  ${1//_/ }"
        { tail -40 ~/check.log && denials | tail -5; } | sed 's/^/|     /'
    fi
}

# Every session meets these two, and needs neither: init's own output, and its bounding set.
denials() { sudo dmesg | grep 'avc:.*container_t' | grep -vE 'path="pipe:|setpcap'; }

fail() {
    echo "$*" >&2
    return 1
}

equals() { [ "$1" = "$2" ] || fail "expected '$2', got '$1'"; }
contains() { [[ $1 == *"$2"* ]] || fail "expected '$2' in '$1'"; }
matches() { [[ $1 =~ $2 ]] || fail "expected '$1' to match $2"; }

eventually() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        ((SECONDS < deadline)) || fail "gave up waiting for: $*"
        sleep 1
    done
}

# Runs a script in a profile, and leaves the sealed session's JSON in $session.
run() { session=$(agentd run "$1" --json --request "$2") || true; }

# Starts a script that calls `pause`, and returns once it has, with $session set.
run_until_pause() {
    local pause='pause() { touch ~/repo/.runa/paused; until [ -e ~/repo/.runa/go ]; do sleep 1; done; }'
    session=$(agentd run "$1" --detach --json --request "$pause; $2")
    eventually test -e "$(field .record)/runa/paused"
}

release() {
    touch "$(field .record)/runa/go"
    await
}

await() { session=$(agentd wait "$(field .session_id)" --json) || true; }

field() { jq -r "$1" <<<"$session"; }
output() { cat "$(field .record)/agentd/output.log"; }
ended() { equals "$(field .outcome)" "$1" || fail "$(field .reason): $(output)"; }
type_and_level() { stat -c %C "$1" | cut -d: -f3-; }
daemon_pid() { systemctl --user show --value -p MainPID agentd; }
