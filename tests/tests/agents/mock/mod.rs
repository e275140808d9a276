//! A model on loopback, which the user's last message steers, and which logs what it is asked.
//!
//! | the message has | the model |
//! |---|---|
//! | `RUN<command>` | calls the shell tool; codex's call asks to leave its sandbox |
//! | `SANDBOXED<command>` | the same, but codex's call stays in its sandbox, and so needs no approval |
//! | `DELEGATE<message>` | gives that message to a sub-agent (not gemini) |
//! | `TEAMMATE<message>` | gives that message to a new teammate (claude, with agent teams on) |
//! | `ASK<question>` | asks the user (opencode) |
//! | `REFUSE` | answers with an error that is not worth another try |
//! | `SLOW5` | streams for five seconds before it replies |
//! | anything else, or a tool's result | replies with [`Request::reply`] |
#![allow(dead_code, reason = "it offers more than each test uses")]

mod dialect;
mod request;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use dialect::{Answer, Dialect};
pub use request::{Outcome, Request};
use serde_json::{Value, json};

use crate::support::eventually;

type Log = Arc<Mutex<Vec<Request>>>;

pub struct Mock {
    address: SocketAddr,
    log: Log,
}

impl Mock {
    pub fn start() -> Mock {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Mock { address: listener.local_addr().unwrap(), log: Log::default() };
        let log = Arc::clone(&mock.log);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let log = Arc::clone(&log);
                thread::spawn(move || serve(stream, &log));
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request for a completion so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    /// The requests that a submitted message has caused: neither side calls nor tool results.
    pub fn messages(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| !request.side && request.result.is_none()).collect()
    }

    /// Waits for the first submitted message that has this text.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> Request {
        let find = || self.messages().into_iter().find(|request| request.user.contains(text));
        eventually(&format!("the model gets {text:?}"), find)
    }

    /// Waits for the result of the tool call that a message with this text has caused.
    #[track_caller]
    pub fn wait_for_result(&self, text: &str) -> String {
        let find = || self.requests().into_iter().filter(|it| it.user.contains(text)).find_map(|it| it.result);
        eventually(&format!("the model gets the result of {text:?}"), find)
    }
}

/// The path without its query, and the body.
fn read_request(stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body: Vec<u8> = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path.to_owned(), serde_json::from_slice(&body).unwrap_or_default()))
}

fn respond(mut stream: &TcpStream, status: &str, body: Value) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {status}\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n{body}")
}

fn serve(stream: TcpStream, log: &Log) -> io::Result<()> {
    let (path, body) = read_request(&stream)?;
    let dialect = match path.rsplit(['/', ':']).next().unwrap_or_default() {
        "messages" => Dialect::Anthropic,
        "responses" => Dialect::OpenAi,
        "streamGenerateContent" => Dialect::Google,
        "generateContent" => return respond(&stream, "200 OK", dialect::google_chunk(json!({"text": "{}"}), true)),
        "count_tokens" | "countTokens" => {
            return respond(&stream, "200 OK", json!({"input_tokens": 10, "totalTokens": 10}));
        }
        _ => return respond(&stream, "404 Not Found", json!({"error": {"message": "the mock does not have this"}})),
    };
    let request = {
        let mut log = log.lock().unwrap();
        let request = Request::read(log.len(), &body);
        log.push(request.clone());
        request
    };
    let sent = if request.is_refused() {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "refused as asked"}});
        respond(&stream, "400 Bad Request", error)
    } else {
        answer(Answer::begin(&stream, dialect, request.number), &request)
    };
    log.lock().unwrap()[request.number].outcome = if sent.is_ok() { Outcome::Answered } else { Outcome::HungUp };
    sent
}

fn answer(answer: io::Result<Answer<'_>>, request: &Request) -> io::Result<()> {
    let mut answer = answer?;
    if let Some(call) = request.call() {
        return answer.call(&call);
    }
    for tick in 0..request.seconds() * 2 {
        answer.text(&format!("tick{tick}\n\n"))?;
        thread::sleep(Duration::from_millis(500));
    }
    answer.text(&if request.side { json!({"title": "Mock title"}).to_string() } else { request.reply() })?;
    answer.end()
}
