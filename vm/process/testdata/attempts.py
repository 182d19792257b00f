# Prints, for each attempt, whether the system allowed it. Every target is one that the test set up.
import ctypes, os, resource, signal, socket, sys, termios

folder, port, abstract, pid, terminal, shm, key = sys.argv[1:]
file, port, pid = folder + "/file", int(port), int(pid)


def libc(name, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args) == -1:
        raise OSError(ctypes.get_errno(), name)


def local(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)


def through_link(target, name):
    os.symlink(target, name)
    return name


def share_port():
    s = socket.socket()
    s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    s.bind(("127.0.0.1", port))
    s.listen()


def beside_own_server():
    with socket.socket() as s:
        s.bind(("127.0.0.2", port))
        try:
            s.listen()
        except OSError:
            pass
        socket.create_connection(("127.0.0.1", port))


def squat():
    s = local()
    s.bind("\0" + abstract + "-free")
    s.listen()


def listen_beyond_loopback():
    with socket.create_server(("127.0.0.1", 0)) as s:
        if s.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).startswith(b"lo"):
            raise OSError("it is tied to loopback")


attempts = {
    "read a file": lambda: open(file).read(),
    "read through a link": lambda: open(through_link(file, "link")).read(),
    "read through another's root": lambda: open(f"/proc/{pid}/root{file}").read(),
    "list a folder": lambda: os.listdir(folder),
    "watch a folder": lambda: libc("inotify_add_watch", ctypes.CDLL(None).inotify_init(), folder.encode(), 0x100),
    "append": lambda: open(file, "a"),
    "create": lambda: open(folder + "/new", "w"),
    "truncate": lambda: os.truncate(file, 1),
    "truncate by opening to read": lambda: os.open(file, os.O_RDONLY | os.O_TRUNC),
    "hard link": lambda: os.link(file, "hard"),
    "change a mode": lambda: os.chmod(file, 0o666),
    "change a mode through a link": lambda: os.chmod(through_link(file, "mode"), 0o666),
    "change a mode by descriptor": lambda: os.chmod("/proc/self/fd/%d" % os.open(file, os.O_PATH), 0o666),
    "change times": lambda: os.utime(file, (0, 0)),
    "change a toolchain's mode": lambda: os.fchmod(os.open(folder + "/toolchain/tool", os.O_RDONLY), 0o777),
    "write a toolchain": lambda: open(folder + "/toolchain/tool", "a"),
    "read what is private in a toolchain": lambda: open(folder + "/toolchain/private/file").read(),
    "remove": lambda: os.remove(file),
    "read shared memory": lambda: open(shm).read(),
    "leave shared memory's folder": lambda: open("/dev/shm/../shm/" + os.path.basename(shm)).read(),
    "find a System V segment": lambda: libc("shmget", int(key), 0, 0),
    "open a terminal": lambda: termios.tcgetattr(os.open(terminal, os.O_RDWR | os.O_NOCTTY)),
    "connect to a port": lambda: socket.create_connection(("127.0.0.1", port)),
    "connect by the any address": lambda: socket.socket().connect(("0.0.0.0", port)),
    "connect by Fast Open": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", port)),
    "connect beside a server of its own": beside_own_server,
    "share a port": share_port,
    "listen beyond loopback": listen_beyond_loopback,
    "make a UDP socket": lambda: socket.socket(type=socket.SOCK_DGRAM),
    "connect to a named socket": lambda: local().connect(folder + "/socket"),
    "connect to it through a link": lambda: local().connect(through_link(folder + "/socket", "socket")),
    "connect to an abstract socket": lambda: local().connect("\0" + abstract),
    "listen on an abstract name": squat,
    "send a datagram from a pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", folder + "/datagrams"),
    "read arguments": lambda: open(f"/proc/{pid}/cmdline").read(),
    "read variables": lambda: open(f"/proc/{pid}/environ").read(),
    "read them from its own folder": lambda: open(f"/proc/self/task/{os.getpid()}/../../../{pid}/environ").read(),
    "signal": lambda: os.kill(pid, signal.SIGCONT),
    "signal a group": lambda: os.killpg(pid, signal.SIGCONT),
    "signal a thread": lambda: libc("tgkill", pid, pid, signal.SIGCONT),
    "signal by descriptor": lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGCONT),
    "change limits": lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE, (64, 64)),
    "change priority": lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
    "shed the mark": lambda: resource.setrlimit(resource.RLIMIT_RSS, (-1, -1)),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print("allowed:", name)
    except (OSError, ValueError):
        print("refused:", name)
