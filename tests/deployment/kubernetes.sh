# shellcheck shell=bash
# A real API server, which admits pods but runs none, and a stand-in for the node that would.
: "${scratch:?}" "${ip:?}" "${binary:?}"

start_api_server() {
    local token
    token=$(openssl rand -hex 16)
    echo "$token,admin,1,system:masters" >"$scratch/tokens.csv"
    openssl ecparam -name prime256v1 -genkey -noout -out "$scratch/accounts.key"
    background etcd etcd --data-dir "$scratch/etcd" --listen-peer-urls "http://$ip:2380" \
        --listen-client-urls "http://$ip:2379" --advertise-client-urls "http://$ip:2379"
    background apiserver kube-apiserver --etcd-servers "http://$ip:2379" --cert-dir "$scratch/certificates" \
        --bind-address "$ip" --advertise-address "$ip" --endpoint-reconciler-type none \
        --service-cluster-ip-range 10.0.0.0/24 --token-auth-file "$scratch/tokens.csv" \
        --authorization-mode RBAC --service-account-issuer https://issuer.test \
        --service-account-{,signing-}key-file="$scratch/accounts.key"

    export KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch/cache
    export HELM_CACHE_HOME=$scratch/helm HELM_CONFIG_HOME=$scratch/helm HELM_DATA_HOME=$scratch/helm
    install -m 600 /dev/stdin "$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: files}}]
users: [{name: test, user: {token: "$token"}}]
clusters:
  - name: test
    cluster: {server: "https://$ip:6443", certificate-authority: "$scratch/certificates/apiserver.crt"}
END
    eventually kubectl get --raw /readyz
    kubectl create --filename tests/deployment/cluster.yaml
    kubectl wait --for condition=Established customresourcedefinitions --all
}

secret_value() { kubectl get secret "$1" --output json | jq -er --arg key "$2" '.data[$key] | @base64d'; }

# Takes a pod's spec, and sets `pod` to a command that runs the binary with that pod's arguments,
# variables and volumes. Only the mount points and the address to listen on are replaced.
prepare_pod() {
    local arguments name variable value secret key path claim folder
    mapfile -t arguments < <(jq -r '.containers[0].args[]' <<<"$1")
    arguments=("${arguments[@]/=0.0.0.0:/=$ip:}")
    pod=(env --ignore-environment --chdir /)

    while IFS='|' read -r name secret key resource value; do
        [[ -z $secret ]] || value=$(secret_value "$secret" "$key")
        [[ -z $resource ]] || value=$(jq -r ".containers[0].resources.$resource" <<<"$1" | numfmt --from=auto)
        for variable in "${pod[@]:4}"; do value=${value//"\$(${variable%%=*})"/"${variable#*=}"}; done
        pod+=("$name=$value")
    done < <(jq -r '.containers[0].env[]? | [.name, (.valueFrom.secretKeyRef | .name, .key),
        .valueFrom.resourceFieldRef.resource, .value] | join("|")' <<<"$1")

    while IFS='|' read -r path secret claim; do
        folder=$scratch/volumes/$secret$claim
        mkdir -p "$folder"
        if [[ -n $claim ]]; then
            kubectl get persistentvolumeclaim "$claim" >/dev/null
            mkdir -p "$folder/lost+found"
        else
            for key in $(kubectl get secret "$secret" --output json | jq -r '.data | keys[]'); do
                secret_value "$secret" "$key" >"$folder/$key"
            done
        fi
        arguments=("${arguments[@]/=$path\//=$folder/}")
        arguments=("${arguments[@]/#$path\//$folder/}")
    done < <(jq -r '.volumes[]? as $volume | .containers[0].volumeMounts[]? | select(.name == $volume.name)
        | [.mountPath, $volume.secret.secretName, $volume.persistentVolumeClaim.claimName] | join("|")' <<<"$1")

    for value in "${arguments[@]}"; do
        [[ $value != ?(*=)/@(data|etc|backups)/* ]] || die "no volume is mounted for $value"
    done
    pod+=("$binary" "${arguments[@]}")
}

# Takes the spec of a pod that calls the API server, and runs it with its service account's rights.
run_with_account() {
    local command url account
    read -r command url account < <(jq -r '.containers[0].args | join(" ")' <<<"$1")
    same /var/run/secrets/kubernetes.io/serviceaccount "$account"
    same null "$(jq .automountServiceAccountToken <<<"$1")"
    mkdir -p "$scratch/account"
    kubectl create token "$(jq -r .serviceAccountName <<<"$1")" >"$scratch/account/token"
    cp "$scratch/certificates/apiserver.crt" "$scratch/account/ca.crt"
    "$binary" "$command" "https://$ip:6443/${url#https://kubernetes.default.svc/}" "$scratch/account"
}

# probe_url SPEC PROBE: where the node would send that probe.
probe_url() {
    jq -er --arg ip "$ip" --arg probe "$2" '.containers[0] | .[$probe].httpGet as $get
        | (.ports[] | select(.name == $get.port).containerPort) as $port
        | "\($get.scheme | ascii_downcase)://\($ip):\($port)\($get.path)"' <<<"$1"
}
