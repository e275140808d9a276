//! What a CLI has asked the model, in any of the three dialects, and what the message tells the mock to do.

use serde_json::{Value, json};

const SHELL_TOOLS: [&str; 4] = ["Bash", "bash", "exec_command", "run_shell_command"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Streaming,
    Answered,
    /// The CLI closed the connection before the answer's end.
    HungUp,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Its place in the log.
    pub number: usize,
    /// The whole of the user's last message, without what the CLI has added.
    pub user: String,
    /// The user's messages before that one, oldest first.
    pub earlier: Vec<String>,
    /// The CLI asks for its own purposes, such as a title, and offers no shell.
    pub side: bool,
    /// The JSON of the tool's result that the request brings.
    pub result: Option<String>,
    pub outcome: Outcome,
    tools: Vec<String>,
}

pub struct Call {
    pub tool: String,
    /// The group that codex has the tool in.
    pub namespace: Option<String>,
    pub arguments: Value,
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A CLI adds its context and its reminders in tags. claude also puts tags around a long paste.
fn is_added(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('<') && text.ends_with('>') && !text.starts_with("<pasted")
}

fn typed_texts(message: &Value) -> Vec<String> {
    let parts = items(&message["content"]).iter().chain(items(&message["parts"]));
    let texts = message["content"].as_str().into_iter().chain(parts.filter_map(|part| part["text"].as_str()));
    texts.filter(|text| message["role"] == "user" && !is_added(text)).map(str::to_owned).collect()
}

fn tool_result(message: &Value) -> Option<String> {
    let is_result = |part: &&Value| {
        part["type"] == "tool_result" || part["type"] == "function_call_output" || part["functionResponse"].is_object()
    };
    let mut parts = items(&message["content"]).iter().chain(items(&message["parts"])).chain([message]);
    parts.find(is_result).map(Value::to_string)
}

impl Request {
    pub(super) fn read(number: usize, body: &Value) -> Request {
        let messages: Vec<&Value> =
            ["messages", "input", "contents"].iter().flat_map(|key| items(&body[key])).collect();
        let declared =
            items(&body["tools"]).iter().flat_map(|it| items(&it["functionDeclarations"]).iter().chain([it]));
        let tools: Vec<String> = declared.filter_map(|tool| tool["name"].as_str()).map(str::to_owned).collect();
        let mut earlier: Vec<String> = messages.iter().flat_map(|message| typed_texts(message)).collect();
        let newest = messages.iter().rfind(|message| message["role"] != "system" && message["role"] != "developer");
        Request {
            number,
            user: earlier.pop().unwrap_or_default(),
            earlier,
            side: !tools.iter().any(|tool| SHELL_TOOLS.contains(&tool.as_str())),
            result: newest.filter(|message| typed_texts(message).is_empty()).and_then(|message| tool_result(message)),
            outcome: Outcome::Streaming,
            tools,
        }
    }

    /// The end of the text that answers this request, and no other.
    pub fn reply(&self) -> String {
        format!("Reply {} is done.", self.number)
    }

    /// The message, unless it has been acted on or is only quoted.
    fn order(&self) -> &str {
        if self.side || self.result.is_some() { "" } else { &self.user }
    }

    /// What stands between `WORD<` and the last `>` of that line, with the place of the word.
    fn argument(&self, word: &str) -> Option<(usize, &str)> {
        let (before, after) = self.order().split_once(&format!("{word}<"))?;
        Some((before.len(), after.lines().next()?.rsplit_once('>')?.0))
    }

    /// Only the first order counts, so a command may have another in it.
    pub(super) fn call(&self) -> Option<Call> {
        let words = ["RUN", "SANDBOXED", "DELEGATE", "TEAMMATE", "ASK"];
        let ((_, text), word) = words.into_iter().filter_map(|word| Some((self.argument(word)?, word))).min()?;
        let wanted: &[&str] = match word {
            "DELEGATE" => &["Agent", "task", "multi_agent_v1"],
            "TEAMMATE" => &["Agent"],
            "ASK" => &["question"],
            _ => &SHELL_TOOLS,
        };
        let tool: &str = self.tools.iter().find(|tool| wanted.contains(&tool.as_str()))?;
        let arguments = match tool {
            "exec_command" if word == "SANDBOXED" => json!({"cmd": text}),
            "exec_command" => json!({"cmd": text, "sandbox_permissions": "require_escalated", "justification": "mock"}),
            "Agent" if word == "TEAMMATE" => json!({"prompt": text, "description": "mock", "name": "mate"}),
            "Agent" => json!({"prompt": text, "description": "mock", "subagent_type": "general-purpose"}),
            "task" => json!({"prompt": text, "description": "mock", "subagent_type": "general"}),
            "multi_agent_v1" => {
                let (tool, namespace) = ("spawn_agent".to_owned(), Some(tool.to_owned()));
                return Some(Call { tool, namespace, arguments: json!({"message": text}) });
            }
            "question" => {
                let options = ["Yes", "No"].map(|label| json!({"label": label, "description": label}));
                json!({"questions": [{"question": text, "header": "Mock", "options": options}]})
            }
            _ => json!({"command": text, "description": "mock"}),
        };
        Some(Call { tool: tool.to_owned(), namespace: None, arguments })
    }

    pub(super) fn is_refused(&self) -> bool {
        self.order().contains("REFUSE")
    }

    pub(super) fn seconds(&self) -> u64 {
        let after = self.order().split_once("SLOW").map_or("", |(_, after)| after);
        after.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }
}
