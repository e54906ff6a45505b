# shellcheck shell=bash disable=SC2154 # machines/lib.sh is sourced first.
# A Kubernetes cluster for `check`: a control plane, and three machines that each run a kubelet.
# dnsmasq stands in for the cluster's DNS.

nodes=(n1 n2 n3)

start_control_plane() {
    local token alone=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048 2>/dev/null
    etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
    kube-apiserver --allow-privileged --etcd-servers http://127.0.0.1:2379 --cert-dir api \
        --bind-address "$gateway" --advertise-address "$gateway" --service-cluster-ip-range 10.96.0.0/24 \
        --kubelet-preferred-address-types InternalIP --token-auth-file tokens.csv \
        --service-account-issuer https://localhost --service-account-key-file accounts.key \
        --service-account-signing-key-file accounts.key >api.log 2>&1 &
    export KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/cache
    cat >kubeconfig <<CONFIG
apiVersion: v1
kind: Config
clusters: [{ name: test, cluster: { server: "https://$gateway:6443", certificate-authority: api/apiserver.crt } }]
users: [{ name: admin, user: { token: "$token" } }]
contexts: [{ name: test, context: { cluster: test, user: admin, namespace: convoy } }]
current-context: test
CONFIG
    expect ok kubectl get --raw /readyz
    kube-controller-manager "${alone[@]}" >controllers.log 2>&1 &
    kube-scheduler "${alone[@]}" >scheduler.log 2>&1 &
}

# Writes images.tar, with convoy:local and a pause:local that does nothing.
save_images() {
    local convoy=convoy-check-$$ pause=convoy-check-$$-pause
    "$here/../image" "$convoy" >/dev/null
    tar -c -C "$CONVOY_MACHINE_ROOT/usr/bin" busybox |
        docker import --change 'ENTRYPOINT ["/busybox", "sleep", "inf"]' - "$pause" >/dev/null
    docker save --output images.tar "$convoy" "$pause"
    docker image rm "$convoy" "$pause" >/dev/null
}

# Usage: configure_node NAME SUBNET
configure_node() {
    install -t "$1/usr/bin" "$(command -v kubelet)" "$(command -v kube-proxy)"
    install -D -t "$1/etc/kubernetes" kubeconfig images.tar
    install -D -t "$1/etc/kubernetes/api" api/apiserver.crt
    install -d "$1/srv/volume"
    openssl rand -hex 16 >"$1/etc/machine-id"
    cat >"$1/etc/containerd/config.toml" <<'CONFIG'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:local"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
CONFIG
    install -D /dev/stdin "$1/etc/cni/net.d/pods.conf" <<CONFIG
{ "cniVersion": "0.4.0", "name": "pods", "type": "ptp",
  "ipam": { "type": "host-local", "subnet": "$2", "routes": [{ "dst": "0.0.0.0/0" }] } }
CONFIG
    cat >"$1/etc/kubernetes/kubelet.yaml" <<CONFIG
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
clusterDNS: [$gateway]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
imageGCHighThresholdPercent: 100
evictionHard: { nodefs.available: 0% }
CONFIG
}

start_nodes() {
    local node subnet
    save_images
    echo 1 >/proc/sys/net/ipv4/ip_forward
    for node in "${nodes[@]}"; do
        subnet=10.78.${node#n}.0/24
        create "$node"
        configure_node "$node" "$subnet"
        # shellcheck disable=SC2016 # The machine's shell expands these.
        boot "$node" all sh -ec '
            until ip route | grep -q default; do sleep 0.1; done
            cd /etc/kubernetes
            containerd &
            until ctr --namespace k8s.io images import images.tar; do sleep 0.5; done
            ctr --namespace k8s.io images tag "docker.io/library/$0:latest" docker.io/library/convoy:local
            ctr --namespace k8s.io images tag "docker.io/library/$0-pause:latest" docker.io/library/pause:local
            kubelet --kubeconfig kubeconfig --config kubelet.yaml &
            kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --conntrack-max-per-core 0 --oom-score-adj 0 &
            wait' "convoy-check-$$"
        ip route add "$subnet" via "${address[$node]}"
    done
    # Pods' ways to each other are through this namespace, which must not tell the nodes of a shorter one.
    echo 0 | tee /proc/sys/net/ipv4/conf/{all,switch}/send_redirects >/dev/null
    expect 'True True True' kubectl get nodes --output 'jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}'
}

# The names of services, of a headless service's pods, and of the etcd that runs beside this script.
dns_records() {
    kubectl get services,pods --all-namespaces --output json | jq -r '.items[] | .metadata.namespace as $space |
        if .kind == "Service" then select(.spec.clusterIP != "None") | [.spec.clusterIP, .metadata.name]
        else select(.spec.subdomain and .status.podIP) | [.status.podIP, "\(.spec.hostname).\(.spec.subdomain)"] end |
        "\(.[0]) \(.[1]).\($space).svc.cluster.local"'
    printf "$gateway etcd-%s.etcd.convoy.svc.cluster.local\n" 0 1 2
}

start_dns() {
    mkdir dns
    dnsmasq --keep-in-foreground --conf-file= --pid-file= --log-facility=- --user=root --no-resolv --no-hosts \
        --local=/#/ --bind-interfaces --listen-address="$gateway" --hostsdir="$work/dns" >dns.log 2>&1 &
    local server=$!
    while sleep 1; do
        dns_records >records 2>>dns.log || continue
        cmp --silent records dns/hosts && continue
        cp records dns/hosts
        kill -HUP "$server"
    done &
}
