# shellcheck shell=bash
# What the other scripts share: installing what is missing, and making rootless Podman usable.

OLDEST_RUST=100
OLDEST_NODE=26
AGENTS=/var/tmp/agentd-test-agents-$(id -u)
CONDA_PROGRAMS=/var/tmp/agentd-test-services-$(id -u)

say() { echo "==> $*" >&2; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Each argument is COMMAND:DEBIAN_PACKAGE[:FEDORA_PACKAGE].
install_missing() {
    local entry command debian fedora for_apt=() for_dnf=()
    for entry; do
        IFS=: read -r command debian fedora <<<"$entry"
        if ! PATH=$PATH:/usr/sbin:/sbin command -v "$command" >/dev/null; then
            for_apt+=("$debian")
            for_dnf+=("${fedora:-$debian}")
        fi
    done
    [ ${#for_apt[@]} -gt 0 ] || return 0
    if command -v apt-get >/dev/null; then
        say "Installing ${for_apt[*]}"
        as_root apt-get update -qq || say "Some package lists could not be updated; trying anyway"
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${for_apt[@]}" >/dev/null
    elif command -v dnf >/dev/null; then
        say "Installing ${for_dnf[*]}"
        as_root dnf install -y -q "${for_dnf[@]}"
    else
        say "Install these with your package manager, then run this again: ${for_apt[*]}"
        return 1
    fi
}

install_rust() {
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    local minor
    minor=$(rustc --version 2>/dev/null | cut -d. -f2) || true
    [ "${minor:-0}" -lt $OLDEST_RUST ] || return 0
    say "Installing a current Rust toolchain with rustup"
    if command -v rustup >/dev/null; then
        rustup toolchain install stable
        export RUSTUP_TOOLCHAIN=stable
    else
        install_missing curl:curl update-ca-certificates:ca-certificates
        curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path
        PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    fi
}

install_basics() {
    local busybox=busybox
    # A busybox that needs the machine's libraries is of no use in an image.
    if ldd "$(command -v busybox)" >/dev/null 2>&1; then busybox=a-static-busybox; fi
    install_missing cc:gcc git:git podman:podman runc:runc newuidmap:uidmap:shadow-utils \
        "$busybox:busybox-static:busybox"
    [ -e /usr/include/stdio.h ] || install_missing libc-headers:libc6-dev:glibc-devel
    install_rust
}

# The distributions' own are older, so this installs none. The tests' containers see only the machine's
# /usr, which rules out one in a home.
require_node() {
    local version
    version=$(env PATH=/usr/local/bin:/usr/bin node --version 2>/dev/null) || version=none
    if ! [[ $version =~ ^v([0-9]+) ]] || [ "${BASH_REMATCH[1]}" -lt $OLDEST_NODE ]; then
        say "Node.js $OLDEST_NODE or later is needed in /usr/local/bin or /usr/bin; found $version." \
            "Unpack a release from nodejs.org into /usr/local"
        return 1
    fi
}

# Installs a package where the test user can read it.
install_from_npm() {
    local name=$1 package=$2
    require_node
    if [ "$(cat "$AGENTS/$name/installed" 2>/dev/null)" != "$package" ]; then
        say "Installing $package into $AGENTS/$name"
        (umask 022 && npm install --silent --global --prefix "$AGENTS/$name" "$package")
        echo "$package" >"$AGENTS/$name/installed"
    fi
}

# Installs each agent at the version that its image pins.
install_agents() {
    local agent
    for agent; do
        install_from_npm "$agent" "$(sed -n 's/^ARG PACKAGE=//p' "images/$agent/Containerfile")"
    done
}

# The tests start a Dovecot of their own. Debian's package would also start one that listens on every
# address, now and at each boot. One that was here before is left as it is.
install_dovecot() {
    [ ! -x /usr/lib/dovecot/imap ] && [ ! -x /usr/libexec/dovecot/imap ] || return 0
    if [ -x /usr/sbin/dovecot ]; then
        say "Dovecot is set up here without IMAP. Install dovecot-imapd, and mind what it listens on"
        return 1
    fi
    say "Turning off the system's Dovecot, in /etc/dovecot/local.conf and by masking its units"
    as_root mkdir -p /etc/dovecot /etc/systemd/system
    echo "protocols = none" | as_root tee -a /etc/dovecot/local.conf >/dev/null
    as_root ln -sf /dev/null /etc/systemd/system/dovecot.service
    as_root ln -sf /dev/null /etc/systemd/system/dovecot.socket
    install_missing dovecot:dovecot-imapd:dovecot
}

# Debian has none of these programs.
install_from_conda_forge() {
    local program action
    for program; do
        [ ! -x "$CONDA_PROGRAMS/bin/$program" ] || continue
        command -v micromamba >/dev/null || { say "Install micromamba, which fetches $program"; return 1; }
        [ -d "$CONDA_PROGRAMS" ] && action=install || action=create
        say "Installing $program into $CONDA_PROGRAMS"
        (umask 022 && micromamba $action -y -q -p "$CONDA_PROGRAMS" -c conda-forge "$program" >/dev/null)
    done
}

# Gives a user what rootless Podman needs, where a login has not.
prepare_rootless() {
    local user=$1 uid home first
    IFS=: read -r _ _ uid _ _ home _ < <(getent passwd "$user")
    if ! grep -qs "^$user:" /etc/subuid; then
        first=$(cat /etc/subuid /etc/subgid 2>/dev/null |
            awk -F: '$2 + $3 > end { end = $2 + $3 } END { print (end > 100000 ? end : 100000) }')
        say "Giving $user subordinate ids"
        as_root touch /etc/subuid /etc/subgid
        as_root usermod --add-subuids "$first-$((first + 65535))" \
            --add-subgids "$first-$((first + 65535))" "$user"
    fi
    if [ ! -d "/run/user/$uid" ]; then
        say "Creating /run/user/$uid"
        as_root install -d -m 700 -o "$user" -g "$(id -g "$user")" "/run/user/$uid"
    fi
    # Only for a user who has never used Podman: the driver cannot be changed afterwards.
    if [ ! -e "$home/.local/share/containers" ] && [ ! -e "$home/.config/containers" ]; then
        say "Choosing the overlay storage driver and the runc runtime for $user"
        # shellcheck disable=SC2016
        as_user "$user" sh -ec 'mkdir -p ~/.config/containers; cd ~/.config/containers
            printf "[storage]\ndriver = \"overlay\"\n" > storage.conf
            printf "[engine]\nruntime = \"runc\"\n" > containers.conf'
    fi
}

as_user() {
    local user=$1
    shift
    if [ "$user" = "$(id -un)" ]; then
        "$@"
    else
        setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups env -i -C / \
            HOME="$(getent passwd "$user" | cut -d: -f6)" USER="$user" \
            XDG_RUNTIME_DIR="/run/user/$(id -u "$user")" \
            PATH="${AGENTD_TEST_PATH:-/usr/local/bin:/usr/bin:/bin}" "$@"
    fi
}

# Sets up the user that tests and benchmarks run as, and makes cargo run them through scripts/runner.
prepare_runner() {
    if [ "$(id -u)" = 0 ]; then
        export AGENTD_TEST_USER=${AGENTD_TEST_USER:-agentd-test}
        if ! id "$AGENTD_TEST_USER" >/dev/null 2>&1; then
            say "Creating the user $AGENTD_TEST_USER, so that the tests are rootless"
            useradd --create-home "$AGENTD_TEST_USER"
        fi
    else
        AGENTD_TEST_USER=$(id -un)
        export AGENTD_TEST_USER XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/run/user/$(id -u)}
    fi
    prepare_rootless "$AGENTD_TEST_USER"
    local target
    target=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
    export "CARGO_TARGET_${target}_RUNNER=$PWD/scripts/runner"
}
