# shellcheck shell=bash disable=SC2154  # package.sh sets the variables.

# Moves a file among the image's blobs, and prints the members of its descriptor.
add_blob() {
  local digest
  digest=$(sha256sum <"$1" | cut -d ' ' -f 1)
  printf '"mediaType":"application/vnd.oci.image.%s","digest":"sha256:%s","size":%s' "$2" "$digest" \
    "$(stat -c %s "$1")"
  mv "$1" "blobs/sha256/$digest"
}

digest_in() { grep -o '[0-9a-f]\{64\}' <<<"$1"; }

# An OCI layout. Docker before version 25 reads manifest.json in its place.
make_image() {
  local root=$work/image_root layer config manifest
  mkdir -p "$root"/{etc,run/mlbpf,usr/share/doc/mlbpf,var/{cache,lib/mlbpf}} "$work/image/blobs/sha256"
  mkdir -m 1777 "$root/tmp"
  cp -a "$work/files/usr/bin" "$root/usr"
  cp -a "$work"/files/usr/share/doc/mlbpf/{copyright,licenses} "$root/usr/share/doc/mlbpf"
  echo 'root:x:0:0::/:/usr/bin/mlbpf' >"$root/etc/passwd"
  echo 'root:x:0:' >"$root/etc/group"
  cd "$work/image" || exit
  pack -C "$root" etc run tmp usr var >layer
  layer=$(add_blob layer layer.v1.tar)
  cat >config <<END
{"architecture":"$architecture","os":"linux",
 "config":{"Entrypoint":["/usr/bin/mlbpf"],"Env":["PATH=/usr/bin"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(digest_in "$layer")"]}}
END
  config=$(add_blob config config.v1+json)
  cat >manifest <<END
{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
 "config":{$config},"layers":[{$layer}]}
END
  manifest=$(add_blob manifest manifest.v1+json)
  cat >index.json <<END
{"schemaVersion":2,"manifests":[{$manifest,"annotations":{
 "io.containerd.image.name":"localhost/mlbpf:$version",
 "org.opencontainers.image.ref.name":"localhost/mlbpf:$version"}}]}
END
  cat >manifest.json <<END
[{"Config":"blobs/sha256/$(digest_in "$config")","RepoTags":["localhost/mlbpf:$version"],
  "Layers":["blobs/sha256/$(digest_in "$layer")"]}]
END
  echo '{"imageLayoutVersion":"1.0.0"}' >oci-layout
  pack blobs index.json manifest.json oci-layout >"$1"
}
