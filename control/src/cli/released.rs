//! Holds a command line to the list of all that it has ever offered. The drill's is checked with this file too.

use std::collections::BTreeSet;
use std::path::Path;

use clap::{Arg, Command};

/// A line for each thing that a script can rely on, hidden ones included: other builds call those.
fn offers(command: &Command, path: &str, lines: &mut BTreeSet<String>) {
    let is_root = !path.contains(' ');
    let is_own = |arg: &&Arg| is_root || !(arg.is_global_set() || arg.get_long() == Some("help"));
    lines.insert(path.to_owned());
    for arg in command.get_arguments().filter(is_own) {
        let longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        let mut names: Vec<String> = longs.map(|long| format!("--{long}")).collect();
        names.extend(arg.get_short().map(|short| format!("-{short}")));
        names.extend(arg.get_index().map(|index| format!("#{index}")));
        for name in names {
            let takes_value = arg.get_action().takes_values();
            lines.insert(format!("{path} {name}{}", if takes_value && !arg.is_positional() { "=" } else { "" }));
            let values = if takes_value { arg.get_possible_values() } else { Vec::new() };
            lines.extend(values.iter().map(|value| format!("{path} {name}={}", value.get_name())));
            lines.extend(arg.is_required_set().then(|| format!("{path} requires {name}")));
        }
    }
    for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
        for name in [inner.get_name()].into_iter().chain(inner.get_all_aliases()) {
            offers(inner, &format!("{path} {name}"), lines);
        }
    }
}

fn listing(mut command: Command) -> BTreeSet<String> {
    let mut lines: BTreeSet<String> = BTreeSet::new();
    command.build();
    offers(&command, command.get_name(), &mut lines);
    lines
}

/// What is gone, and what a command that was there requires anew.
fn breaks<'a>(old: &'a BTreeSet<String>, new: &'a BTreeSet<String>) -> Vec<&'a String> {
    let is_new_demand = |line: &&String| line.split_once(" requires ").is_some_and(|(path, _)| old.contains(path));
    let gone = old.difference(new).filter(|line| !line.contains(" requires "));
    gone.chain(new.difference(old).filter(is_new_demand)).collect()
}

pub fn check(command: Command) {
    let file = format!("shared/golden/{}.txt", command.get_name());
    let (path, new) = (Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(&file), listing(command));
    let old: BTreeSet<String> = std::fs::read_to_string(&path).unwrap_or_default().lines().map(Into::into).collect();
    assert_eq!(breaks(&old, &new), [] as [&String; 0], "this would break scripts");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, new.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    } else {
        assert!(old == new, "{file} is stale: run `UPDATE_SCHEMA=1 cargo test --workspace --lib released`");
    }
}

#[test]
fn what_is_gone_or_newly_required_is_a_break_and_an_addition_is_none() {
    let with = |name: &'static str, arg: Arg| listing(Command::new("x").subcommand(Command::new(name).arg(arg)));
    let flag = || Arg::new("a").long("all").short('a').value_parser(["yes", "no"]);
    let old = with("ls", flag());
    for (new, first) in [
        (with("list", flag()), Some("x ls")),
        (with("ls", flag().long("every")), Some("x ls --all=")),
        (with("ls", flag().short(None)), Some("x ls -a=")),
        (with("ls", flag().value_parser(["yes"])), Some("x ls --all=no")),
        (with("ls", flag().required(true)), Some("x ls requires --all")),
        (with("ls", flag().long("every").alias("all").value_parser(["yes", "no", "ask"])), None),
    ] {
        assert_eq!(breaks(&old, &new).first().map(|line| line.as_str()), first);
    }
}
