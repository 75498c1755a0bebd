#!/usr/bin/env bash
# Prints the address of the Debian mirror that this system uses.
set -euo pipefail
# shellcheck source=/dev/null
. /etc/os-release
# shellcheck disable=SC2016  # apt expands it
apt-get indextargets --no-release-info --format '$(REPO_URI)' \
  "Release: $VERSION_CODENAME" 'Component: main' | sed -n 1p | grep .
