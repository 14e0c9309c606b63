#!/bin/sh
# Puts this folder's RadeonChat in your applications menu and in "Open with". --remove takes it out again.
set -eu
here=$(dirname "$(readlink -f "$0")")
data=${XDG_DATA_HOME:-$HOME/.local/share}
entry=applications/radeonchat.desktop

for file in $entry icons/hicolor/scalable/apps/radeonchat.svg mime/packages/radeonchat.xml; do
    rm -f "$data/$file"
    [ "${1:-}" = --remove ] || install -D -m 644 "$here/share/$file" "$data/$file"
done
if [ "${1:-}" != --remove ]; then
    # A desktop entry escapes twice: once for the quoted argument, once for the value.
    program=$(printf %s "$here/radeonchat" | sed -e 's/["`$\]/\\&/g' -e 's/\\/\\\\/g' -e 's/%/%%/g')
    { grep -v '^Exec=' "$here/share/$entry"; printf 'Exec=env "%s" %%f\n' "$program"; } >"$data/$entry"
fi
update-mime-database "$data/mime" 2>/dev/null || true
update-desktop-database "$data/applications" 2>/dev/null || true
echo "Done."
