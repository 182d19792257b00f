"""Tests of the client against a real server, which `go test ./e2e -run TestHTTPPythonClient` starts."""

import base64
import concurrent.futures
import random
import unittest

from sandbox_mcp import Sandbox, SandboxError, Session


def names():
    return [box["name"] for box in Sandbox().call("list_all")["sandboxes"]]


class ServerTest(unittest.TestCase):
    def test_errors_name_the_cause(self):
        with self.assertRaisesRegex(SandboxError, "token") as raised:
            Sandbox(token="not-the-right-token").call("status")
        self.assertEqual(raised.exception.status, 401)
        with self.assertRaisesRegex(SandboxError, "not a server's URL"):
            Sandbox("localhost:7457")

    def test_run(self):
        gif = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
        result = Sandbox().run("base64 -d given > 'a #1.gif'; echo made", files={"given": base64.b64encode(gif).decode()})
        self.assertEqual((result.stdout, result.ok), ("made\n", True))
        self.assertEqual([Sandbox().read_artifact(artifact) for artifact in result.artifacts], [gif])

    def test_only_an_unnamed_session_is_destroyed(self):
        with self.assertRaises(KeyError), Session() as box:
            self.assertIn(box.name, names())
            raise KeyError
        self.assertNotIn(box.name, names())
        with Session("kept") as box:
            box.write("note", "still here")
        with Sandbox().session("kept") as box:
            self.assertEqual(box.read("note"), "still here")


class SessionTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.box = Session().__enter__()
        cls.addClassCleanup(cls.box.__exit__)

    def test_exec(self):
        self.box.exec("cd /tmp; export WHO=you")
        result = self.box.exec("echo $WHO; cat >&2; exit 3", stdin="in")
        self.assertEqual((result.stdout, result.stderr, result.exit_code, result.cwd, result.ok), ("you\n", "in", 3, "/tmp", False))
        self.assertTrue(self.box.exec("sleep 60", timeout=0.1).timed_out)

    def test_pause_and_resume(self):
        self.box.pause()
        with self.assertRaisesRegex(SandboxError, "paused"):
            self.box.exec("true")
        self.box.resume()
        self.assertTrue(self.box.exec("true").ok)

    def test_threads(self):
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            outputs = pool.map(lambda n: self.box.exec(f"printf {n}").stdout, range(8))
        self.assertEqual("".join(outputs), "01234567")

    def test_stream(self):
        *output, last = self.box.stream("seq 100000; exit 2")
        self.assertEqual("".join(piece["stdout"] for piece in output).split(), [str(n + 1) for n in range(100000)])
        self.assertEqual(last["exit_code"], 2)

    def test_files_keep_their_bytes(self):
        for size in 0, 256, (16 << 20) + 1:
            data = random.Random(size).randbytes(size)
            self.box.write("-a folder/it's", data)
            self.assertTrue(self.box.read_bytes("-a folder/it's") == data, size)
        self.box.write("text", "\ufeffé\r\n")
        self.assertEqual(self.box.read("text"), "\ufeffé\r\n")
        with self.assertRaisesRegex(SandboxError, "absent: no such"):
            self.box.read("absent")
