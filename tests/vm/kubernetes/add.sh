#!/usr/bin/env bash
# add.sh ROOT BUILD_DIR
# Puts Kubernetes, from conda-forge, into a guest's root, which already has /images/leaker.tar.
set -euo pipefail
root=$1 programs=$2/guest/kubernetes
[[ -x $programs/bin/kubelet ]] ||
  micromamba create --yes --quiet --prefix "$programs" --channel conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34 etcd
cp "$programs"/bin/{etcd,kubectl,kubelet,kube-{apiserver,controller-manager,scheduler}} "$root/usr/bin"
cp "$(dirname "$0")/start.sh" "$root/usr/bin/start_kubernetes"

# Under emulation, making a key takes long.
mkdir -p "$root/etc/kubernetes"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=guest \
  -keyout "$root/etc/kubernetes/key.pem" -out "$root/etc/kubernetes/certificate.pem" 2>/dev/null

# Two images in Docker's format share the leaking program's files.
cd "$root/images"
layer=$(sha256sum <leaker.tar | cut -d ' ' -f 1)
for name in forgetful pause; do
  cat >"$name.json" <<END
{"architecture":"amd64","os":"linux","config":{"Entrypoint":["/$name"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$layer"]}}
END
done
cat >manifest.json <<'END'
[{"Config":"forgetful.json","RepoTags":["localhost/forgetful:1"],"Layers":["leaker.tar"]},
 {"Config":"pause.json","RepoTags":["localhost/pause:1"],"Layers":["leaker.tar"]}]
END
tar -cf pods.tar manifest.json forgetful.json pause.json leaker.tar
