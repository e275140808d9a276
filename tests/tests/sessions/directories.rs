//! A session is where its user last was, by the path that they know.

use std::fs;

use crate::support::{Sandbox, until};

#[test]
fn a_session_is_where_its_innermost_shell_is() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.home.join("sub")).unwrap();
    sandbox.json(&["new", "a"]);
    for (line, text) in
        [("PS1=$((6 * 7))x bash --norc", "42x"), ("cd sub; (cd /; sh -c 'echo $((6 * 8))x; exec sleep 600'; :)", "48x")]
    {
        sandbox.json(&["send", "a", line, "--enter"]);
        sandbox.wait_for("a", text);
    }
    assert_eq!(sandbox.show("a")["cwd"], sandbox.home.join("sub").to_str().unwrap());
}

/// A home in which `link é` leads to `deep/real`, which has `sub`.
fn with_a_link() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.home.join("deep/real/sub")).unwrap();
    std::os::unix::fs::symlink("deep/real", sandbox.home.join("link é")).unwrap();
    sandbox
}

#[track_caller]
fn assert_goes_to(sandbox: &Sandbox, name: &str, line: &str, path: &str) {
    sandbox.json(&["send", name, line, "--enter"]);
    until(line, || sandbox.show(name)["cwd"] == sandbox.home.join(path).to_str().unwrap());
}

#[test]
fn a_path_through_a_link_is_learnt_from_the_start_a_report_a_title_or_a_job() {
    let sandbox = with_a_link();
    let shell = |name: &str, cwd: &str| sandbox.json(&["new", name, "--cwd", cwd, "--", "bash", "--norc"]);
    assert_eq!(shell("start", "./deep/../link é")["cwd"], sandbox.home.join("link é").to_str().unwrap());
    assert_goes_to(&sandbox, "start", "cd sub", "link é/sub");
    assert_goes_to(&sandbox, "start", "cd ~/deep", "deep");
    for (name, then) in [
        ("report", r"printf '\033]7;file://host%s/link%%20%%C3%%A9/sub\a' ~"),
        ("title", r"PS1='\[\e]0;\u@\h: \w\a\]$ '"),
        ("job", "sleep 600"),
    ] {
        shell(name, ".");
        assert_goes_to(&sandbox, name, &format!("cd link*/sub; {then}"), "link é/sub");
    }
    // What does not lead there is not believed.
    assert_goes_to(&sandbox, "report", "cd ~/deep", "deep");
}

#[test]
fn a_restored_shell_knows_its_directory_by_the_same_path() {
    let sandbox = with_a_link();
    sandbox.json(&["new", "a", "--", "bash", "--norc"]);
    assert_goes_to(&sandbox, "a", r"cd link*; PS1='\[\e]0;\u@\h:\w\a\]$ '", "link é");
    until("it is recorded", || {
        fs::read_to_string(sandbox.dir.join("store.backup")).is_ok_and(|it| it.contains("link"))
    });
    sandbox.kill_all_daemons();
    sandbox.json(&["restore"]);
    sandbox.json(&["send", "a", "echo \"at $PWD.\"", "--enter"]);
    sandbox.wait_for("a", &format!("at {}/link é.", sandbox.home.display()));
}
