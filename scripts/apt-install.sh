#!/usr/bin/env bash
# Installs Debian or Ubuntu packages, through sudo unless this is root.
set -euo pipefail

as_root=(env DEBIAN_FRONTEND=noninteractive)
[[ $EUID == 0 ]] || as_root=(sudo "${as_root[@]}")

command -v apt-get >/dev/null
echo "Installing $* with apt-get"
# One unreachable source fails the update, though the others may have the packages.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" apt-get install -qq --yes --no-install-recommends "$@"
