# shellcheck shell=bash
# shellcheck disable=SC2154
# Mounts $url with davfs2 at $mount, under the lines of $settings, and types $answers if asked.

# The daemon runs as the user davfs2, who cannot enter a private TMPDIR.
work=$(mktemp -d -p /tmp cassdav-davfs2.XXXXXX)
chmod 755 "$work"
mount=$work/mount
pid_file=/var/run/mount.davfs/$(tr / - <<<"${mount#/}").pid
mkdir "$mount"

# Each mount starts with an empty cache, so that what it shows comes from the server.
attach() {
    install -d -m 775 -g davfs2 "$work/$1"
    printf '%s\n' "cache_dir $work/$1" 'delay_upload 0' 'buf_size 64' "${settings[@]}" \
        >"$work/conf"
    mount -t davfs -o "conf=$work/conf" "$url" "$mount" <<<"$answers"
    mountpoint "$mount"
}

# The daemon removes its file once it has uploaded everything.
detach() {
    umount --internal-only "$mount"
    for _ in {1..600}; do
        [[ -e $pid_file ]] || return 0
        sleep 0.1
    done
    return 1
}

clean_up() {
    if mountpoint -q "$mount"; then detach; fi
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT
