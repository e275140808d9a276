//! Tab, pressed in real shells.

use std::fs;

use crate::rig::Window;
use crate::support::{Sandbox, built};

/// What is typed before Tab, and the session that it has to become.
const NAMES: [(&str, &str); 11] = [
    ("ap", "api/my worker"),
    ("ru", "run $(touch ran) `touch ran`; touch ran"),
    ("it", r#"it's "so" \ *?[a]{b,c} !! #&|<>~"#),
    ("k=v:", "k=v:w@x y"),
    (r"two\ w", "two words"),
    ("'single q", "single quote's $HOME'"),
    (r#""double q"#, r#"double quote! $(touch ran) \ ""#),
    ("é", "été 日本"),
    (r"\$", "$(touch ran)"),
    ("sta", "star*"),
    ("-- -", "-dash"),
];

fn completes_in(shell: &str, arguments: &[&str], setup: &str) {
    let sandbox = Sandbox::new();
    let names = NAMES.iter();
    let mut client = sandbox.client();
    for (_, name) in names.clone() {
        let id = sandbox.json(&["new", "--", "cat"])["id"].take();
        sandbox.text(&["rename", id.as_str().unwrap(), "--", name]);
    }
    let mut command = sandbox.program("setsid");
    command.args(["--ctty", shell]).args(arguments).env("PATH", format!("{}:/usr/bin:/bin", built().display()));
    let window = Window::run(command, (200, 50)).ready();
    let mut count = 0;
    let mut enter = |keys: &str| {
        count += 1;
        window.press(format!("{keys}; printf 'done%s.' {count}\r"));
        window.expect(format!("done{count}."));
    };
    enter(setup);
    for (typed, name) in names {
        enter(&format!("ptykeep lab\t{typed}\t seen=yes"));
        let listed = client.call(&ptykeep_client::api::List::default()).unwrap();
        let session = listed.iter().find(|session| session.name.to_string() == *name).unwrap();
        assert!(session.labels.contains_key("seen"), "{name}: {}", String::from_utf8_lossy(&window.shown()));
    }
    assert!(!sandbox.home.join("ran").exists());

    enter("ptykeep new child --par\tap\t -- cat");
    enter("ptykeep new other --parent=ap\t -- cat");
    let parent = sandbox.show(NAMES[0].1)["id"].take();
    assert_eq!([&sandbox.show("child")["parent"], &sandbox.show("other")["parent"]], [&parent; 2]);
    sandbox.text(&["close", "child"]);
    enter("ptykeep undo \t");
    assert_eq!(sandbox.show("child")["closed"], false);
    fs::write(sandbox.home.join("some file"), "").unwrap();
    enter("ptykeep backup --for\tsom\t");
    assert!(fs::metadata(sandbox.home.join("some file")).unwrap().len() > 0);
    enter("ptykeep cont\tsto\t");
    assert!(sandbox.json(&["status"])["control"].is_null());
}

#[test]
fn bash_completes_commands_options_files_and_any_name() {
    completes_in("bash", &["--norc"], "source <(ptykeep completions bash)");
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_commands_options_files_and_any_name() {
    let setup = "ptykeep completions zsh > _ptykeep; fpath+=($PWD); autoload -U compinit; compinit -u -D";
    completes_in("zsh", &["-f"], setup);
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_commands_options_files_and_any_name() {
    completes_in("fish", &["--no-config", "-i"], "ptykeep completions fish | source");
}

#[test]
fn completing_starts_no_daemon_and_waits_for_none() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.root().join("new");
    let names = |before: &[&str]| sandbox.text(&[&["completions", "fish", "--"], before, &["attach", ""]].concat());
    assert_eq!(names(&[]), "words\n");
    assert!(!sandbox.dir.exists());

    sandbox.text(&["new", "api", "--", "cat"]);
    assert!(names(&[]).starts_with("words\napi\t"));
    assert_eq!(names(&["--ssh", "elsewhere"]), "words\n");
    let control = sandbox.control_pid();
    sandbox.stop(control);
    assert_eq!(names(&[]), "words\n");
    sandbox.signal(control, libc::SIGCONT);
    sandbox.text(&["control", "stop"]);
    assert_eq!(names(&[]), "words\n");
    assert!(sandbox.json(&["status"])["control"].is_null());
}
