//! A clean start: what a new session must not inherit from the terminal or the agent that its creator runs in.

use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;

use super::{Environment, Kinds, Plugin};

/// They name one window, pane or instance of a terminal or a multiplexer, and are wrong in any other.
const OF_ONE_TERMINAL: [&str; 33] = [
    "ALACRITTY_LOG",
    "ALACRITTY_SOCKET",
    "ALACRITTY_WINDOW_ID",
    "GHOSTTY_BIN_DIR",
    "GHOSTTY_RESOURCES_DIR",
    "GHOSTTY_SHELL_FEATURES",
    "GNOME_TERMINAL_*",
    "GPG_TTY",
    "ITERM_PROFILE",
    "ITERM_SESSION_ID",
    "KITTY_INSTALLATION_DIR",
    "KITTY_LISTEN_ON",
    "KITTY_PID",
    "KITTY_PUBLIC_KEY",
    "KITTY_SHELL_INTEGRATION",
    "KITTY_WINDOW_ID",
    "KONSOLE_*",
    "SSH_TTY",
    "STY",
    "TERMINATOR_*",
    "TERM_SESSION_ID",
    "TILIX_ID",
    "TMUX",
    "TMUX_PANE",
    "WEZTERM_EXECUTABLE*",
    "WEZTERM_PANE",
    "WEZTERM_UNIX_SOCKET",
    "WINDOWID",
    "WT_PROFILE_ID",
    "WT_SESSION",
    "ZELLIJ",
    "ZELLIJ_PANE_ID",
    "ZELLIJ_SESSION_NAME",
];

/// They tell what a terminal is. An app that draws its own may set them on purpose.
const ABOUT_A_TERMINAL: [&str; 13] = [
    "COLUMNS",
    "INSIDE_EMACS",
    "LC_TERMINAL",
    "LC_TERMINAL_VERSION",
    "LINES",
    "TERMCAP",
    "TERMINAL_EMULATOR",
    "TERM_FEATURES",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "VTE_VERSION",
    "WINDOW",
    "XTERM_*",
];

/// What a kind of agent does to the environment of its tool calls. An entry is `NAME`, `PREFIX*` or `NAME=VALUE`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolCalls {
    /// Variables that only a tool call has.
    marks: Vec<String>,
    /// Variables that it sets for a tool call, and that a user may have too.
    overrides: Vec<String>,
}

fn matches(entry: &str, name: &str, value: &Bytes) -> bool {
    match (entry.split_once('='), entry.strip_suffix('*')) {
        (Some((wanted, text)), _) => wanted == name && text.as_bytes() == value.0,
        (None, Some(prefix)) => name.starts_with(prefix),
        (None, None) => entry == name,
    }
}

fn is_listed(entries: &[impl AsRef<str>], name: &str, value: &Bytes) -> bool {
    entries.iter().any(|entry| matches(entry.as_ref(), name, value))
}

impl ToolCalls {
    fn has_marked(&self, env: &Environment) -> bool {
        env.iter().any(|(name, value)| is_listed(&self.marks, name, value))
    }

    /// Whether nothing says that this environment is not a tool call's. One that cannot be read is empty.
    pub fn may_have(&self, env: &Environment) -> bool {
        self.marks.is_empty() || env.is_empty() || self.has_marked(env)
    }
}

fn callers<'a>(env: &Environment, kinds: &'a Kinds) -> Vec<&'a ToolCalls> {
    let all = kinds.values().map(|kind| kind.tool_calls());
    all.filter(|calls| calls.has_marked(env)).collect()
}

/// Removes what is wrong in any new session, whoever asks for it.
///
/// `ancestors` are the environments of the creator's ancestors, nearest first. The first that is not a tool call's has
/// the user's own values of what the agent has overridden. Without it, those variables are removed.
pub fn clean(env: &mut Environment, kinds: &Kinds, mut ancestors: impl Iterator<Item = Environment>) {
    let agents: Vec<&ToolCalls> = callers(env, kinds);
    if !agents.is_empty() {
        let own: Environment = ancestors.find(|env| callers(env, kinds).is_empty()).unwrap_or_default();
        env.retain(|name, value| {
            if !agents.iter().any(|calls| is_listed(&calls.overrides, name, value)) {
                return !agents.iter().any(|calls| is_listed(&calls.marks, name, value));
            }
            if let Some(original) = own.get(name) {
                value.clone_from(original);
            }
            // A tool call's PATH is better than none.
            own.contains_key(name) || name == "PATH"
        });
    }
    env.retain(|name, value| !is_listed(&OF_ONE_TERMINAL, name, value));
    Plugin::remove_all(env);
}

/// For a creator that only runs in a terminal, and does not draw one.
pub fn forget_terminal(env: &mut Environment) {
    env.retain(|name, value| !is_listed(&ABOUT_A_TERMINAL, name, value));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::Kind;

    fn environment(line: &str) -> Environment {
        let pairs = line.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.into())).collect()
    }

    #[track_caller]
    fn check(line: &str, ancestors: &[&str], expected: &str) {
        let mut env: Environment = environment(line);
        clean(&mut env, Kind::built_in(), ancestors.iter().map(|line| environment(line)));
        assert_eq!(env, environment(expected));
    }

    #[test]
    fn a_users_own_settings_stay() {
        let own = "NO_COLOR=1 PAGER=cat GIT_EDITOR=true AGENT=1 CLAUDE_CODE_USE_BEDROCK=1 CODEX_HOME=/c TMUX_TMPDIR=/t";
        check(&format!("{own} TMUX=x KITTY_PID=1"), &[], own);
    }

    #[test]
    fn what_a_tool_call_has_overridden_is_as_its_user_had_it() {
        let call = "CODEX_THREAD_ID=t CLAUDECODE=1 GIT_EDITOR=true NO_COLOR=1 PAGER=cat GIT_PAGER=delta PATH=/b";
        let ancestors = ["CLAUDECODE=1 GIT_EDITOR=true", "GIT_EDITOR=vi PAGER=most PATH=/a", "NO_COLOR=1"];
        check(call, &ancestors, "GIT_EDITOR=vi PAGER=most GIT_PAGER=delta PATH=/a");
        check(call, &[], "GIT_PAGER=delta PATH=/b");
    }
}
