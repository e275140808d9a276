use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const TERMCANVAS: &str = include_str!("fixtures/termcanvas.json");
const AGENTMUX: &str = include_str!("fixtures/agentmux.json");
const AGENT_CODE_2: &str = include_str!("fixtures/agent-code-2.json");
const AGENT_CODE_3: &str = include_str!("fixtures/agent-code-3.json");
const CMUX: &str = include_str!("fixtures/cmux.json");
const ORCA: &str = include_str!("fixtures/orca.json");
const TMUX_ROUTER: &str = include_str!("fixtures/tmux-router.json");
const RESURRECT: &str = include_str!("fixtures/resurrect.txt");
const JSON: [&str; 6] = [TERMCANVAS, AGENT_CODE_2, AGENT_CODE_3, CMUX, ORCA, TMUX_ROUTER];

fn read_with(bytes: &[u8], rows: &[u8], from: Option<Format>) -> Result<Inventory, Refusal> {
    read(&Source { path: Path::new("/saved/file"), bytes, agentmux: &|| Some(Ok(rows.to_vec())) }, from)
}

fn of(bytes: impl AsRef<[u8]>) -> Result<Inventory, Refusal> {
    read_with(bytes.as_ref(), AGENTMUX.as_bytes(), None)
}

/// A line for each terminal: workspace, name, directory, and whatever else it has.
fn lines(inventory: &Inventory) -> Vec<String> {
    let line = |it: &ImportedTerminal| {
        let workspace = &inventory.workspaces[it.workspace];
        let parts = [
            workspace.name.clone().or(workspace.root.clone()),
            it.name.clone(),
            it.cwd.as_ref().map(|cwd| cwd.lossy()),
            it.agent.as_ref().map(|agent| format!("{}={}", agent.kind, agent.conversation.as_deref().unwrap_or("?"))),
            it.command.as_ref().map(|command| format!("{command:?}")),
            it.parent.map(|parent| format!("under {parent}")),
            it.hidden.then(|| "hidden".to_owned()),
            it.exit.as_ref().map(|exit| format!("exited {:?}", exit.code)),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join("|")
    };
    inventory.terminals.iter().map(line).collect()
}

#[track_caller]
fn check(text: &str, format: Format, terminals: &[&str], left_out: usize) {
    let inventory = of(text).unwrap();
    assert_eq!(lines(&inventory), terminals);
    assert_eq!((inventory.format, inventory.left_out.len(), inventory.problems), (format, left_out, vec![]));
}

#[test]
fn termcanvas_takes_agents_and_parents_from_its_database() {
    let terminals = [
        "Shop|lead|/srv/shop|claude=conv-1",
        "Shop|worker|/srv/shop/api|codex=?|under 0",
        "Shop|tests|/srv/shop|exited Some(3)",
        "Café|notes|/tmp",
        "Café|notes|/tmp",
    ];
    check(TERMCANVAS, Format::Termcanvas, &terminals, 1);
    let terminals = of(TERMCANVAS).unwrap().terminals;
    assert_ne!(terminals[3].identities, terminals[4].identities, "nodes without keys are never merged");
}

#[test]
fn the_versions_of_agent_code_read_alike() {
    let terminals = [
        "Shop|lead|/srv/shop|claude=conv-1",
        "Shop|/srv/shop",
        "Café|/srv/cafe|codex=conv-3|under 0|hidden",
        "Shop|/srv/shop|opencode=?|under 0|hidden",
    ];
    let first = json!({"workspace": serde_json::from_str::<Value>(AGENT_CODE_2).unwrap()["windows"][0]["workspace"]});
    for text in [&first.to_string(), AGENT_CODE_2, AGENT_CODE_3] {
        check(text, Format::AgentCode, &terminals, 1);
    }
}

#[test]
fn cmux_leaves_out_what_is_remote_or_no_terminal() {
    check(CMUX, Format::Cmux, &["Café|lead|/srv/cafe|claude=conv-1", "Café|quit|/srv/cafe|codex=conv-2"], 3);
}

#[test]
fn cmux_may_have_only_a_resume_binding() {
    let binding = r#""resumeBinding": {"kind": "codex", "checkpointId": "conv-3", "cwd": "/srv/x"}"#;
    let text = CMUX.replace(r#""agent": {"kind": "codex", "sessionId": "conv-2"}"#, binding);
    assert_eq!(lines(&of(text).unwrap())[1], "Café|quit|/srv/x|codex=conv-3");
}

#[test]
fn the_id_of_an_orca_workspace_is_no_part_of_its_path() {
    let text = ORCA.replace("::/srv/café\"", "::/srv/café::workspace:0f8fad5b-d9cb-469f-a165-70867728950e\"");
    assert_ne!(text, ORCA);
    assert_eq!(lines(&of(text).unwrap()), lines(&of(ORCA).unwrap()));
}

#[test]
fn orca_has_a_terminal_for_each_leaf_of_an_open_tab() {
    let terminals = [
        "/srv/café|lead|/srv/café",
        "/srv/café|lead|/srv/café|claude=conv-1",
        "/srv/café|Terminal 2|/srv/café/api|codex=conv-2",
    ];
    check(ORCA, Format::Orca, &terminals, 1);
}

#[test]
fn tmux_router_prefers_the_newest_entry_of_a_document() {
    let terminals =
        ["/srv/café|/srv/café/plan.md|/srv/café", "/srv/café|plan.md|/srv/café", "/srv/shop|docs/notes.md|/srv/shop"];
    check(TMUX_ROUTER, Format::TmuxRouter, &terminals, 0);
    let preferred = Vec::from_iter(of(TMUX_ROUTER).unwrap().terminals.iter().map(|it| it.preferred.is_some()));
    assert_eq!(preferred, [false, true, true]);
}

#[test]
fn the_field_orders_of_resurrect_read_alike() {
    let terminals = [
        "shop|shop:0.0|/srv/my café shop|Line(\"vim notes.md\")",
        "shop|shop:1.2|/tmp|hidden",
        "logs|logs|/var/log|Line(\"tail -f a | grep b\")",
    ];
    check(RESURRECT, Format::Resurrect, &terminals, 0);
    let second = RESURRECT.replace("\tbox\t", "\t").replace("\t:odd title\t", "\t");
    check(&second, Format::Resurrect, &terminals, 0);
    let first = second.replace("\t0\t1\t:*", "\t0\t:name\t1\t:*").replace("\t1\t0\t:-", "\t1\t:0\t0\t:-");
    check(&first, Format::Resurrect, &terminals, 0);
    for untidy in
        [RESURRECT.repeat(2), RESURRECT.replace('\n', "\n\n  the rest of a command\n"), RESURRECT.replace('\n', "\r")]
    {
        check(&untidy, Format::Resurrect, &terminals, 0);
    }
}

/// Every object gets a field that nobody knows, and nulls for some that are optional.
fn pad(text: &str) -> String {
    text.replace("{\"id\"", "{\"later\": [{}], \"startupCwd\": null, \"remote\": null, \"id\"")
        .replace("{\"cwd\"", "{\"later\": 1, \"title\": null, \"cwd\"")
        .replace("[{", "[null, {")
        .replacen('{', "{\"later\": {\"x\": null}, ", 1)
}

#[test]
fn ordinary_variants_read_as_the_clean_file() {
    for text in JSON.into_iter().chain([RESURRECT]) {
        let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
        let variants: [Vec<u8>; 9] = [
            text.replace(": \"terminal\"", ": \" Terminal\"").into(),
            format!("\u{feff}{text}").into(),
            text.replace('\n', "\r\n").into(),
            format!("\n\n{text}\n \n").into(),
            text.trim_end().into(),
            format!("{text}\0\0").into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            pad(text).into(),
        ];
        for (number, variant) in variants.iter().enumerate() {
            let inventory = of(variant).unwrap();
            assert_eq!(lines(&inventory), lines(&of(text).unwrap()), "variant {number}");
            assert_eq!(inventory.problems, [""; 0], "variant {number}");
        }
    }
    let halved = of(CMUX.replace("\"lead\"", r#""lead\ud83d""#)).unwrap();
    assert_eq!(halved.terminals[0].name.as_deref(), Some("lead"));
}

#[test]
fn what_cannot_be_read_is_listed_by_place() {
    let partly = |text: String| of(text).map(|it| (it.terminals.len(), it.problems.join("; "))).unwrap();
    let cases = [
        (RESURRECT.replace("\t1\tbash\t:\n", "\n"), 2, "line 2: it is cut short, or has no directory"),
        (
            CMUX.replace("\"title\": \"quit\"", "\"title\": []"),
            2,
            "windows[0].tabManager.workspaces[0].panels[1].title: it is not text",
        ),
        (RESURRECT.replace("\npane\tlogs", "pane\tlogs"), 1, "line 2: it has a pane's fields after other text"),
        (TMUX_ROUTER.replace("%3", "three"), 2, "docs/notes.md: it has no `pane` like %3"),
        (AGENT_CODE_2.replacen("[{", "[{\"windowId\": \"w0\"}, {", 1), 4, "windows[0]: it has no `workspace`"),
        (
            AGENT_CODE_2.replacen("[{", "[{\"windowId\": \"w1\", \"workspace\": {\"tabs\": []}}, {", 1),
            4,
            "windows[1]: an earlier window has the same `windowId`",
        ),
    ];
    for (text, terminals, problem) in cases {
        assert_eq!(partly(text), (terminals, problem.to_owned()));
    }
    let latin1: Vec<u8> = RESURRECT.chars().map(|c| c as u8).collect();
    assert!(of(latin1).unwrap().problems[0].starts_with("line 1: it is not UTF-8"));
}

#[test]
fn a_refusal_names_its_cause() {
    let nested =
        |depth: usize| format!("{{\"canvases\": [], \"x\": {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(of(nested(128)).is_ok());
    let many = format!("{{\"canvases\": [{{\"terminalNodes\": [{}{{}}]}}]}}", "{},".repeat(MOST_TERMINALS));
    let cases = [
        (nested(129), "nested too deep"),
        (many, "too many entries"),
        (" \n".to_owned(), "empty"),
        (AGENT_CODE_3.replace("\"version\": 3", "\"version\": 4"), "version 4 of the format agent-code"),
        (TERMCANVAS.replace("\"version\": 2", "\"version\": \"3.1.0\""), "version 3.1.0 of the format termcanvas"),
        (r#"{"windows": []}"#.to_owned(), "could be agent-code or cmux"),
        (r#"{"name": "a package"}"#.to_owned(), "no format"),
        (CMUX.replace("\"p3\",", "\"p3\""), "not valid JSON: expected `,` or `}` at line 6"),
        ("pane\tshop\t0".to_owned(), "line 1: it is cut short"),
    ];
    for (text, cause) in cases {
        let refusal = of(text).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(read_with(br#"{"windows": []}"#, b"", Some(Format::Cmux)).is_ok());
    for text in JSON.into_iter().chain([RESURRECT]) {
        let own = of(text).unwrap().format;
        for &other in Format::ALL.iter().filter(|&&format| format != own) {
            assert!(read_with(text.as_bytes(), b"[]", Some(other)).is_err(), "{own} as {other}");
        }
    }
}

#[test]
fn json_that_is_cut_anywhere_is_called_truncated() {
    for text in JSON {
        for cut in 1..text.trim_end().len() {
            assert!(matches!(of(&text.as_bytes()[..cut]), Err(Refusal::Truncated(_))), "{:?}", text.get(..cut));
        }
    }
}

/// Whatever comes out, its indices must be usable.
fn read_every_way(bytes: &[u8], rows: &[u8]) {
    for from in Format::ALL.iter().copied().map(Some).chain([None]) {
        let Ok(inventory) = read_with(bytes, rows, from) else { continue };
        for terminal in &inventory.terminals {
            assert!(terminal.workspace < inventory.workspaces.len() && !terminal.identities.is_empty());
            assert!(terminal.parent.is_none_or(|parent| parent < inventory.terminals.len()));
        }
    }
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(n, item)| pointers(item, format!("{at}/{n}"), all)),
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| pointers(field, format!("{at}/{}", key.replace('/', "~1")), all))
        }
        _ => {}
    }
    all.push(at);
}

type Graft = (prop::sample::Index, prop::sample::Index, Option<Value>);

/// Replaces values with odd ones, or with other parts of the same file.
fn grafted(text: &str, grafts: &[Graft]) -> Vec<u8> {
    let mut value: Value = serde_json::from_str(text).unwrap();
    for (to, from, odd) in grafts {
        let mut all = Vec::new();
        pointers(&value, String::new(), &mut all);
        let new = odd.clone().or_else(|| value.pointer(from.get::<String>(&all)).cloned());
        if let Some((old, new)) = value.pointer_mut(to.get::<String>(&all)).zip(new) {
            *old = new;
        }
    }
    value.to_string().into()
}

fn grafts() -> impl Strategy<Value = Vec<Graft>> {
    let odd = prop_oneof![
        prop::sample::select(vec![
            json!(null),
            json!([]),
            json!({}),
            json!(true),
            json!(-1e300),
            json!("%"),
            json!("")
        ]),
        "\\PC{0,30}".prop_map(Value::from),
        "[-0-9:+TZ.é ]{8,30}".prop_map(Value::from),
        Just(Value::from("é".repeat(3000))),
    ];
    prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), prop::option::of(odd)), 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_values_make_a_reader_panic(text in prop::sample::select(&JSON[..]), in_file in grafts(), in_rows in grafts()) {
        read_every_way(&grafted(text, &in_file), &grafted(AGENTMUX, &in_rows));
    }

    #[test]
    fn no_bytes_make_a_reader_panic(
        text in prop::sample::select([&JSON[..], &[RESURRECT; 4], &[""]].concat()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12usize, prop_oneof![
            prop::collection::vec(any::<u8>(), 0..6),
            "[\t:01\n\\\\\"é]{0,6}".prop_map(String::into_bytes),
        ]), 1..6),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (at, length, new) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..bytes.len().min(at + length), new);
        }
        read_every_way(&bytes, AGENTMUX.as_bytes());
    }
}
