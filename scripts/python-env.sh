#!/usr/bin/env bash
# python-env.sh FOLDER REQUIREMENTS...: makes a virtual environment, or brings it up to date.
set -euo pipefail
folder=$1
shift

wanted=$(cat "$@")
[[ -f $folder/requirements.txt && $wanted == "$(<"$folder/requirements.txt")" ]] && exit
python3 -c 'import ensurepip' 2>/dev/null || bash "$(dirname "$0")/apt-install.sh" python3-venv
python3 -m venv "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check --requirement <(echo "$wanted")
echo "$wanted" >"$folder/requirements.txt"
