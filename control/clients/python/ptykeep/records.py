"""What the API answers with. Each is the API's own JSON, so it has further keys, and later releases add more."""

from __future__ import annotations

from typing import Literal, TypedDict


class Exit(TypedDict):
    cause: str
    code: int | None
    signal: str | None


class Activity(TypedDict):
    state: str
    message: str | None


class Session(TypedDict):
    id: str
    name: str
    incarnation: str
    # "unverifiable" says neither that it runs nor that it has ended.
    liveness: Literal["live", "exited", "unverifiable"]
    pid: int | None
    exit: Exit | None
    command: list[str]
    cwd: str
    offset: int
    last_line: str
    lost: bool
    asleep: bool
    activity: Activity
    labels: dict[str, str]


class Ran(TypedDict):
    output: str
    # None while it is `running`, and if the shell has told no status.
    code: int | None
    running: bool
    id: str
    omitted: int


class Sent(TypedDict):
    # Of the output before the input, for `wait(since=...)`.
    offset: int
    queued: bool


class Waited(TypedDict):
    session: Session


class _AnyEvent(TypedDict):
    seq: int
    time: str
    type: str


class Event(_AnyEvent, total=False):
    session: str
    name: str
