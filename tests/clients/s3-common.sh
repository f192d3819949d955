# shellcheck shell=bash
# shellcheck disable=SC2034
# Each S3 client's script takes URL BUCKET ACCESS_KEY SECRET_KEY [CERTIFICATE], from a scratch folder,
# and makes the bucket itself.

url=$1 bucket=$2 certificate=${5:-}
tests=$(dirname "${BASH_SOURCE[0]}")/..
PATH=$("$tests/tools"):$PATH

# The clients see no settings but these. The tools' cache stays where it is.
unset "${!AWS_@}" XDG_CONFIG_HOME
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}
export HOME=$PWD LC_ALL=C.UTF-8 AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=$3 AWS_SECRET_ACCESS_KEY=$4
[[ -z $certificate ]] || export SSL_CERT_FILE=$certificate

# Makes `tree`, whose file `large` has a little over $1 MiB.
make_tree() {
    mkdir -p 'tree/a & b' tree/doomed/inner
    for name in 'a & b/'{'a+b c','100%25','a#b?c=d','<é>🚀'} 'a & b.txt' doomed/inner/file changing; do
        echo "$name" >"tree/$name"
    done
    : >tree/empty
    head -c $(($1 * 1024 * 1024 + 1000)) /dev/urandom >tree/large
    # Long ago, since S3 tells times in whole seconds.
    find tree -exec touch -d 2020-09-13T12:26:40Z {} +
}

change_tree() {
    echo changed >>tree/changing
    rm -r tree/doomed
}

# Compares the lines of its input with the files in `tree`, in the order of their bytes.
lists_tree() {
    diff - <(find tree -type f -printf '%P\n' | LC_ALL=C sort)
}

bucket_is_gone() {
    [[ $(s5cmd --endpoint-url "$url" ls "s3://$bucket" 2>&1) == *'status code: 404'* ]]
}
