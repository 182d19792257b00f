"""A client for `sandbox-mcp serve --http`: one file, Python 3.9 or later, no dependencies.

    from sandbox_mcp import Sandbox, Session

    print(Sandbox().run("print(6 * 7)", language="python").stdout)

    with Session() as box:
        box.write("hello.sh", "echo hello")
        print(box.exec("sh hello.sh").stdout)

A command that exits non-zero is a normal Result. SandboxError means that the
server could not do what was asked, and says why.
"""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import http.client
import json
import os
import pathlib
import secrets
import shlex
import urllib.parse
from typing import Iterator, Mapping

__all__ = ["Result", "Sandbox", "SandboxError", "Session"]

DEFAULT_URL = "http://127.0.0.1:7457"
_MAX_BODY = 32 << 20
_PIECE = 16 << 20  # of a file: in base64 it still fits in a request


class SandboxError(Exception):
    """A refusal or a failure. `status` is the HTTP status, if there was one."""

    def __init__(self, message: str, status: int | None = None):
        super().__init__(message)
        self.status = status


@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of a command. Long output is cut in the middle; Session.stream has all of it."""

    stdout: str = ""
    stderr: str = ""
    exit_code: int | None = None
    duration_ms: float = 0
    timed_out: bool = False
    cwd: str = ""
    artifacts: list[dict] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @classmethod
    def _of(cls, reply: dict) -> Result:
        return cls(**{f.name: reply[f.name] for f in dataclasses.fields(cls) if reply.get(f.name) is not None})


def _stored_token() -> str:
    home = os.environ.get("SANDBOX_MCP_HOME")
    path = pathlib.Path(f"{home}/state" if home else "~/.local/state/sandbox-mcp").expanduser() / "http-token"
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SandboxError(f"no token ({error}); start `sandbox-mcp serve --http`, or set SANDBOX_MCP_TOKEN") from None


class Sandbox:
    """A server. Threads may share one.

    `url` defaults to $SANDBOX_MCP_URL, then DEFAULT_URL. `token` defaults to
    $SANDBOX_MCP_TOKEN, then the file that a server on this machine keeps.
    """

    def __init__(self, url: str | None = None, token: str | None = None):
        self.url = (url or os.environ.get("SANDBOX_MCP_URL") or DEFAULT_URL).rstrip("/")
        self._parts = urllib.parse.urlsplit(self.url)
        if self._parts.scheme not in ("http", "https") or not self._parts.hostname:
            raise SandboxError(f"{self.url!r} is not a server's URL; write it like {DEFAULT_URL}")
        self._token = (token or os.environ.get("SANDBOX_MCP_TOKEN") or _stored_token()).strip()

    def run(self, code: str, language: str = "shell", *, files: Mapping[str, str] | None = None,
            timeout: float | None = None, image: str | None = None) -> Result:
        """Run shell, python or node code in a throwaway sandbox."""
        return Result._of(self.call("run", code=code, language=language, files=dict(files or {}), timeout=timeout, image=image))

    def read_artifact(self, artifact: dict) -> bytes:
        """Return a file that a run made, given its entry in Result.artifacts."""
        if not artifact.get("uri"):
            raise SandboxError(f"{artifact['path']} was too large to keep; make it in a Session instead")
        with self._request("/v1/artifacts?" + urllib.parse.urlencode({"uri": artifact["uri"]})) as response:
            return response.read()

    def session(self, name: str | None = None, **shape) -> Session:
        """Return a Session on this server."""
        return Session(name, server=self, **shape)

    def call(self, tool: str, /, **arguments) -> dict:
        """Call any tool, wait for it to finish, and return its structured result."""
        with self._request(f"/v1/tools/{urllib.parse.quote(tool, safe='')}?wait=true", arguments) as response:
            return json.load(response)

    @contextlib.contextmanager
    def _request(self, path: str, arguments: dict | None = None) -> Iterator[http.client.HTTPResponse]:
        body = b"" if arguments is None else json.dumps(arguments).encode()
        if len(body) > _MAX_BODY:
            raise SandboxError(f"the request has {len(body)} bytes, over the limit of {_MAX_BODY >> 20} MiB; send it in parts")
        # A connection for each call: a kept one may have gone stale, and a command must never be sent twice.
        connect = http.client.HTTPSConnection if self._parts.scheme == "https" else http.client.HTTPConnection
        try:
            with contextlib.closing(connect(self._parts.netloc)) as connection:
                headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
                connection.request("POST" if body else "GET", self._parts.path + path, body, headers)
                with connection.getresponse() as response:
                    if response.status != 200:
                        raise SandboxError(_reason(response), response.status)
                    yield response
        except (OSError, http.client.HTTPException) as error:
            raise SandboxError(f"no answer from {self.url} ({error}); is `sandbox-mcp serve --http` running?") from error


def _reason(response: http.client.HTTPResponse) -> str:
    try:
        return json.load(response)["error"]
    except (ValueError, KeyError, TypeError):  # a proxy's page, perhaps
        return f"{response.status} {response.reason}"


class Session:
    """One sandbox, whose files, directory and exported variables last from call to call.

    Without a name it is new, and is destroyed with its files when the `with`
    block ends. With a name it is the project's sandbox of that name, and is kept.
    """

    def __init__(self, name: str | None = None, *, server: Sandbox | None = None,
                 image: str | None = None, cpus: int | None = None, memory: str | None = None):
        self.server = server or Sandbox()
        self.name = name or f"session-{secrets.token_hex(5)}"
        self._temporary = not name
        self._shape = {"image": image, "cpus": cpus, "memory": memory}

    def __enter__(self) -> Session:
        self.call("create", **self._shape)
        return self

    def __exit__(self, *exception) -> None:
        if self._temporary:
            self.call("destroy", wipe_workspace=True)

    def call(self, tool: str, /, **arguments) -> dict:
        """Call any tool that takes a sandbox, on this one."""
        return self.server.call(tool, sandbox=self.name, **arguments)

    def exec(self, command: str, *, timeout: float | None = None, workdir: str | None = None,
             stdin: str | None = None, user: str | None = None) -> Result:
        """Run a shell command and wait for it. Only `timeout`, in seconds, kills it."""
        return Result._of(self.call("exec", command=command, timeout=timeout, workdir=workdir, stdin=stdin, user=user))

    def stream(self, command: str, **options) -> Iterator[dict]:
        """Yield {"stdout": text} and {"stderr": text} as they come, then {"exit_code": ...}.

        It takes the options of exec. Closing the iterator kills the command.
        """
        return self._stream("utf-8", command, options)

    def _stream(self, encoding: str, command: str, options: dict) -> Iterator[dict]:
        with self.server._request(f"/v1/exec?encoding={encoding}", {**options, "sandbox": self.name, "command": command}) as response:
            for line in response:
                if not line.endswith(b"\n"):
                    break
                piece = json.loads(line)
                if "error" in piece:
                    raise SandboxError(piece["error"])
                yield piece
                if "exit_code" in piece:
                    return
        raise SandboxError("the server hung up before the command ended")

    def write(self, path: str | os.PathLike, content: str | bytes) -> None:
        """Write a file, making its folders. Text is written as UTF-8."""
        data = content.encode() if isinstance(content, str) else content
        if len(data) <= _PIECE:
            self.call("write_file", path=os.fspath(path), content=base64.b64encode(data).decode(), encoding="base64")
            return
        pieces = f"/tmp/.pieces-{secrets.token_hex(5)}"
        try:
            for start in range(0, len(data), _PIECE):
                self.write(f"{pieces}/{start:020}", data[start:start + _PIECE])
            self.write(path, b"")
            self._output(f"cat {pieces}/* > {shlex.quote(os.fspath(path))}")
        finally:
            self._output(f"rm -rf {pieces}")

    def read_bytes(self, path: str | os.PathLike) -> bytes:
        """Return a whole file, of any size."""
        quoted = shlex.quote(os.fspath(path))
        return self._output(f"[ -f {quoted} ] || {{ printf '%s: no such regular file' {quoted} >&2; exit 1; }}; cat < {quoted}")

    def read(self, path: str | os.PathLike, encoding: str = "utf-8") -> str:
        """Return a whole file as text."""
        return self.read_bytes(path).decode(encoding)

    def _output(self, command: str) -> bytes:
        output = {"stdout": bytearray(), "stderr": bytearray()}
        for piece in self._stream("base64", command, {"workdir": "/workspace"}):
            for name, collected in output.items():
                collected += base64.b64decode(piece.get(name, ""))
            if piece.get("exit_code"):
                raise SandboxError(output["stderr"].decode(errors="replace").strip() or f"exit code {piece['exit_code']}")
        return bytes(output["stdout"])

    def pause(self) -> None:
        """Freeze every process of the sandbox."""
        self.call("pause")

    def resume(self) -> None:
        """Let a paused sandbox go on."""
        self.call("resume")
