//! Control's socket, as a client of one's own uses it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::support::{Sandbox, WAIT_TIMEOUT, until};

#[test]
fn a_caller_that_reads_no_answers_gets_no_more_made_and_loses_none() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "head -c 1048576 /dev/zero | tr '\\0' x; echo done; exec sleep 600");
    sandbox.wait_for("a", "done");
    // Each answer has up to 1 MiB, and 16 MiB may wait.
    let output = json!({"id": 1, "method": "session.output", "params": {"session": "a"}});
    let label = json!({"id": 2, "method": "session.label", "params": {"session": "a", "labels": {"k": "v"}}});
    let (control, mut socket) = (sandbox.control_pid(), UnixStream::connect(sandbox.dir.join("control.sock")).unwrap());
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    socket.write_all(format!("{}{label}\n", format!("{output}\n").repeat(40)).as_bytes()).unwrap();
    let labels = || sandbox.json(&["show", "a"])["labels"].take();
    // Control has come to the connection once it has answered a later one.
    labels();
    let status = format!("/proc/{control}/status");
    until("control has nothing to do", || std::fs::read_to_string(&status).unwrap().contains("State:\tS"));
    assert_eq!(labels(), json!({}));
    let answers = BufReader::new(socket).lines().take(41).map(Result::unwrap);
    assert_eq!(answers.filter(|line| line.contains(r#""result":"#)).count(), 41);
    assert_eq!(labels(), json!({"k": "v"}));
}
