# A virtual screen and its window manager. Its argument is the X11 port.
missing=
for need in Xvfb:xvfb openbox:openbox; do
	command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
[ -z "$missing" ] || { echo "missing:$missing" && exit 127; }
# The focus follows the pointer. To give it on a click, Openbox would hold clicks back, and lose some of a quick series.
bind() { echo "<context name='$1'><mousebind button='Left' action='$2'><action name='$3'/></mousebind></context>"; }
cat >/dev/shm/openbox.xml <<END
<openbox_config xmlns="http://openbox.org/3.4/rc"><desktops><number>1</number></desktops><theme><titleLayout>LMC</titleLayout></theme>
<focus><followMouse>yes</followMouse><focusDelay>0</focusDelay><raiseOnFocus>yes</raiseOnFocus></focus>
<keyboard><keybind key="A-Tab"><action name="NextWindow"/></keybind><keybind key="A-F4"><action name="Close"/></keybind></keyboard>
<mouse>$(bind Titlebar Drag Move)$(bind 'BLCorner BRCorner' Drag Resize)$(bind Maximize Click ToggleMaximize)$(bind Close Click Close)</mouse>
</openbox_config>
END
export DISPLAY=:$(($1 - 6000))
Xvfb "$DISPLAY" -screen 0 "${DESKTOP_SIZE:-1280x800}x24" -listen tcp -nolock -noreset -s 0 -displayfd 3 3>&1 >&2 |
	{ read -r _ && openbox --sm-disable --config-file /dev/shm/openbox.xml --startup 'echo ready'; }
