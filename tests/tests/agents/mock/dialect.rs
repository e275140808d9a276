//! One streamed answer, as server-sent events in the dialect that the CLI speaks.

use std::io::{self, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::request::Call;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// claude and opencode.
    Anthropic,
    /// codex.
    OpenAi,
    /// gemini.
    Google,
}

pub struct Answer<'a> {
    stream: &'a TcpStream,
    dialect: Dialect,
    number: usize,
    /// The text so far.
    said: String,
}

pub fn google_chunk(part: Value, is_last: bool) -> Value {
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": is_last.then_some("STOP")});
    json!({"candidates": [candidate], "usageMetadata": {"totalTokenCount": 20}})
}

fn usage() -> Value {
    json!({"input_tokens": 10, "output_tokens": 10, "total_tokens": 20})
}

impl Answer<'_> {
    pub fn begin(mut stream: &TcpStream, dialect: Dialect, number: usize) -> io::Result<Answer<'_>> {
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
        let mut answer = Answer { stream, dialect, number, said: String::new() };
        match dialect {
            Dialect::Anthropic => {
                let id = answer.id("msg");
                let message = json!({
                    "id": id, "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage(),
                });
                answer.send(json!({"type": "message_start", "message": message}))?;
            }
            Dialect::OpenAi => {
                answer.send(json!({"type": "response.created", "response": {"id": answer.id("resp")}}))?
            }
            Dialect::Google => {}
        }
        Ok(answer)
    }

    fn id(&self, prefix: &str) -> String {
        format!("{prefix}_{}", self.number)
    }

    fn send(&mut self, event: Value) -> io::Result<()> {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        self.stream.write_all(format!("{name}data: {event}\n\n").as_bytes())
    }

    fn openai_message(&self, content: Value) -> Value {
        json!({"type": "message", "role": "assistant", "id": self.id("msg"), "content": content})
    }

    pub fn text(&mut self, text: &str) -> io::Result<()> {
        let is_first = self.said.is_empty();
        self.said.push_str(text);
        match self.dialect {
            Dialect::Anthropic => {
                if is_first {
                    let block = json!({"type": "text", "text": ""});
                    self.send(json!({"type": "content_block_start", "index": 0, "content_block": block}))?;
                }
                let delta = json!({"type": "text_delta", "text": text});
                self.send(json!({"type": "content_block_delta", "index": 0, "delta": delta}))
            }
            Dialect::OpenAi => {
                if is_first {
                    self.send(json!({"type": "response.output_item.added", "item": self.openai_message(json!([]))}))?;
                }
                self.send(json!({"type": "response.output_text.delta", "delta": text}))
            }
            Dialect::Google => self.send(google_chunk(json!({"text": text}), false)),
        }
    }

    /// Ends an answer that has had some text.
    pub fn end(mut self) -> io::Result<()> {
        match self.dialect {
            Dialect::Anthropic => self.end_anthropic("end_turn"),
            Dialect::OpenAi => {
                self.end_openai(self.openai_message(json!([{"type": "output_text", "text": self.said}])))
            }
            Dialect::Google => self.send(google_chunk(json!({"text": ""}), true)),
        }
    }

    /// Makes a tool call the whole answer.
    pub fn call(mut self, Call { tool, namespace, arguments }: &Call) -> io::Result<()> {
        match self.dialect {
            Dialect::Anthropic => {
                let block = json!({"type": "tool_use", "id": self.id("toolu"), "name": tool, "input": {}});
                self.send(json!({"type": "content_block_start", "index": 0, "content_block": block}))?;
                let delta = json!({"type": "input_json_delta", "partial_json": arguments.to_string()});
                self.send(json!({"type": "content_block_delta", "index": 0, "delta": delta}))?;
                self.end_anthropic("tool_use")
            }
            Dialect::OpenAi => self.end_openai(json!({
                "type": "function_call", "call_id": self.id("call"), "name": tool, "namespace": namespace,
                "arguments": arguments.to_string(),
            })),
            Dialect::Google => {
                self.send(google_chunk(json!({"functionCall": {"name": tool, "args": arguments}}), true))
            }
        }
    }

    fn end_anthropic(&mut self, reason: &str) -> io::Result<()> {
        self.send(json!({"type": "content_block_stop", "index": 0}))?;
        self.send(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage()}))?;
        self.send(json!({"type": "message_stop"}))
    }

    fn end_openai(&mut self, item: Value) -> io::Result<()> {
        self.send(json!({"type": "response.output_item.done", "item": item}))?;
        self.send(json!({"type": "response.completed", "response": {"id": self.id("resp"), "usage": usage()}}))
    }
}
