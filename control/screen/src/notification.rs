//! Desktop notifications: iTerm2's OSC 9, kitty's OSC 99 and urxvt's OSC 777.

use base64::Engine;

use super::osc::split_osc;
use super::status::BASE64;
use super::title::printable;

const MAX_TITLE_CHARS: usize = 256;
const MAX_BODY_CHARS: usize = ptykeep_api::limits::NOTIFICATION.most;
/// Of each part of a notification that comes in chunks. It is more than is shown.
const MAX_PART_BYTES: usize = 4 * MAX_BODY_CHARS;

/// A notification. Its text has no controls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification {
    /// Empty for OSC 9.
    pub title: String,
    pub body: String,
}

impl Notification {
    fn new(title: &[u8], body: &[u8]) -> Notification {
        Notification { title: printable(title, MAX_TITLE_CHARS), body: printable(body, MAX_BODY_CHARS) }
    }
}

/// Reads notifications, and holds the OSC 99 whose last chunk has not come.
#[derive(Debug, Default)]
pub(super) struct Notifications {
    id: Vec<u8>,
    title: Vec<u8>,
    body: Vec<u8>,
}

impl Notifications {
    /// The notification that an OSC is or completes.
    pub fn read(&mut self, command: u16, arguments: &[u8]) -> Option<Notification> {
        match command {
            // ConEmu's commands, such as `9;4;1;50` for progress, are numbered from 1 to 12.
            9 if arguments.is_empty() || matches!(split_osc(arguments), Some((1..=12, _))) => None,
            9 => Some(Notification::new(b"", arguments)),
            99 => self.add_chunk(arguments),
            777 => {
                let mut fields = arguments.strip_prefix(b"notify;")?.splitn(2, |&byte| byte == b';');
                Some(Notification::new(fields.next()?, fields.next().unwrap_or_default()))
            }
            _ => None,
        }
    }

    /// A chunk is `key=value:key=value;payload`. Its keys are the id `i`, the part `p`, `e=1` for base64, and `d=0`
    /// if more follows.
    fn add_chunk(&mut self, chunk: &[u8]) -> Option<Notification> {
        let mut fields = chunk.splitn(2, |&byte| byte == b';');
        let (metadata, payload) = (fields.next()?, fields.next()?);
        let value = |key: &[u8]| metadata.split(|&byte| byte == b':').find_map(|pair| pair.strip_prefix(key));
        let id = value(b"i=").unwrap_or_default();
        if self.id != id {
            *self = Notifications { id: id.to_vec(), ..Notifications::default() };
        }
        let part = match value(b"p=") {
            None | Some(b"title") => Some(&mut self.title),
            Some(b"body") => Some(&mut self.body),
            Some(_) => None,
        };
        if let Some(part) = part {
            let is_encoded = value(b"e=") == Some(b"1");
            part.extend(if is_encoded { BASE64.decode(payload).ok()? } else { payload.to_vec() });
            part.truncate(MAX_PART_BYTES);
        }
        if value(b"d=") == Some(b"0") {
            return None;
        }
        let Notifications { title, body, .. } = std::mem::take(self);
        (!title.is_empty() || !body.is_empty()).then(|| Notification::new(&title, &body))
    }
}
