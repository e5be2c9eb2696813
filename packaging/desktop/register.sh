#!/bin/sh
# Puts the bundle beside this script into this user's menu, and has .reel files open with it.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
share=${XDG_DATA_HOME:-$HOME/.local/share}
install -D -m 644 "$here/desktop/icon.svg" "$share/icons/hicolor/scalable/apps/trainreel.svg"
install -D -m 644 "$here/desktop/trainreel-reel.xml" "$share/mime/packages/trainreel-reel.xml"
mkdir -p "$share/applications"
{
    grep -v '^Exec=' "$here/desktop/trainreel.desktop"
    printf 'Exec="%s" %%f\n' "$here/trainreel"
} > "$share/applications/trainreel.desktop"
update-mime-database "$share/mime"
update-desktop-database "$share/applications"
