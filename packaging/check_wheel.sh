#!/usr/bin/env bash
# Install the wheel, or the source in $1 (such as git+file://...), outside the checkout, and run smoke tests on it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export PATH="$PATH:$root/.tools/bin"
python_version=$(<"$root/.python-version")
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
cd "$temp_directory"

[ $# -gt 0 ] || uv build --quiet "$root" --out-dir dist
UV_TOOL_DIR=$temp_directory/tools UV_TOOL_BIN_DIR=$temp_directory/bin \
  uv tool install --quiet --python "$python_version" "${1:-$(echo dist/*.whl)}"
export XDG_CACHE_HOME=$temp_directory XDG_CONFIG_HOME=$temp_directory XDG_DATA_HOME=$temp_directory

demo_directory=$(echo tools/ldmr-gui/lib/*/site-packages/ldmr_gui/resources/demo)
bin/ldmr identify "$demo_directory/gallery" "$demo_directory/probes/Person 02/8.png" --json | grep '"person": "Person 02", "match": true'
tools/ldmr-gui/bin/python "$root/packaging/check_lazy_imports.py"
QT_QPA_PLATFORM=offscreen bin/ldmr-gui --self-check
