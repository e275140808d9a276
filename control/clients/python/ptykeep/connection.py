"""JSON-RPC with `ptykeep api`, which starts the daemons and carries each request through their restarts."""

from __future__ import annotations

import contextlib
import itertools
import json
import subprocess
import threading
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any


class PtykeepError(Exception):
    """`code` is the CLI's, such as "not-found", "conflict", "timeout" or "unverifiable"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Connection:
    """Any number of threads may call at once."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        try:
            # In a session of its own, so that a Ctrl-C which the program handles does not end it.
            self._process = subprocess.Popen(
                command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise PtykeepError("failed", f"cannot run {command[0]}: {error}") from error
        self._ids = itertools.count(1)
        self._answers: dict[int, Future[dict[str, Any]]] = {}
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self.has_ended = False
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    self._deliver(json.loads(line))
        self.has_ended = True
        self._fail_all({"code": "outcome-unknown", "message": "`ptykeep api` ended before it had answered"})

    def _deliver(self, message: dict[str, Any]) -> None:
        if answer := self._answers.pop(message.get("id") or 0, None):
            answer.set_result(message)
        elif "error" in message:
            # A request that could not be read has no id, so it is not known whose this is.
            self._fail_all({"code": "outcome-unknown", "message": message["error"]["message"]})

    def _fail_all(self, error: dict[str, str]) -> None:
        while self._answers:
            self._answers.popitem()[1].set_result({"error": {"message": error["message"], "data": error}})

    def call(self, method: str, params: Mapping[str, object]) -> Any:
        number = next(self._ids)
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        try:
            line = json.dumps(request, ensure_ascii=False, allow_nan=False).encode() + b"\n"
        except ValueError as error:
            raise PtykeepError("bad-input", f"the request cannot be sent: {error}") from error
        answer: Future[dict[str, Any]] = Future()
        self._answers[number] = answer
        assert self._process.stdin
        with self._writing, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()
        if self.has_ended and not answer.done():
            raise PtykeepError("outcome-unknown", "`ptykeep api` has ended")
        message = answer.result()
        for warning in message.get("warnings", []):
            warnings.warn(warning, stacklevel=3)
        if "error" in message:
            raise PtykeepError(message["error"]["data"]["code"], message["error"]["message"])
        return message["result"]

    def close(self) -> None:
        """Calls that are under way fail. The sessions go on."""
        self._process.kill()
        self._process.wait()
        self._reader.join()
        assert self._process.stdin
        with self._writing, contextlib.suppress(OSError):
            self._process.stdin.close()
