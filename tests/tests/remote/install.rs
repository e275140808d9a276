//! `--install`, on an account that has no ptykeep.

use std::fs;
use std::path::PathBuf;

use crate::build::write_script;
use crate::network::{Desk, Machine};
use crate::rig::Window;

fn bare(desk: &Desk, shell: &str) -> (Machine, PathBuf) {
    let machine = desk.machine_with_shell(shell, shell);
    let folder = machine.home.join(".local/bin");
    fs::remove_file(&folder).unwrap();
    (machine, folder)
}

fn names(folder: &PathBuf) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// Has the login find this in place of a program.
fn replace(machine: &Machine, program: &str, script: &str) {
    let (own, login) = (machine.home.join("own"), machine.home.join("login"));
    fs::create_dir_all(&own).unwrap();
    write_script(&own.join(program), script);
    write_script(&login, &format!(r#"cd && PATH={}:$PATH exec sh -c "$SSH_ORIGINAL_COMMAND""#, own.display()));
}

#[test]
#[ignore = "needs OpenSSH, fish and tcsh"]
fn it_is_copied_once_and_the_command_runs_whatever_the_shell() {
    let desk = Desk::new();
    for shell in ["sh", "fish", "tcsh"] {
        let (machine, folder) = bare(&desk, shell);
        assert!(desk.fails(5, &["--ssh", shell, "ls"]).contains("--install"));
        desk.json(&["--ssh", shell, "--install", "new", "a", "--", "echo", "--install"]);
        assert_eq!(names(&folder), ["ptykeep", "ptykeep-host"]);
        machine.wait_for("a", "--install");
        let again = desk.run(&["--ssh", shell, "ls", "--install"]);
        assert!(again.status.success() && again.stderr.is_empty(), "{again:?}");
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_person_is_asked() {
    let desk = Desk::new();
    let (machine, folder) = bare(&desk, "sh");
    let mut window = Window::open(&desk, &["--ssh", "sh", "ls"]);
    window.expect("[y/N]");
    window.press("\r");
    assert_eq!((window.status(), names(&folder).len()), (5, 0));
    let window = Window::open(&desk, &["--ssh", "sh", "attach", "a", "--", "sh", "-c", "echo on-$MACHINE; cat"]);
    window.expect("[y/N]");
    window.press("y\r");
    window.expect("on-sh");
    assert_eq!(machine.show("a")["liveness"], "live");
}

#[test]
#[ignore = "needs OpenSSH"]
fn upgrade_sends_the_build_under_running_sessions() {
    let desk = Desk::new();
    let (machine, folder) = bare(&desk, "sh");
    let pid = machine.script("a", "exec cat")["pid"].clone();
    let (control, on_path) = (machine.control_pid(), machine.home.join("own/ptykeep"));
    replace(&machine, "ptykeep", "echo ptykeep 99.0.0");
    desk.run(&["--ssh", "sh", "upgrade", "--install"]);
    assert!(fs::read_to_string(&on_path).unwrap().contains("99.0.0"));
    replace(&machine, "ptykeep", "echo ptykeep 0.0.1");
    desk.json(&["--ssh", "sh", "upgrade", "--install"]);
    assert!(machine.control_pid() != control && machine.show("a")["pid"] == pid && !folder.exists());
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_machine_that_cannot_take_it_gets_nothing() {
    let desk = Desk::new();
    let (machine, folder) = bare(&desk, "sh");
    let refusal = || desk.fails(1, &["--ssh", "sh", "--install", "ls"]);
    fs::write(&folder, "").unwrap();
    assert!(refusal().contains("nothing was installed on sh: mkdir"));
    fs::remove_file(&folder).unwrap();
    // No file can grow past 100 kB, as on a disk that is nearly full.
    replace(&machine, "tar", r#"trap '' XFSZ; ulimit -f 200; exec /bin/tar "$@""#);
    assert!(refusal().contains("nothing was installed on sh: /bin/tar"));
    replace(&machine, "uname", "echo Linux riscv64");
    assert!(refusal().contains("sh is Linux riscv64"));
    assert_eq!(names(&folder), [""; 0]);
}
