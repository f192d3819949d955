# shellcheck shell=bash
# Usage: bash shell.sh BINARY REPOSITORY, in a scratch folder that holds a page's commands as `script`.
# Stands in for the reader's machine, runs the script, and leaves no process or mount behind.
set -euo pipefail
shopt -s inherit_errexit
state=$PWD repository=$2 page_line=0 mount_point='' log=''

mkdir bin home
ln -s "$1" bin/cassdav
export PATH=$state/bin:$PATH no_proxy='*' NO_PROXY='*' RCLONE_CONFIG=$state/rclone.conf
if grep -q mount_point script; then
    # davfs2's daemon runs as a user of its own, who cannot enter a private TMPDIR.
    davfs=$(mktemp -d -p /tmp cassdav-manual.XXXXXX)
    chmod 755 "$davfs"
    mount_point=$davfs/files
fi
cd home

finish() {
    local status=$?
    set +e
    if ((status)); then
        echo "the block at line $page_line failed" >&2
        tail -n 5 "$state"/log-* >&2
    fi
    if [[ -n $mount_point ]]; then
        if mountpoint -q "$mount_point"; then as_root umount --internal-only --lazy "$mount_point"; fi
        as_root rm -rf --one-file-system "$davfs"
    fi
    jobs -p | xargs -r kill -KILL
    wait
}
trap finish EXIT
trap 'exit 1' TERM

# For the pages' comments.

# eventually PROGRAM ARGUMENT...
eventually() {
    local deadline=$((SECONDS + 90))
    until command "$@" >/dev/null; do
        ((SECONDS < deadline))
        sleep 0.1
    done
}

serve() {
    new_log
    cassdav serve &>"$log" &
    await_ready
}

# keycloak URL: starts it, and makes the client that the reader would import in its console.
keycloak() {
    new_log
    "$repository/tests/keycloak" run "$state/keycloak" "${1#http://}" &>"$log" &
    until grep -q 'Listening on' "$log"; do
        kill -0 $!
        sleep 0.5
    done
    at_keycloak "$1" clients --data @client.json
    at_keycloak "$1" "clients?clientId=cassdav" | jq -r '.[0].secret' >client-secret
}

# at_keycloak URL PATH OPTION...: a call of its administrator's.
at_keycloak() {
    local token
    token=$(curl "$1/realms/master/protocol/openid-connect/token" \
        -d 'grant_type=password&client_id=admin-cli&username=admin&password=admin' | jq -r .access_token)
    curl -H "Authorization: Bearer $token" -H 'Content-Type: application/json' "$1/admin/realms/company/$2" "${@:3}"
}

# refused PROGRAM ARGUMENT...: waits until it fails.
refused() {
    local deadline=$((SECONDS + 90))
    while command "$@" &>/dev/null; do
        ((SECONDS < deadline))
        sleep 0.2
    done
}

in_browser() { node "$repository/tests/browser/$1" "${@:2}"; }

# Ctrl-C in every other terminal.
stop() {
    local job
    for job in $(jobs -p); do
        kill "$job"
        wait "$job"
    done
}

# For blocks that run in the background.

new_log() { log=$(mktemp "$state/log-XXXXXX"); }

await_ready() {
    until grep -q '"message":"ready"' "$log"; do
        kill -0 $!
        sleep 0.05
    done
}

# The reader's programs.

# Ends the script even where the shell would overlook a failure, as in `export A=$(curl ...)`.
curl() { command curl --disable --fail --silent --show-error "$@" || kill $$; }

as_root() { if ((EUID == 0)); then "$@"; else command sudo "$@"; fi; }

typed_login=$'ada\nsecret'

sudo() {
    if [[ $1 == mount ]]; then
        as_root install -d -m 775 -g davfs2 "$davfs/cache"
        echo "cache_dir $davfs/cache" >>davfs2.conf
    fi
    as_root "$@" <<<"$typed_login"
}

gio() {
    HOME=$PWD XDG_RUNTIME_DIR=$state GIO_USE_VOLUME_MONITOR=unix GVFS_DISABLE_FUSE=1 \
        dbus-run-session -- gio "$@" <<<"$typed_login"
}

hadoop() {
    [[ $1 == fs ]]
    echo '<configuration/>' >core-site.xml
    # The client looks addresses up, which must not reach a name server.
    java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djdk.net.hosts.file=/etc/hosts \
        -cp ".:$("$repository/tests/hadoop/install")/jars/*" org.apache.hadoop.fs.FsShell "${@:2}"
}

python3() { "$("$repository/tests/hadoop/install")/python/bin/python" "$@"; }

# shellcheck source=/dev/null
source "$state/script"
