# shellcheck shell=bash disable=SC2154  # package.sh sets the variables.
make_deb() {
  copy_for_system "$work/deb"
  cd "$work/deb" || exit
  install -D usr/share/mlbpf/mlbpf.init etc/init.d/mlbpf
  rm usr/share/mlbpf/mlbpf.init
  local size script
  size=$(du -sk --apparent-size usr | cut -f 1)
  for script in postinst prerm postrm; do install -D "$here/deb/$script.sh" "DEBIAN/$script"; done
  find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
  find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
  sed -e "s/@version@/$version/; s/@architecture@/$architecture/; s/@size@/$size/" \
    -e "s/@sources@/$(paste -sd , usr/share/doc/mlbpf/licenses/versions)/" "$here/deb/control" \
    >DEBIAN/control
  # The dpkg of Debian 11 cannot read zstd.
  dpkg-deb --root-owner-group -Zgzip -z6 --build . "$1" >/dev/null
}
