//! A program that talks to `ptykeep api`. It checks every message against the schema.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::document;
use crate::support::{Sandbox, WAIT_TIMEOUT};

pub struct Caller {
    pub child: Child,
    /// It has no room, so the pipe is read only when a line is wanted.
    lines: Receiver<String>,
    notifications: VecDeque<Value>,
    last_id: u64,
    home: Value,
}

impl Caller {
    pub fn new(sandbox: &Sandbox) -> Caller {
        let mut child = sandbox.command(&["api"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::sync_channel(0));
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Caller { child, lines, notifications: VecDeque::new(), last_id: 0, home: json!(sandbox.home) }
    }

    pub fn say(&mut self, line: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    #[track_caller]
    pub fn line(&mut self) -> Value {
        let message: Value = serde_json::from_str(&self.lines.recv_timeout(WAIT_TIMEOUT).unwrap()).unwrap();
        if let Some(name) = message["method"].as_str() {
            document::check_notification(name, &message["params"]);
        }
        message
    }

    /// What it starts gets the sandbox's home, and not the account's.
    pub fn ask(&mut self, method: &str, mut params: Value) -> u64 {
        let launch =
            if ["session.new", "session.open"].contains(&method) { Some(&mut params) } else { params.get_mut("open") };
        if let Some(launch) = launch {
            (launch["cwd"], launch["env"]["HOME"]) = (self.home.clone(), self.home.clone());
        }
        self.last_id += 1;
        self.say(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string().as_bytes(),
        );
        self.last_id
    }

    /// The next response.
    #[track_caller]
    pub fn response(&mut self) -> Value {
        loop {
            match self.line() {
                message if message.get("method").is_some() => self.notifications.push_back(message),
                response => return response,
            }
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        let mut response = self.response();
        assert!(response["id"] == id && response["error"].is_null(), "{method}: {response}");
        document::check_result(method, &response["result"]);
        response["result"].take()
    }

    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value) -> Value {
        self.ask(method, params);
        let mut response = self.response();
        assert!(response["error"].is_object(), "{method}: {response}");
        response["error"].take()
    }

    /// The next notification's name and parameters.
    #[track_caller]
    pub fn notification(&mut self) -> (String, Value) {
        let mut message = self.notifications.pop_front().unwrap_or_else(|| self.line());
        (message["method"].as_str().unwrap_or_else(|| panic!("{message}")).to_owned(), message["params"].take())
    }

    /// Ends the input, and gives all that is still said.
    pub fn finish(mut self) -> Vec<Value> {
        drop(self.child.stdin.take());
        let rest = std::iter::from_fn(|| match self.lines.recv_timeout(WAIT_TIMEOUT) {
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("it does not exit"),
            line => line.ok().map(|line| serde_json::from_str(&line).unwrap()),
        });
        let all = self.notifications.into_iter().chain(rest).collect();
        assert!(self.child.wait().unwrap().success());
        all
    }
}

pub fn script(name: &str, script: &str) -> Value {
    json!({"name": name, "command": ["sh", "-c", script], "env": {"PATH": "/usr/bin:/bin"}})
}
