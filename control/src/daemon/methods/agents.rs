//! `agent.report` and `agent.find`.

use std::collections::BTreeMap;
use std::path::Path;

use ptykeep_api::{Code, Conversation, Conversations, Done, Error, FindConversations, Report};

use super::Key;
use crate::agents::stores::Store;
use crate::agents::{Kind, check_conversation, processes};
use crate::core::Core;
use crate::daemon::{Handle, environment};
use crate::sys;
use crate::time::Now;

pub async fn report(handle: &Handle, params: Report, key: Key<'_>) -> Result<Done, Error> {
    let conversation = Some(params.conversation).filter(|id| !id.is_empty());
    conversation.iter().try_for_each(|id| check_conversation(id))?;
    let found = handle.find(&ptykeep_api::name::Target::Id(params.session).into()).await?;
    let mut daemon = handle.get();
    if let Some(done) = daemon.core.reply(key) {
        return daemon.commit().map(|()| done);
    }
    let (record, kinds) = (daemon.core.find_id(found.id)?, &daemon.core.config().agents);
    let outside =
        || Code::Conflict.error(format!("this process is not inside {}, so its report was not taken", record.name));
    let leader = record.run.leader.filter(|_| record.run.ended.is_none());
    let chain = leader.and_then(|leader| processes::ancestry(params.pid, leader)).ok_or_else(outside)?;
    let reporter = processes::reporter(&chain, kinds).ok_or_else(outside)?;
    if reporter.nested {
        return Ok(Done {});
    }
    // Two kinds may share a program, and then the session's own is meant.
    let own = Core::agent(record).map(|agent| agent.kind);
    let is_seen = |kind: &String| {
        chain.iter().any(|process| kinds.get(kind).is_some_and(|kind| kind.is_program_of(&process.argv)))
    };
    let kind = params.kind.or(own.clone().filter(is_seen)).or(reporter.kind).or(own).or(params.likely_kind);
    let kind = kind.ok_or_else(|| Code::BadInput.error("cannot tell which kind of agent this is: give `--kind`"))?;
    environment::kind(kinds, &kind)?;
    let cwd = sys::directory_of(reporter.process.pid).map(Into::into);
    daemon.core.handle_report(found.id, (kind, conversation), (reporter.process, cwd), Now::read());
    daemon.core.note_reply(key, &Done {});
    daemon.watch_agent(found.id);
    daemon.commit().map(|()| Done {})
}

fn matches(conversation: &Conversation, params: &FindConversations) -> bool {
    let fields = [Some(&conversation.conversation), conversation.title.as_ref(), conversation.cwd.as_ref()];
    let has_text =
        |text: &String| fields.iter().flatten().any(|field| field.to_lowercase().contains(&text.to_lowercase()));
    let is_below = |cwd: &String| conversation.cwd.as_ref().is_some_and(|own| Path::new(own).starts_with(cwd));
    params.text.as_ref().is_none_or(has_text) && params.cwd.as_ref().is_none_or(is_below)
}

pub async fn find(handle: &Handle, params: FindConversations, _: Key<'_>) -> Result<Conversations, Error> {
    let mut stores: BTreeMap<String, Store> = BTreeMap::new();
    // A configured kind that replaces a built-in one, and names no store, is searched in the built-in one's.
    for (name, kind) in Kind::built_in().iter().chain(&handle.get().core.config().agents) {
        stores.extend(kind.store().map(|store| (name.clone(), store.clone())));
    }
    if let Some(kind) = params.kind.as_ref().filter(|kind| !stores.contains_key(*kind)) {
        let known = stores.into_keys().collect::<Vec<String>>().join(", ");
        return Err(Code::BadInput.error(format!("bad kind {kind:?}: the stores of {known} can be read")));
    }
    stores.retain(|kind, _| params.kind.as_ref().is_none_or(|wanted| wanted == kind));
    let search = move || {
        let mut found = Conversations::default();
        for (kind, store) in stores {
            let read = store.read(&params.env);
            found
                .conversations
                .extend(read.conversations.into_iter().map(|it| Conversation { kind: kind.clone(), ..it }));
            found.warnings.extend(read.warnings);
        }
        found.conversations.retain(|it| matches(it, &params) && check_conversation(&it.conversation).is_ok());
        found
            .conversations
            .sort_by(|one, other| (&other.time, &one.conversation).cmp(&(&one.time, &other.conversation)));
        found
    };
    let mut found =
        tokio::task::spawn_blocking(search).await.map_err(|_| Code::Failed.error("cannot read the agents' stores"))?;
    let daemon = handle.get();
    for it in &mut found.conversations {
        let mut sessions = daemon.core.with_conversation((it.kind.clone(), it.conversation.clone()));
        it.session = sessions.find(|record| record.closed.is_none()).map(|record| record.name.clone());
        // An id's end, since its start may be a time.
        let short = &it.conversation[it.conversation.ceil_char_boundary(it.conversation.len().saturating_sub(8))..];
        let name = it.session.as_ref().map(ToString::to_string).filter(|name| !name.starts_with('-'));
        let name = name.unwrap_or_else(|| format!("{}-{short}", it.kind));
        let cwd = it.cwd.iter().filter(|cwd| cwd.starts_with('/')).flat_map(|cwd| ["--cwd", cwd]);
        let words = ["ptykeep", "open", &name, "--agent", &it.kind, "--conversation", &it.conversation];
        it.command = words.into_iter().chain(cwd).map(str::to_owned).collect();
    }
    Ok(found)
}
