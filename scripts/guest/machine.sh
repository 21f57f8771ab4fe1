# shellcheck shell=bash
# Makes and runs the virtual machine of scripts/test-guest. It is kept until this file changes.

CACHE=/var/cache/agentd-test-guest
# A root folder with QEMU in it, and the guest's kernel and disk under /guest. Debian's QEMU packages
# must all be of one version, so installing one on the machine could remove another.
MACHINE=$CACHE/$(sha256sum "${BASH_SOURCE[0]}" | cut -c1-12)

GUEST_PACKAGES=(
    linux-image-cloud-amd64 systemd-sysv udev dbus-user-session libpam-systemd login sudo
    selinux-basics selinux-policy-default
    podman crun uidmap passt catatonit git ca-certificates busybox-static
    curl jq procps
)

bootstrap() {
    # In namespaces of its own, so that a failure leaves no mount or process behind.
    unshare --mount --pid --fork --mount-proc mmdebstrap --quiet --mode=root \
        --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' "$@"
}

# The user `operator` is logged in on the console at boot, and runs `checks` from the second disk.
configure_guest() {
    local root=$1
    echo guest >"$root/etc/hostname"
    echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
    echo '/dev/vda / ext4 defaults 0 1' >"$root/etc/fstab"

    chroot "$root" useradd --create-home --shell /bin/bash --no-user-group operator
    echo 'operator ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/operator"
    cat >"$root/home/operator/.bash_profile" <<'END'
mkdir -p ~/payload && sudo cat /dev/vdb | tar -x -C ~/payload && ~/payload/checks
sudo systemctl poweroff
END

    mkdir -p "$root/etc/systemd/system/serial-getty@ttyS0.service.d"
    cat >"$root/etc/systemd/system/serial-getty@ttyS0.service.d/autologin.conf" <<'END'
[Service]
ExecStart=
ExecStart=-/sbin/agetty --autologin operator --noissue %I dumb
Restart=no
END

    sed -i 's/^SELINUX=.*/SELINUX=enforcing/' "$root/etc/selinux/config"
    rm -f "$root/.autorelabel"
    chroot "$root" setfiles -F /etc/selinux/default/contexts/files/file_contexts /
}

build_machine() {
    [ ! -d "$MACHINE" ] || return 0
    say "Building the virtual machine in $CACHE"
    local draft=$CACHE/draft root=$CACHE/root
    rm -rf "$CACHE"
    mkdir -p "$CACHE"

    bootstrap --variant=extract --include=qemu-system-x86 trixie "$draft"
    ln -s usr/lib usr/lib64 "$draft/"
    bootstrap --variant=apt --include="${GUEST_PACKAGES[*]}" trixie "$root"
    configure_guest "$root"

    mkdir -p "$draft/guest" "$draft/var/tmp"
    cp "$root"/boot/vmlinuz-* "$draft/guest/kernel"
    cp "$root"/boot/initrd.img-* "$draft/guest/initrd"
    mke2fs -q -t ext4 -d "$root" "$draft/guest/disk" 6G >/dev/null
    rm -rf "$root"
    mv "$draft" "$MACHINE"
}

# Boots the guest with the given files on its second disk, and prints its console until it is off.
# What it writes to its first disk outlasts a reboot, but not this call.
run_machine() (
    local file payload files=()
    for file; do
        files+=(-C "$(dirname "$(realpath "$file")")" "$(basename "$file")")
    done
    payload=$(mktemp "$MACHINE/guest/payload.XXXXXX")
    trap 'rm -f "$payload"' EXIT
    tar -cf "$payload" "${files[@]}"

    # Emulated, because CI machines are often virtual themselves and have no KVM that works.
    timeout --foreground 20m chroot "$MACHINE" qemu-system-x86_64 \
        -accel tcg -smp 2 -m 1024 -nodefaults -nic none -display none -serial stdio -snapshot \
        -kernel /guest/kernel -initrd /guest/initrd \
        -append 'root=/dev/vda rw console=ttyS0 security=selinux mitigations=off quiet' \
        -drive file=/guest/disk,format=raw,if=virtio \
        -drive "file=${payload#"$MACHINE"},format=raw,if=virtio" </dev/null
)
