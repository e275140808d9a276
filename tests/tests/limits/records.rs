//! What a record may hold, and all of them together.

use ptykeep_api::limits;
use serde_json::{Value, json};

use crate::rig::{MIB, Rig, Setup, USUAL, assert_edge, assert_refused, capped, text};

#[test]
pub fn names_and_tags() {
    capped(USUAL, |rig| {
        assert_edge(limits::NAME, |length| rig.sleeper(&text(length)));
        for field in ["app", "workspace", "project", "view_key"] {
            assert_edge(limits::TAG, |length| {
                rig.control.call("session.new", json!({"command": ["/bin/true"], field: text(length)}))
            });
        }
        for field in ["project", "agent_name"] {
            assert_edge(limits::TAG, |length| {
                rig.apply(
                    "app",
                    json!([{"name": "w", "views": [{"key": "k", "session": "bystander", field: text(length)}]}]),
                )
            });
        }
        assert_edge(limits::TAG, |length| {
            rig.apply("app", json!([{"name": "w", "project": text(length), "views": []}]))
        });
        assert_edge(limits::ROOT, |length| rig.apply("app", json!([{"name": "w", "root": text(length), "views": []}])));
    });
}

#[test]
pub fn a_conversations_id() {
    let config = "[agents.stand-in]\nstart = ['/bin/true']\nresume = ['/bin/true', '{conversation}']";
    capped(Setup { config, ..USUAL }, |rig| {
        assert_edge(limits::CONVERSATION, |length| {
            rig.control.call("session.new", json!({"agent": "stand-in", "conversation": "é".repeat(length)}))
        });
    });
}

#[test]
pub fn labels() {
    capped(USUAL, |rig| {
        for name in ["few", "many"] {
            drop(rig.sleeper(name).unwrap());
        }
        let mut label =
            |name, labels: Value| rig.control.call("session.label", json!({"session": name, "labels": labels}));
        assert_edge(limits::LABEL_KEY, |length| label("few", json!({text(length): "v"})));
        assert_edge(limits::LABEL_VALUE, |length| label("few", json!({"k": text(length)})));
        assert_edge(limits::LABELS, |count| label("many", (0..count).map(|key| (key.to_string(), "v")).collect()));
        assert_refused(limits::LABELS, "bad-input", label("many", json!({"another": "v"})));
        label("many", json!({"0": "", "another": "v"})).unwrap();
    });
}

#[test]
pub fn views_and_their_data() {
    capped(USUAL, |rig| {
        assert_edge(limits::VIEW_DATA, |length| {
            let view = json!({"key": "k", "session": "bystander", "data": text(length - 2)});
            rig.apply("app", json!([{"name": "w", "views": [view]}]))
        });
        rig.sleeper("viewed").unwrap();
        let open = |app: usize| json!({"session": "viewed", "app": app.to_string()});
        rig.control.all("session.open", (1..limits::VIEWS.most).map(open));
        assert_refused(limits::VIEWS, "conflict", rig.control.call("session.open", open(0)));
        let listing = json!([{"name": "w", "views": [{"key": "k", "session": "viewed"}]}]);
        assert_refused(limits::VIEWS, "conflict", rig.apply("another", listing));
        rig.control.ok("session.close", open(1));
        assert_eq!(rig.control.ok("session.open", open(1))["views"].as_array().unwrap().len(), limits::VIEWS.most);
    });
}

#[test]
pub fn workspaces() {
    capped(Setup { memory: 768 * MIB, ..USUAL }, |rig| {
        let listing = |count: usize| (0..count).map(|name| json!({"name": name.to_string(), "views": []})).collect();
        // The bystander has one.
        assert_refused(limits::WORKSPACES, "failed", rig.apply("app", listing(limits::WORKSPACES.most)));
        rig.apply("app", listing(limits::WORKSPACES.most - 1)).unwrap();
        for (method, params) in [
            ("session.new", json!({"workspace": "more"})),
            ("session.open", json!({"session": "bystander", "app": "app", "workspace": "more"})),
            ("workspace.resize", json!({"workspace": "more", "size": {"cols": 80, "rows": 24}})),
        ] {
            assert_refused(limits::WORKSPACES, "failed", rig.control.call(method, params));
        }
        rig.sleeper("in one that exists").unwrap();
    });
}

#[test]
pub fn all_records_together() {
    assert_eq!(limits::records_size(limits::DISK_SIZE.most), limits::RECORDS_SIZE);
    capped(Setup { config: "disk_size = '256MiB'", memory: 384 * MIB, ..USUAL }, |rig| {
        let (limit, id) = (limits::RECORDS_SIZE.at(16 * MIB), &mut 0);
        let mut queue = |rig: &mut Rig<'_>, length: usize| {
            *id += 1;
            let input = json!({"session": "full", "text": text(length), "id": id.to_string(), "idle_ms": 600_000});
            rig.control.call("session.queue", input)
        };
        rig.sleeper("full").unwrap();
        let back = json!({"session": "back", "app": "ide", "workspace": "own", "command": ["/bin/cat"]});
        rig.control.ok("session.open", back.clone());
        queue(rig, 8 * MIB).and_then(|_| queue(rig, 8 * MIB - 10_000)).unwrap();
        assert_refused(limit, "failed", queue(rig, 9000));
        while queue(rig, 1).is_ok() {}
        // It is the store that knows.
        rig.without_control(|_| {});
        assert_refused(limit, "failed", rig.sleeper("more"));
        let view = json!({"key": "k", "session": "full", "data": text(1000)});
        assert_refused(limit, "failed", rig.apply("app", json!([{"name": "w", "views": [view]}])));
        assert_eq!(rig.sandbox.events().last().unwrap()["type"], "reaping-withheld");
        // Its workspace goes with its view, and has to come back.
        rig.control.ok("session.close", json!({"session": "back"}));
        while queue(rig, 1).is_ok() {}
        assert_eq!(rig.control.ok("session.open", back)["closed"], false);
        for (method, params) in [
            ("session.label", json!({"session": "full", "labels": {"k": text(1000)}})),
            ("barrier.begin", json!({"app": text(1000)})),
        ] {
            assert_refused(limit, "failed", rig.control.call(method, params));
        }
        for method in ["session.open", "session.send", "session.close", "session.undo"] {
            rig.control.ok(method, json!({"session": "full"}));
        }
        rig.control.ok("session.pending", json!({"session": "full", "cancel": "2"}));
        rig.sleeper("more").unwrap();
    });
}
