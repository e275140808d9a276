//! Seeded sequences of commands, with both servers' whole state compared after each.

use ptykeep_drill::rig::Random;

use crate::rig::differences;

const STATE: &str = "tmux list-panes -a -F '#{session_id} #S #{window_id} #I #W#F #{window_layout} #D #P #{pane_active}#{pane_last} #{@o}'";
/// The server stays, so that no command meets it while it ends.
const FIRST: &str = r"tmux start \; set -s exit-empty off \; set -g automatic-rename off \; new -d -s a cat";

/// Each `<NAME>` is replaced with one of that name's choices.
const COMMANDS: &str = "new -d -s <name> cat|new -d <size> cat|neww <d> <where> -t <index> cat|neww <d> -n <name> -P -t <session>: cat\
    |splitw <d> <axis> <length> -t <pane> cat|splitw <d> <axis> -b <length> -P -t <pane> cat|splitw <axis> -t <pane> cat\
    |splitw <axis> -t <pane> cat|killp -t <pane>|killw -t <window>|kill-session -t <session>|rename -t <session> <name>\
    |renamew -t <window> <name>|selectp -t <pane>|selectw -t <window>|lastp -t <window>|<step> -t <session>|selectl -t <window> <layout>\
    |resizep -t <pane> <resize>|resizew -t <window> <size>|respawnp -k -t <pane>|set <scope> -t <pane> @o <name>|set -u <scope> -t <pane> @o\
    |show <scope> -t <pane> @o|set -t <session> renumber-windows|set -g base-index <digit>|has -t <session>|lsw -t <session>\
    |display -p -t <pane> '#D #{pane_left},#{pane_top} #{pane_width}x#{pane_height}'|setenv -t <session> V <name>|showenv -t <session> V\
    |setb <name>|setb -b <name> text|deleteb|lsb";
const CHOICES: [(&str, &str); 15] = [
    ("<pane>", "%<digit>|%<digit>|<window>|<window>.<digit>|<window>.+|<window>.-|:.<digit>|<session>"),
    ("<index>", "<session>:|<session>:<digit>|<window>"),
    (
        "<window>",
        "@<digit>|<session>:|<session>:|<session>:<digit>|<session>:<name>|<session>:+|<session>:-|<session>:^|<digit>",
    ),
    ("<session>", r"a|a|a|<name>|=<name>|\$<digit>|<digit>"),
    ("<name>", "a|ab|b|c"),
    ("<digit>", "0|0|1|1|2|3|4|5"),
    ("<size>", "-x 100 -y 30|-x 61 -y 17|-x 200"),
    ("<d>", "-d|"),
    ("<where>", "-a|-b|-k|"),
    ("<axis>", "-h|-v"),
    ("<length>", "-l 5|-l 70%|-p 30|"),
    ("<step>", "next|prev|last"),
    ("<layout>", "even-horizontal|even-vertical|main-horizontal|main-vertical|tiled"),
    ("<resize>", "-L 3|-R|-U 2|-D 40|-x 30%|-x 20|-y 7"),
    ("<scope>", "-p|-w|-g|"),
];

fn sequence(seed: u64) -> Vec<String> {
    let mut random = Random(seed);
    let mut pick = |choices: &'static str| {
        choices.split('|').nth(random.below(choices.split('|').count() as u64) as usize).unwrap()
    };
    let mut command = || {
        let mut line = pick(COMMANDS).to_owned();
        while let Some((name, choices)) = CHOICES.iter().find(|(name, _)| line.contains(name)) {
            line = line.replacen(name, pick(choices), 1);
        }
        format!("tmux {line}; echo $?; {STATE}")
    };
    [FIRST.to_owned()].into_iter().chain((0..60).map(|_| command())).collect()
}

/// `PTYKEEP_SEEDS=0..500` runs more.
#[test]
#[ignore = "needs tmux 3.6a"]
fn seeded_sequences_give_the_same() {
    let seeds = std::env::var("PTYKEEP_SEEDS").unwrap_or("0..12".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let first_difference = |seed: u64| {
        let lines = sequence(seed);
        let (step, difference) = differences(lines.iter().map(String::as_str)).next()?;
        Some(format!("seed {seed}, step {step}: {}", difference.replace(STATE, "")))
    };
    let found: String = (first.parse().unwrap()..end.parse().unwrap()).filter_map(first_difference).collect();
    assert!(found.is_empty(), "{found}");
}
