//! Searches the agents' own stores for conversations.

use std::collections::BTreeMap;
use std::path::Path;

use ptykeep_api::{Code, Conversation, Conversations, Error, FindConversations};
use ptykeep_engine::agents::kind::check_conversation;

use crate::agents::stores::Store;
use crate::agents::{Kind, Kinds};

fn matches(conversation: &Conversation, request: &FindConversations) -> bool {
    let fields = [Some(&conversation.conversation), conversation.title.as_ref(), conversation.cwd.as_ref()];
    let has_text =
        |text: &String| fields.iter().flatten().any(|field| field.to_lowercase().contains(&text.to_lowercase()));
    let is_below = |cwd: &String| conversation.cwd.as_ref().is_some_and(|own| Path::new(own).starts_with(cwd));
    request.text.as_ref().is_none_or(has_text) && request.cwd.as_ref().is_none_or(is_below)
}

/// The conversations that match, newest first. It may block.
pub fn conversations(kinds: &Kinds, request: &FindConversations) -> Result<Conversations, Error> {
    // A configured kind that replaces a built-in one, and names no store, is searched in the built-in one's.
    let stores: BTreeMap<&str, &Store> =
        Kind::built_in().iter().chain(kinds).filter_map(|(name, kind)| Some((name.as_str(), kind.store()?))).collect();
    if let Some(kind) = request.kind.as_deref().filter(|kind| !stores.contains_key(kind)) {
        let known: String = stores.into_keys().collect::<Vec<&str>>().join(", ");
        return Err(Code::BadInput.error(format!("bad kind {kind:?}: the stores of {known} can be read")));
    }
    let mut found: Conversations = Conversations::default();
    for (kind, store) in
        stores.into_iter().filter(|(kind, _)| request.kind.as_deref().is_none_or(|wanted| wanted == *kind))
    {
        let read = store.read(&request.env).found;
        found
            .conversations
            .extend(read.conversations.into_iter().map(|it| Conversation { kind: kind.to_owned(), ..it }));
        found.warnings.extend(read.warnings);
    }
    found.conversations.retain(|it| matches(it, request) && check_conversation(&it.conversation).is_ok());
    found.conversations.sort_by(|one, other| (&other.time, &one.conversation).cmp(&(&one.time, &other.conversation)));
    Ok(found)
}
