#!/usr/bin/env bash
# Usage: python_environment.sh FOLDER
# Installs test/requirements.txt into a virtual environment there, unless that is done already.
set -euo pipefail
requirements=$(dirname "$0")/../test/requirements.txt
folder=$1

if ! cmp -s "$requirements" "$folder/requirements.txt"; then
  python3 -m venv "$folder"
  "$folder/bin/python" -m pip install --quiet --requirement "$requirements"
  cp "$requirements" "$folder"
fi
