//! OSC 7501, the Program Status Protocol: a program's own report of what it is doing.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use ptykeep_api::ActivityState;
use ptykeep_migration::record::Status;

/// Programs may leave the padding out.
pub(super) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

// The protocol's limits, in bytes. Text is measured decoded.
const MAX_MESSAGE: usize = 2048;
const MAX_TITLE: usize = 192;
const MAX_APP: usize = 32;
const MAX_ID: usize = 128;
const MAX_SEGMENT: usize = 32;
const MAX_SEGMENTS: usize = 8;

/// One report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusReport {
    /// The record's path, with slashes. The root's is empty.
    pub id: String,
    /// What replaces the record; `None` removes it and those below it.
    pub status: Option<Status>,
    /// It has `source=hook`: an agent's plugin wrote it, and not the agent.
    pub is_hook: bool,
}

fn is_id(id: &str) -> bool {
    let is_segment = |segment: &str| {
        (1..=MAX_SEGMENT).contains(&segment.len())
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte))
    };
    id.len() <= MAX_ID && id.split('/').count() <= MAX_SEGMENTS && id.split('/').all(is_segment)
}

/// Base64 as text, if that is UTF-8 without controls and within `most` bytes.
fn decode(encoded: &[u8], most: usize) -> Option<String> {
    let text = String::from_utf8(BASE64.decode(encoded).ok()?).ok()?;
    (text.len() <= most && !text.contains(char::is_control)).then_some(text)
}

impl StatusReport {
    /// Reads `key=value` pairs that are joined by colons. A report that breaks a rule gives `None`.
    pub(super) fn parse(body: &[u8]) -> Option<StatusReport> {
        // The last of a repeated key counts.
        let value = |key: &str| {
            let mut pairs = body.rsplit(|&byte| byte == b':').map(<[u8]>::trim_ascii);
            pairs.find_map(|pair| pair.strip_prefix(key.as_bytes())?.strip_prefix(b"="))
        };
        let word = |key: &str| value(key).and_then(|bytes| str::from_utf8(bytes).ok());
        let text = |key: &str, most: usize| match value(key) {
            None | Some([]) => Some(None),
            Some(encoded) => decode(encoded, most).map(Some),
        };
        let id = match value("id") {
            Some(id) => str::from_utf8(id).ok().filter(|id| is_id(id))?,
            None => "",
        };
        let (title, message) = (text("title", MAX_TITLE)?, text("msg", MAX_MESSAGE)?);
        if value("app").is_some_and(|app| app.len() > MAX_APP) {
            return None;
        }
        let state = match word("state")? {
            "idle" => Some(ActivityState::Idle),
            "working" => Some(ActivityState::Working),
            "blocked" => Some(ActivityState::Blocked),
            "done" => Some(ActivityState::Done),
            "error" => Some(ActivityState::Error),
            "clear" => None,
            _ => return None,
        };
        let is_kind =
            |kind: &&str| state == Some(ActivityState::Blocked) && ["permission", "question", "auth"].contains(kind);
        let kind = word("kind").filter(is_kind).map(str::to_owned);
        let progress = word("progress").and_then(|digits| digits.parse().ok()).filter(|&percent| percent <= 100);
        let status = state.map(|state| Status { state, kind, title, message, progress });
        Some(StatusReport { id: id.to_owned(), status, is_hook: word("source") == Some("hook") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(body: &str) -> Option<StatusReport> {
        StatusReport::parse(body.as_bytes())
    }

    #[test]
    fn the_last_of_a_key_counts_and_what_is_unknown_is_skipped() {
        let report = parse("state=idle:x=1:junk::state=blocked:kind=auth:id=a/b.1:msg=aGk:progress=40").unwrap();
        let (kind, message) = (Some("auth".into()), Some("hi".into()));
        let status = Status { state: ActivityState::Blocked, kind, title: None, message, progress: Some(40) };
        assert_eq!(report, StatusReport { id: "a/b.1".into(), status: Some(status), is_hook: false });
        let odd = parse("state=blocked:kind=other:progress=101").unwrap().status.unwrap();
        assert_eq!((odd.kind, odd.progress), (None, None));
        assert_eq!(parse("state=clear").unwrap().status, None);
    }

    #[test]
    fn a_report_that_breaks_a_rule_is_dropped() {
        let text = |key: &str, bytes: &[u8]| format!("{key}={}", BASE64.encode(bytes));
        let within = [text("msg", &[b'a'; 2048]), text("title", &[b'a'; 192]), format!("id={}", ["a"; 8].join("/"))];
        assert!(parse(&format!("state=done:{}", within.join(":"))).is_some());
        for pair in [
            "state=asleep".to_owned(),
            "id=".to_owned(),
            "id=a//b".to_owned(),
            "id=a b".to_owned(),
            "msg=!!".to_owned(),
            format!("id={}", "a".repeat(33)),
            format!("id={}", ["a"; 9].join("/")),
            format!("id={}", vec!["a".repeat(32); 4].join("/")),
            format!("app={}", "a".repeat(33)),
            text("msg", &[b'a'; 2049]),
            text("title", &[b'a'; 193]),
            text("msg", b"\x1b[2J"),
            text("msg", "\u{9b}".as_bytes()),
            text("msg", b"\xff"),
        ] {
            assert_eq!(parse(&format!("state=done:{pair}")), None, "{pair}");
        }
        assert_eq!(parse("app=x"), None);
    }
}
