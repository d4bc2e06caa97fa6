#!/usr/bin/env bash
# Gradescope runs this once, as root and with a network, to build the autograder's image.
set -euo pipefail
umask 022
source=/autograder/source/daglab
home=/opt/daglab

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
  ca-certificates python3 python3-venv util-linux

# The system's Python only fetches the course's from conda-forge.
python3 -I "$source/src/daglab/stack/install_python.py" "$home/python"

"$home/python/bin/python" -m venv "$home/venv"
"$home/venv/bin/pip" install --quiet --no-cache-dir --constraint "$source/requirements.txt" uv
"$home/venv/bin/python" "$source/src/daglab/stack/installer.py" --quiet --no-cache "$source"
DAGLAB_DATA=$home/data "$home/venv/bin/daglab" fetch
rm -rf /root/.cache
