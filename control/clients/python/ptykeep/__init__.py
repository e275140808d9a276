"""Terminals that outlive your program, and crashes and upgrades of their keeper."""

from .client import Client
from .connection import PtykeepError
from .records import Activity, Event, Exit, Ran, Sent, Session, Waited

__all__ = ["Activity", "Client", "Event", "Exit", "PtykeepError", "Ran", "Sent", "Session", "Waited"]
