//! `--help`, with the commands grouped by what the user wants to do, and `skill`.

use std::fmt::Write;

use clap::builder::styling::Style;
use clap::{Command, CommandFactory};

use super::context::Context;
use super::grammar::Cli;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Work in sessions", &["attach", "switch", "dashboard", "ls", "new", "open", "show", "detach", "env"]),
    ("Run and type", &["run", "send", "keys", "wait", "pending"]),
    ("Read and search", &["read", "grep", "output", "events", "seen"]),
    ("End and bring back", &["close", "undo", "kill", "restart", "sleep", "restore"]),
    ("Arrange", &["rename", "label", "resize", "tree", "reparent", "workspace", "barrier"]),
    ("Agents and other programs", &["agent", "skill", "tmux", "api", "import", "completions"]),
    ("Operate", &["status", "doctor", "upgrade", "control", "service", "backup", "logs", "shutdown"]),
];

/// The grammar with that help. clap has one list of commands, so the groups are written out.
pub fn grouped() -> Command {
    let (root, mut list): (Command, String) = (Cli::command(), String::new());
    let (heading_style, name_style): (&Style, &Style) =
        (root.get_styles().get_header(), root.get_styles().get_literal());
    for (heading, names) in GROUPS {
        let _ = writeln!(list, "{heading_style}{heading}:{heading_style:#}");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about: String = command.get_about().map(ToString::to_string).unwrap_or_default();
            let _ = writeln!(list, "  {name_style}{:<12}{name_style:#} {about}", command.get_name());
        }
        list.push('\n');
    }
    let options: String = format!("{heading_style}Options:{heading_style:#}\n{{options}}{{after-help}}");
    root.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}"))
}

pub fn skill(context: &Context) -> anyhow::Result<()> {
    let text: String = include_str!("skill.md").replace("{version}", crate::version());
    context.print(&serde_json::json!({"text": text}), |_| text.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let root = Cli::command();
        let mut shown = Vec::from_iter(root.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        shown.sort();
        grouped.sort();
        assert_eq!(grouped, shown);
    }
}
