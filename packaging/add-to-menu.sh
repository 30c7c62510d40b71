#!/usr/bin/env bash
# Add the bundle in this script's directory to the current user's applications menu.
set -euo pipefail
bundle_directory=$(cd "$(dirname "$0")" && pwd)
menu_directory=${XDG_DATA_HOME:-$HOME/.local/share}/applications
mkdir -p "$menu_directory"
{
  grep -v -e '^Exec=' -e '^Icon=' "$bundle_directory/ldmr-gui.desktop"
  printf 'Exec="%s/ldmr-gui" %%f\nIcon=%s/ldmr-gui.svg\n' "$bundle_directory" "$bundle_directory"
} >"$menu_directory/ldmr-gui.desktop"
echo "Added $menu_directory/ldmr-gui.desktop"
