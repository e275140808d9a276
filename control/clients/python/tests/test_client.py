"""Against real daemons, from PTYKEEP_TEST_BIN or the debug build."""

import json
import os
import re
import signal
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import ptykeep

PACKAGE = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("PTYKEEP_TEST_BIN", PACKAGE.parents[2] / "target/debug")).resolve()


class ClientTest(unittest.TestCase):
    def setUp(self):
        home = self.enterContext(tempfile.TemporaryDirectory())
        env = {"HOME": home, "PTYKEEP_DIR": f"{home}/state", "PATH": f"{BIN}:/usr/bin:/bin", "SHELL": "/bin/sh"}
        self.enterContext(mock.patch.dict(os.environ, env, clear=True))
        self.addCleanup(subprocess.run, ["ptykeep", "shutdown", "--kill"], check=True)
        self.client = self.enterContext(ptykeep.Client())

    def code_of(self, call, *args, **options):
        with self.assertRaises(ptykeep.PtykeepError) as raised:
            call(*args, **options)
        return raised.exception.code

    def test_the_readmes_example_prints_what_it_says_twice(self):
        example = re.search(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.S)[1]
        for _ in range(2):
            printed = []
            exec(example, {"print": lambda *words, printed=printed: printed.append(words)})
            self.assertEqual(printed, [(0, "/tmp\n"), ("upper",)])

    def test_a_wait_goes_on_through_a_kill_of_control_and_holds_up_no_other_call(self):
        self.client.open("a", ["sh", "-c", "read line; exit $line"])
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(self.client.wait, "a", timeout=60)
            os.kill(self.client.call("control.status")["control"]["pid"], signal.SIGKILL)
            self.client.send("a", "7", enter=True)
            self.assertEqual(waiting.result()["session"]["exit"]["code"], 7)

    def test_a_run_that_times_out_can_be_waited_for(self):
        self.client.run("a", "mkfifo ~/gate")
        ran = self.client.run("a", "cat ~/gate; false", timeout=0.2)
        self.assertEqual((ran["running"], ran["code"]), (True, None))
        (Path.home() / "gate").write_text("through\n")
        ran = self.client.run("a", None, id=ran["id"])
        self.assertEqual((ran["output"], ran["code"]), ("through\n", 1))

    def test_bytes_and_variables_that_are_not_utf8_arrive(self):
        self.client.open("a", ["sh", "-c", 'read line; printf %s "$ODD$line" | od -An -tx1'], env={"ODD": "\udcff"})
        self.client.send("a", b"\xfe", enter=True)
        self.assertEqual(self.client.wait("a", text="ff fe", since=0, timeout=30)["match"]["line"].strip(), "ff fe")
        self.assertEqual(self.code_of(self.client.wait, "a", text="never"), "ended")

    def test_over_ssh_a_shell_starts_in_the_logins_home(self):
        ssh = Path.home() / "ssh"
        ssh.write_text('#!/bin/sh\nfor last; do :; done; cd; exec sh -c "$last"\n')
        ssh.chmod(0o755)
        os.environ["PTYKEEP_SSH"] = str(ssh)
        with ptykeep.Client(ssh="box") as client:
            self.assertEqual(client.run("a", "pwd")["output"], f"{Path.home()}\n")

    def test_events_begin_at_the_call(self):
        self.client.open("earlier", ["cat"])
        events = self.client.events(types=["started"])
        self.client.open("later", ["cat"], labels={"kind": "x"})
        self.assertEqual(next(events)["name"], "later")
        self.assertEqual([it["name"] for it in self.client.sessions(labels={"kind": "x"})], ["later"])

    def test_failures_have_their_codes_and_the_client_goes_on(self):
        self.assertEqual(self.code_of(self.client.get, "none"), "not-found")
        self.assertEqual(self.code_of(self.client.open, "a", "ls -l"), "bad-input")
        self.assertEqual(self.code_of(ptykeep.Client(executable="/nonexistent").sessions), "failed")
        pid = self.client.open("a", ["cat"])["pid"]
        self.assertEqual(self.code_of(self.client.wait, "a", text="never", timeout=0.05), "timeout")
        self.assertEqual(self.code_of(self.client.open, "a", agent="claude"), "conflict")
        self.client.close()
        self.assertEqual(self.client.get("a")["pid"], pid)

    def test_each_typed_key_is_in_the_schema(self):
        schemas = json.loads((PACKAGE.parents[2] / "docs/openrpc.json").read_text())
        for name in ["Activity", "Event", "Exit", "Ran", "Sent", "Session", "Waited"]:
            known = schemas["components"]["schemas"][name]["properties"]
            self.assertLessEqual(set(getattr(ptykeep, name).__annotations__), set(known), name)
