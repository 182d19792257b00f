# Runs a Podman service in the folder $1 until stdin ends. $2 is this script.
set -eu
dir=$1
exec 3<&0 >>"$dir/log" 2>&1
cd "$dir" # conmon leaves files where it was started

podman="podman --root $dir/root --runroot $dir/run --tmpdir $dir/tmp --storage-driver vfs --runtime runc --events-backend none"
controllers=$(cut -d: -f2 /proc/self/cgroup) # of v1

serve() {
	$podman system service --time 0 "unix://$dir/socket" &
	read -r _ <&3 || true
}

if [ "${3-}" = inside ]; then
	mount -t tmpfs none /run
	mount -t tmpfs none /dev/shm
	mount -t tmpfs none /sys/fs/cgroup
	for controller in $controllers; do
		mkdir "/sys/fs/cgroup/${controller#name=}"
		mount -t cgroup -o "$controller" none "/sys/fs/cgroup/${controller#name=}"
	done
	podman="$podman --cgroup-manager cgroupfs"
	serve
	exit # which ends every process of the namespace
fi

own() { sed -n "s|^[0-9]*:$1:|/sys/fs/cgroup/${1#name=}|p" /proc/self/cgroup; }

if [ "$(id -u)" != 0 ] || [ -z "$controllers" ]; then
	serve
	$podman rm --all --force --time 0
	$podman volume rm --all
	kill $!
	wait
	exit
fi

# With cgroups v1 and no systemd, Podman makes its cgroups at the top and leaves
# them there. Namespaces make the top a cgroup below this one.
tops=
for controller in $controllers; do
	tops="$tops $(own "$controller")/${dir##*/}"
done
# shellcheck disable=SC2086 # a word for each
mkdir $tops
for file in cpuset.cpus cpuset.mems; do
	cat "$(own cpuset)/$file" >"$(own cpuset)/${dir##*/}/$file"
done
sh -c 'for top in $1; do echo $$ >"$top/cgroup.procs"; done; shift; exec "$@"' sh "$tops" \
	unshare --cgroup --mount --pid --fork --mount-proc sh -c "$2" engine.sh "$dir" "" inside <&3 || true
# shellcheck disable=SC2086
find $tops -depth -type d -exec rmdir {} +
