#!/usr/bin/env bash
# unpack_packages.sh DIR SUITE[/ARCHITECTURE] PACKAGE...
# Unpacks Debian packages as DIR, unless that exists. An empty SUITE is this system's release.
# The architecture `source` gives a folder for each source package, and needs a SUITE.
# apt keeps its lists in a directory of its own, so that the system's stay as they are.
set -euo pipefail
destination=$1 suite=${2%/*} architecture=
[[ $2 != */* ]] || architecture=${2#*/}
shift 2
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${destination%/*}"
exec 9>"$destination.lock"
flock 9
[[ -d $destination ]] && exit

work=$(mktemp -d "$destination.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial files
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root
  -o Acquire::Retries=3)
if [[ $suite ]]; then
  archive=$("$here/debian_archive.sh")
  [[ $architecture == source ]] && kind=deb-src || kind=deb
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main" >other.list
  apt+=(-o "Dir::Etc::SourceList=$work/other.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Status=/dev/null)
fi
if [[ $architecture == source ]]; then
  "${apt[@]}" update
  "${apt[@]}" source --download-only "$@"
  for package; do dpkg-source --no-check -x "$package"_*.dsc "files/$package" >/dev/null; done
  mv files "$destination"
  exit
fi
[[ -z $architecture ]] || apt+=(-o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
# The system's lists save an update, unless they are missing or name versions that are gone.
if [[ $suite$architecture ]] || ! apt-get -qq -o APT::Sandbox::User=root download "$@" 2>/dev/null; then
  rm -f ./*.deb
  "${apt[@]}" update
  "${apt[@]}" download "$@"
fi
for package in *.deb; do dpkg-deb -x "$package" files; done
mv files "$destination"
