#!/usr/bin/env bash
# Runs inside a guest, and makes it a cluster of one node called guest. It returns when the API server
# answers. The guest has no network, so its parts trust each other.
set -euo pipefail
[[ -f /etc/mlbpf-guest ]] || { echo "Run this through guest.sh." >&2 && exit 2; }
address=10.9.9.1
cd /etc/kubernetes
echo guest >/proc/sys/kernel/hostname
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
ip address add "$address/32" dev lo
for module in /modules/*; do insmod "$module"; done

start() { systemd-run --quiet "--unit=$1" --same-dir "$@"; }

echo 'guest-token,admin,1,system:masters' >tokens.csv
cat >kubeconfig <<'END'
apiVersion: v1
kind: Config
clusters: [{name: guest, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}]
users: [{name: admin, user: {token: guest-token}}]
contexts: [{name: guest, context: {cluster: guest, user: admin}}]
current-context: guest
END
cat >kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
makeIPTablesUtilChains: false
tlsCertFile: /etc/kubernetes/certificate.pem
tlsPrivateKeyFile: /etc/kubernetes/key.pem
END
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conf <<'END'
{"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}
END
cat >/etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
cni.bin_dir = "/usr/lib/cni"
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
END
systemctl start containerd
for images in pods mlbpf.oci; do ctr --namespace=k8s.io images import "/images/$images.tar"; done

start etcd --data-dir=/var/lib/etcd --heartbeat-interval=1000 --election-timeout=5000
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \
  "--advertise-address=$address" --service-cluster-ip-range=10.96.0.0/24 \
  --tls-cert-file=certificate.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv \
  --service-account-issuer=guest --service-account-key-file=certificate.pem \
  --service-account-signing-key-file=key.pem \
  --allow-privileged --kubelet-preferred-address-types=InternalIP --enable-priority-and-fairness=false \
  --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
until curl --silent --fail --insecure --oauth2-bearer guest-token https://127.0.0.1:6443/readyz; do
  systemctl --quiet is-active kube-apiserver
  sleep 5
done
start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --controllers=daemonset
start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
start kubelet --kubeconfig=kubeconfig --config=kubelet.yaml "--node-ip=$address"
