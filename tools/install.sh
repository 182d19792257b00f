# Arguments: the manager, then the packages. It runs as root, in any POSIX shell.
manager=$1
shift
has() { command -v "$1" >/dev/null; }
lacks() {
	echo "$1 is not in this sandbox" >&2
	exit 127
}
if [ -z "$manager" ]; then
	for candidate in apt-get apk dnf microdnf; do
		if has $candidate; then manager=${candidate%-get} && break; fi
	done
fi

case $manager in
apt)
	has apt-get || lacks apt
	lists=/var/lib/apt/lists/refreshed-by-install
	refresh() {
		# One repository that fails is no reason not to try the others.
		apt-get -q update 2>&1 | grep -E '^(W|E|Err):' >&2
		touch $lists
	}
	get() {
		apt-get -qq -y --no-install-recommends --no-upgrade -o Dpkg::Use-Pty=0 -o DPkg::Lock::Timeout=600 \
			-o APT::Cmd::Pattern-Only=true "$@"
	}
	[ -n "$(find $lists -mmin -360 2>/dev/null)" ] || refresh
	get install -- "$@"
	;;
apk)
	has apk || lacks apk
	apk add --update-cache --cache-dir /var/cache/apk -- "$@"
	;;
dnf | microdnf)
	has dnf && manager=dnf || manager=microdnf
	has $manager || lacks dnf
	$manager install -y --setopt=keepcache=1 --setopt=install_weak_deps=0 "$@"
	;;
pip)
	python3 -c 'import pip' 2>/dev/null || lacks pip
	PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 \
		python3 -m pip install --progress-bar off -- "$@"
	;;
npm)
	has npm || lacks npm
	npm install --global --no-fund --no-audit --no-update-notifier -- "$@" || exit
	# Node looks in /node_modules from every folder, for require and import alike.
	[ -e "${__sb_modules:=/node_modules}" ] || ln -s "$(npm root --global)" "$__sb_modules"
	;;
*) lacks "a package manager (apt, apk or dnf)" ;;
esac
