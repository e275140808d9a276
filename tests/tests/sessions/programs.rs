//! Real programs look the same through a late attach, after a restart of control, as when they are run directly.

use std::fs;

use crate::rig::Tmux;
use crate::support::{Sandbox, pid_of, until};

/// Keys, and text that is on the screen once they have been dealt with.
type Step<'a> = (&'a str, &'a str);

/// `before` is typed while nothing is attached, and `after` through the attach.
fn compare(sandbox: &Sandbox, command: &str, before: &[Step<'_>], after: &[Step<'_>]) {
    let script = format!("echo under the program; {command}; echo it has ended");
    let tmux = Tmux::new(sandbox);
    let direct = tmux.pane("direct", &script);
    sandbox.script("kept", &format!("{script}; exec sleep 600"));
    for (keys, text) in before {
        if !keys.is_empty() {
            direct.press(keys);
            sandbox.text(&["send", "kept", "--", keys]);
        }
        direct.expect(text);
        until(text, || sandbox.text(&["read", "kept"]).contains(text));
    }
    // A stop saves the screen, and a kill leaves it to the journal.
    sandbox.text(&["control", "restart"]);
    sandbox.kill(sandbox.control_pid());
    let late = tmux.pane("late", "$P attach -q kept");
    late.expect_like(&direct, before.last().unwrap().1);
    for (keys, text) in after {
        direct.press(keys);
        late.press(keys);
        late.expect_like(&direct, text);
    }
}

fn write_source(sandbox: &Sandbox) {
    let line = |number: u32| match number % 4 {
        0 => format!("/* line {number}: 日本語 and e\u{301} {} */\n", "a long comment ".repeat(number as usize % 9)),
        1 => format!("int line_{number}(void) {{\n"),
        2 => format!("\treturn puts(\"line {number}\");\n"),
        _ => "}\n".to_owned(),
    };
    fs::write(sandbox.home.join("a.c"), (1..200).map(line).collect::<String>()).unwrap();
}

#[test]
#[ignore = "needs vim and tmux"]
fn vim_looks_the_same() {
    let sandbox = Sandbox::new();
    write_source(&sandbox);
    let settings = "syntax on\nset number cursorline hlsearch laststatus=2 mouse=a ttymouse=sgr background=dark title\n\
                    set titleold=over ttimeoutlen=10\n";
    fs::write(sandbox.home.join("vimrc"), settings).unwrap();
    let before = [("", "line_1("), ("/line_101\r", "line_101("), (":vsplit\rOtyped here", "typed here")];
    let after = [(" and on", "here and on"), ("\x0fG", "line_197("), ("\x0f:qa!\r", "it has ended")];
    compare(&sandbox, "vim -N -n -i NONE -u vimrc a.c", &before, &after);
}

#[test]
#[ignore = "needs less and tmux"]
fn less_looks_the_same() {
    let sandbox = Sandbox::new();
    write_source(&sandbox);
    let before = [("", "line_1("), ("/line_101\r", "line_105("), ("kkk", "line 98")];
    compare(&sandbox, "LESSHISTFILE=- less -N a.c", &before, &[("G", "(END)"), ("q", "it has ended")]);
}

#[test]
#[ignore = "needs htop and tmux"]
fn htop_looks_the_same() {
    let sandbox = Sandbox::new();
    // One sleeping process, and only the columns and meters that stand still.
    let watched = pid_of(&sandbox.json(&["new", "watched", "--", "sleep", "600"]));
    let settings = "fields=0 48 18 1\nsort_key=0\nleft_meters=Hostname\nleft_meter_modes=2\n\
                    right_meters=Blank\nright_meter_modes=2\nhighlight_base_name=1\n";
    fs::write(sandbox.home.join("htoprc"), settings).unwrap();
    let before = [("", "sleep 600"), ("\\sle", "Filter: sle")];
    let after = [("ep", "Filter: sleep"), ("\r", "F10Quit"), ("q", "it has ended")];
    // tmux does not report the colour of a row's erased end. With this terminal type, htop writes blanks there.
    compare(&sandbox, &format!("TERM=screen-256color HTOPRC=htoprc htop -p {watched}"), &before, &after);
}

#[test]
#[ignore = "needs tmux"]
fn bash_looks_the_same() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.home.join("bashrc"), r"HISTFILE=; PS1='\[\e]0;a title\a\e[1;32m\]日本\[\e[m\]> '").unwrap();
    let long = format!("echo {}end\x01\x06\x06", "wrapped ".repeat(12));
    let colours = "seq 40; printf '\\e[4;38;5;208;48;2;1;2;3m%s\\e[m\\n' col{our,d}\r";
    let before = [("", "日本>"), (colours, "cold"), (&long, "wrapped end")];
    let after = [("\x05 $((6*7))\r", "end 42"), ("\x12seq", "reverse-i-search"), ("\x05\x15exit\r", "it has ended")];
    compare(&sandbox, "bash --noprofile --rcfile bashrc", &before, &after);
}

#[test]
#[ignore = "needs fish and tmux"]
fn fish_looks_the_same() {
    let sandbox = Sandbox::new();
    let config = "set -g fish_greeting\nset -g fish_autosuggestion_enabled 0\nset -g fish_color_command blue\n\
                  set -g fish_color_param cyan\nset -g fish_color_quote yellow\nfunction fish_title; echo a title; end\n\
                  function fish_prompt; set_color -o green; echo -n '日本> '; set_color normal; end\n\
                  function fish_right_prompt; set_color red; echo -n right; end\n";
    fs::write(sandbox.home.join("config.fish"), config).unwrap();
    let before = [("", "日本>"), ("seq 1001 1040\r", "1039"), ("echo 'quoted' (math 6 x 7) last", "7) last")];
    let after = [("\r", "quoted 42 last"), ("exit\r", "it has ended")];
    compare(&sandbox, "fish --no-config --private -C 'source config.fish'", &before, &after);
}
