# shellcheck shell=bash disable=SC2154  # package.sh sets the variables.
make_rpm() {
  copy_for_system "$work/rpm"
  rpmbuild --quiet -bb --target "$processor" --dbpath "$work/rpmdb" --define "_topdir $work/rpmbuild" \
    --define "staged $work/rpm" --define "mlbpf_version $version" "$here/rpm/mlbpf.spec" >/dev/null
  mv "$work"/rpmbuild/RPMS/*/mlbpf-*.rpm "$1"
}
