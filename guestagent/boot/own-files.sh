#!/bin/sh
# apt runs this with the packages that it is about to unpack on stdin. To
# upgrade one, dpkg links to its old files, which overlayfs refuses while they
# belong to the host's root. So each is first replaced with a copy.
while read -r deb; do
	dpkg-query --listfiles "$(dpkg-deb --field "$deb" Package)" 2>/dev/null
done | grep '^/' | tr '\n' '\0' | xargs -0 -r sh -c 'find "$@" -maxdepth 0 ! -type d -uid 65534 2>/dev/null' sh |
	while IFS= read -r file; do
		cp -P --preserve=mode,timestamps "$file" "$file.owned" && mv -fT "$file.owned" "$file"
	done
exit 0
