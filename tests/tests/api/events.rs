use ptykeep_client::api::ListEvents;
use ptykeep_client::{Client, Dir, Events, Notice};
use serde_json::{Value, json};

use crate::caller::{Caller, script};
use crate::support::Sandbox;

fn next_event(caller: &mut Caller) -> Value {
    let (name, mut params) = caller.notification();
    assert_eq!(name, "events.event");
    params["event"].take()
}

#[test]
fn a_subscription_gives_each_event_once_through_a_crash_and_resumes_by_seq() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "exec sleep 600");
    let mut caller = Caller::new(&sandbox);
    let since = caller.call("events.subscribe", json!({}))["since"].as_u64().unwrap();
    sandbox.text(&["label", "a", "k=1"]);
    sandbox.kill(sandbox.control_pid());
    sandbox.text(&["rename", "a", "b"]);
    let logged: Vec<Value> =
        sandbox.events().into_iter().filter(|event| event["seq"].as_u64().unwrap() > since).collect();
    assert_eq!((&logged[0]["type"], &logged.last().unwrap()["type"]), (&json!("labelled"), &json!("renamed")));
    assert_eq!(logged.iter().map(|_| next_event(&mut caller)).collect::<Vec<Value>>(), logged);
    caller.call("events.unsubscribe", json!({"subscription": 1}));
    caller.call("session.label", json!({"session": "b", "labels": {"k": "2"}}));
    assert_eq!(caller.finish(), [] as [Value; 0]);

    let mut caller = Caller::new(&sandbox);
    caller.ask("events.subscribe", json!({"since": logged.last().unwrap()["seq"]}));
    let said = caller.finish();
    assert_eq!((said.len(), &said[1]["params"]["event"]["type"]), (2, &json!("labelled")));
}

#[test]
fn a_subscriber_that_falls_behind_the_log_is_told_so() {
    let sandbox = Sandbox::new();
    let (mut slow, mut busy) = (Caller::new(&sandbox), Caller::new(&sandbox));
    slow.call("events.subscribe", json!({}));
    busy.call("session.new", script("a", "exec sleep 600"));
    let mut client = Client::new(Dir::at(&sandbox.dir).unwrap(), &sandbox.executable);
    // The log keeps 10,000, and the pipe and one piece hold about 1,500.
    for number in 0..13_000 {
        let which = "a".parse::<ptykeep_client::Target>().unwrap().into();
        client
            .call(&ptykeep_client::api::Label { which, labels: [("n".to_owned(), number.to_string())].into() })
            .unwrap();
    }
    let last = sandbox.events().pop().unwrap();
    let (mut gaps, mut seq) = (0, None);
    while seq != last["seq"].as_u64() {
        match slow.notification() {
            (name, _) if name == "events.gap" => (gaps, seq) = (gaps + 1, None),
            (_, params) => {
                let next = params["event"]["seq"].as_u64().unwrap();
                assert!(seq.replace(next).is_none_or(|before| next == before + 1), "a silent gap before {next}");
            }
        }
    }
    assert_eq!(gaps, 1);
    for since in [0, 1 << 40] {
        assert_eq!(
            Events::subscribe(client.clone(), &ListEvents::default().since(since)).unwrap().recv().unwrap(),
            Notice::Gap
        );
    }
}

#[test]
fn a_host_that_falls_silent_and_answers_again_makes_one_event_each() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "exec sleep 600");
    let (host, mut caller) = (sandbox.host_pid(), Caller::new(&sandbox));
    caller.call("events.subscribe", json!({}));
    sandbox.stop(host);
    for _ in 0..2 {
        assert_eq!(sandbox.json(&["show", "a"])["liveness"], "unverifiable");
    }
    assert_eq!(next_event(&mut caller)["type"], "host-silent");
    sandbox.signal(host, libc::SIGCONT);
    assert_eq!(next_event(&mut caller)["type"], "host-answering");
}

#[test]
fn an_unsubscribe_in_the_batch_that_subscribes_is_refused_and_not_silently_lost() {
    let sandbox = Sandbox::new();
    sandbox.script("a", "exec sleep 600");
    let mut caller = Caller::new(&sandbox);
    let unsubscribe = json!({"id": 2, "method": "events.unsubscribe", "params": {"subscription": 1}});
    caller.say(json!([{"id": 1, "method": "events.subscribe"}, unsubscribe]).to_string().as_bytes());
    let answers = caller.response();
    assert_eq!(answers[0]["result"]["subscription"], 1);
    assert_eq!(answers[1]["error"]["data"]["code"], "not-found");
    sandbox.text(&["label", "a", "k=1"]);
    assert_eq!(next_event(&mut caller)["type"], "labelled");
    // Once it exists, a batch ends it before the batch's next request.
    let label = json!({"id": 3, "method": "session.label", "params": {"session": "a", "labels": {"k": "2"}}});
    caller.say(json!([unsubscribe, label]).to_string().as_bytes());
    assert_eq!(caller.response()[0]["result"], json!({}));
    assert_eq!(caller.finish(), [] as [Value; 0]);
}
