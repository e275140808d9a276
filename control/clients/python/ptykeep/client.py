"""Sessions, commands, input, waits and events."""

from __future__ import annotations

import base64
import importlib.metadata
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from .connection import Connection, PtykeepError
from .records import Event, Ran, Sent, Session, Waited


def _default_executable() -> str:
    """The one that was installed with this package, or else the one on PATH."""
    try:
        files = importlib.metadata.files("ptykeep") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    hosts = [Path(str(file.locate())) for file in files if file.name == "ptykeep-host"]
    # `pip install --target` puts them beside the package, and records another place.
    hosts.append(Path(__file__).parent.parent / "bin/ptykeep-host")
    return next((str(host.with_name("ptykeep")) for host in hosts if host.is_file()), "ptykeep")


def _encoded(value: str | bytes | os.PathLike[str]) -> object:
    """As the API takes bytes: a string if they are UTF-8."""
    data = os.fsencode(value) if isinstance(value, os.PathLike) else value
    data = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None or seconds == math.inf else round(seconds * 1000)


def _list(words: Sequence[str], what: str) -> list[str]:
    if isinstance(words, str):
        raise PtykeepError("bad-input", f"give {what} as a list, not as one string")
    return list(words)


class Client:
    """It starts the daemons when it needs them. Sessions go on when it is closed, and when your program ends."""

    def __init__(
        self,
        *,
        app: str = "python",
        dir: str | os.PathLike[str] | None = None,
        ssh: str | None = None,
        executable: str | None = None,
    ) -> None:
        if dir is not None and ssh is not None:
            raise PtykeepError("bad-input", "`dir` is on this machine, so it does not go with `ssh`")
        self._app = app
        self._is_remote = ssh is not None
        self._command = [executable or _default_executable(), *([f"--ssh={ssh}"] if ssh else []), "api"]
        self._env = {} if dir is None else {"PTYKEEP_DIR": os.path.abspath(dir)}
        self._connecting = threading.Lock()
        self._connection: Connection | None = None

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._connecting:
            connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def call(self, method: str, /, **params: object) -> Any:
        """Any method of the API. A parameter that is None is left out."""
        with self._connecting:
            if self._connection and self._connection.has_ended:
                self._connection.close()
                self._connection = None
            self._connection = connection = self._connection or Connection(self._command, {**os.environ, **self._env})
        return connection.call(method, {name: value for name, value in params.items() if value is not None})

    def _launch(self, cwd: str | os.PathLike[str] | None, env: Mapping[str, str] | None) -> dict[str, object]:
        inherited = {} if self._is_remote else os.environ
        variables = {name: _encoded(value) for name, value in {**inherited, **(env or {})}.items()}
        directory = cwd if self._is_remote else os.path.abspath(cwd or ".")
        return {"app": self._app, "env": variables, **({"cwd": _encoded(directory)} if directory else {})}

    def open(
        self,
        name: str,
        command: Sequence[str] = (),
        *,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        agent: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Session:
        """The session with this name, which is started unless it runs. With no command or agent it is a shell."""
        words = [_encoded(word) for word in _list(command, "the command")]
        launch = {**self._launch(cwd, env), "command": words, "agent": agent, "labels": dict(labels or {})}
        session = self.call("session.open", session=name, **launch)
        # The message that follows would be a command for that program.
        if agent and not session["agent"] and not session["takes_messages"]:
            raise PtykeepError("conflict", f"{name} runs already, and is not {agent}")
        return cast(Session, session)

    def sessions(self, *, labels: Mapping[str, str] | None = None) -> list[Session]:
        """Those of all apps."""
        return cast("list[Session]", self.call("session.list", labels=dict(labels or {})))

    def get(self, name: str) -> Session:
        return cast(Session, self.call("session.get", session=name))

    def kill(self, name: str) -> Session:
        return cast(Session, self.call("session.kill", session=name))

    def read(self, name: str, *, scrollback: bool = False) -> str:
        """The screen as text."""
        return cast(str, self.call("session.read", session=name, scrollback=scrollback)["text"])

    def run(self, name: str, command: str | None, *, timeout: float | None = None, id: str | None = None) -> Ran:
        """Runs a command in that shell, which is opened if need be.

        After `timeout` seconds the result is `running`, and the command goes on. Give its `id` again to wait for it.
        """
        text = None if command is None else _encoded(command)
        launch, timeout_ms = self._launch(None, None), _milliseconds(timeout)
        return cast(Ran, self.call("session.run", session=name, text=text, open=launch, id=id, timeout_ms=timeout_ms))

    def send(
        self, name: str, text: str | bytes = "", *, enter: bool = False, keys: Sequence[str] = (), id: str | None = None
    ) -> Sent:
        """Types text and then keys. For an agent, text with `enter` is a message, submitted when that is ready."""
        pressed = [*_list(keys, "the keys"), *(["Enter"] if enter else [])]
        return cast(Sent, self.call("session.send", session=name, text=_encoded(text), keys=pressed, id=id))

    def wait(
        self,
        name: str,
        *,
        text: str | None = None,
        regex: str | None = None,
        state: Sequence[str] | None = None,
        idle: float | None = None,
        since: int | None = None,
        timeout: float | None = None,
    ) -> Waited:
        """Waits for text, a match, one of these states or `idle` seconds of quiet. With none, for the program's end."""
        states = None if state is None else _list(state, "the states")
        conditions = {"text": text, "regex": regex, "state": states, "idle_ms": _milliseconds(idle)}
        until = {kind: value for kind, value in conditions.items() if value is not None}
        if len(until) > 1:
            raise PtykeepError("bad-input", "give one of text, regex, state and idle")
        timeout_ms = _milliseconds(timeout)
        waited = self.call("session.wait", session=name, until=until or "exit", since=since, timeout_ms=timeout_ms)
        if not waited["happened"] and waited["session"]["exit"] is None:
            raise PtykeepError("timeout", f"timed out waiting for {name}")
        if not waited["happened"]:
            raise PtykeepError("ended", f"{name} has ended first")
        return cast(Waited, waited)

    def events(self, *, since: int | None = None, types: Sequence[str] = ()) -> Iterator[Event]:
        """The events after the `seq` in `since`, or else after this call, without an end.

        If some are no longer kept, one of the type "gap" stands for them. Take a fresh listing then.
        """
        wanted = _list(types, "the types")
        start: int = self.call("events.list", since=2**64 - 1)["next"] if since is None else since
        return self._follow(start, wanted)

    def _follow(self, since: int, types: list[str]) -> Iterator[Event]:
        while True:
            piece = self.call("events.list", since=since, types=types, wait=True)
            if piece["gap"]:
                yield {"seq": since, "time": "", "type": "gap"}
            yield from piece["events"]
            since = piece["next"]
