#!/usr/bin/env bash
# python-env.sh FOLDER REQUIREMENTS: makes a virtual environment, or brings it up to date.
set -euo pipefail
folder=$1 requirements=$2

cmp --silent "$requirements" "$folder/requirements.txt" && exit
python3 -c 'import ensurepip' 2>/dev/null || bash "$(dirname "$0")/apt-install.sh" python3-venv
python3 -m venv "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
cp "$requirements" "$folder/requirements.txt"
