# A virtual screen and its window manager. Its argument is the X11 port.
missing=
for need in Xvfb:xvfb openbox:openbox; do
	command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
[ -z "$missing" ] || { echo "missing:$missing" && exit 127; }
export DISPLAY=:$(($1 - 6000))
Xvfb "$DISPLAY" -screen 0 "${DESKTOP_SIZE:-1280x800}x24" -listen tcp -nolock -noreset -s 0 -displayfd 3 3>&1 >&2 |
	{ read -r _ && openbox --sm-disable --startup 'echo ready'; }
