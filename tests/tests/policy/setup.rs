//! `agent setup`, on settings files as people keep them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use crate::stand_in::column;
use crate::support::Sandbox;

const JSON: &str = r#"{
  // Mine.
  "model": "m", /* for now */
  "hooks": {
    "SessionStart": [
      { "hooks": [{ "type": "command", "command": "mine" }] }
    ]
  }
}
"#;
const TOML: &str = "# Mine.\nmodel = 'm' # for now\n\n[features]\napps = false\n\n# Last.\n[tui]\nx = 1\n";

fn settings(sandbox: &Sandbox, kind: &str, content: &[u8]) -> PathBuf {
    let path = sandbox.home.join(match kind {
        "codex" => ".codex/config.toml".to_owned(),
        "opencode" => ".config/opencode/plugins/ptykeep.js".to_owned(),
        _ => format!(".{kind}/settings.json"),
    });
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

fn changes(sandbox: &Sandbox, args: &[&str]) -> bool {
    sandbox.json(&[&["agent", "setup"], args].concat())[0]["changed"] == true
}

#[test]
fn it_keeps_entries_comments_and_line_ends_and_remove_undoes_it() {
    let files = [
        ("claude", JSON, "agent report"),
        ("gemini", "{\n\t\"model\": \"m\"\n}\n", "agent report"),
        ("codex", TOML, "daemon_auto_start = false"),
        ("codex", "model = 'm'\n", "daemon_auto_start = false"),
        ("codex", "features.apps = false\n", "daemon_auto_start = false"),
    ];
    for (kind, text, added) in files {
        for before in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let sandbox = Sandbox::new();
            let path = settings(&sandbox, kind, before.as_bytes());
            assert!(changes(&sandbox, &[kind, "--dry-run"]));
            assert_eq!(fs::read_to_string(&path).unwrap(), before);
            assert!(changes(&sandbox, &[kind]) && !changes(&sandbox, &[kind]));
            let after = fs::read_to_string(&path).unwrap();
            assert!(after.contains(added) && text.lines().all(|line| after.contains(line)), "{after}");
            assert_eq!(after.starts_with('\u{feff}'), before.starts_with('\u{feff}'));
            assert!(
                after.split_inclusive('\n').all(|line| line.ends_with("\r\n") == before.contains('\r')),
                "{after:?}"
            );
            assert!(changes(&sandbox, &[kind, "--remove"]) && !changes(&sandbox, &[kind, "--remove"]));
            assert_eq!(fs::read_to_string(&path).unwrap(), before);
            assert!(!sandbox.dir.join("control.sock").exists());
        }
    }
}

#[test]
fn it_writes_through_a_link_and_keeps_the_mode() {
    let sandbox = Sandbox::new();
    let (link, file) = (settings(&sandbox, "claude", b""), sandbox.home.join("dotfile"));
    fs::rename(&link, &file).and_then(|()| symlink("../dotfile", &link)).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    assert!(changes(&sandbox, &["claude"]));
    assert!(link.is_symlink());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let written: serde_json::Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(written["hooks"]["SessionStart"][0]["hooks"][0]["type"], "command");
}

#[test]
fn a_file_that_cannot_be_changed_is_named_and_nothing_changes() {
    let cases: [(&str, &[u8], &str); 8] = [
        ("gemini", b"{\n\"a\": 1\n\"b\": 2}", "it is not JSON"),
        ("gemini", b"[]", "not a JSON object"),
        ("gemini", br#"{"hooks": []}"#, "`hooks` is not an object"),
        ("gemini", b"\xff\xfe{\0}\0", "not UTF-8"),
        ("codex", b"a = 1\nb = ", "on line 2"),
        ("codex", b"features = 1", "`features` is not a table"),
        ("codex", b"features.daemon_auto_start = true", "sets `daemon_auto_start` itself"),
        ("opencode", b"export const Mine = 1", "not the plugin that ptykeep installs"),
    ];
    for (kind, content, why) in cases {
        let sandbox = Sandbox::new();
        let (good, bad) = (settings(&sandbox, "claude", b"{}"), settings(&sandbox, kind, content));
        let refusal = sandbox.fails(2, &["agent", "setup"]);
        assert!(refusal.contains(why) && refusal.contains(bad.to_str().unwrap()), "{refusal}");
        assert_eq!((fs::read(good).unwrap(), fs::read(bad).unwrap()), (b"{}".to_vec(), content.to_vec()));
    }
}

#[test]
fn without_a_kind_it_sets_up_those_that_are_installed() {
    let mut sandbox = Sandbox::new();
    let path = sandbox.home.display().to_string();
    sandbox.env.push(("PATH".to_owned(), path));
    fs::write(sandbox.home.join("opencode"), "").unwrap();
    let own = settings(&sandbox, "codex", b"[features]\ndaemon_auto_start = false\n");
    let done = sandbox.json(&["agent", "setup"]);
    assert_eq!([column(&done, "kind"), column(&done, "changed")], [["codex", "opencode"], ["false", "true"]]);
    let plugin = PathBuf::from(done[1]["file"].as_str().unwrap());
    assert!(plugin.exists());
    sandbox.text(&["agent", "setup", "--remove"]);
    assert!(!plugin.exists() && fs::read_to_string(own).unwrap().contains("daemon_auto_start"));
    assert!(sandbox.fails(2, &["agent", "setup", "aider"]).contains("claude, codex, gemini, opencode"));
}
