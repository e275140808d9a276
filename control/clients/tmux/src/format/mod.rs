//! tmux's formats: `#{...}`, with their conditionals, comparisons, loops and modifiers.

mod modifiers;
mod variables;

use modifiers::Modifier;
pub use modifiers::{escaped, strftime};
pub use variables::Subject;

use crate::failure::{Failure, fail, unsupported};
use crate::model::Place;
use crate::server::Server;
use crate::target::matches_glob;

/// As in tmux, what lies deeper expands to nothing.
const DEEPEST: usize = 100;
/// The bytes that one expansion may read and write in all. Loops inside loops would otherwise have no end.
const MOST_WORK: usize = 16 << 20;
const SHORT_NAMES: [(char, &str); 9] = [
    ('D', "pane_id"),
    ('F', "window_flags"),
    ('H', "host"),
    ('h', "host_short"),
    ('I', "window_index"),
    ('P', "pane_index"),
    ('S', "session_name"),
    ('T', "pane_title"),
    ('W', "window_name"),
];

pub fn is_true(text: &str) -> bool {
    !text.is_empty() && text != "0"
}

fn bit(is_set: bool) -> String {
    u8::from(is_set).to_string()
}

/// The first of `ends` that is neither inside a `#{...}` nor after a `#`.
fn find_end(text: &str, ends: &[u8]) -> Option<usize> {
    let (bytes, mut depth, mut at): (&[u8], i32, usize) = (text.as_bytes(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        if let (b'#', Some(next @ (b',' | b'#' | b'{' | b'}' | b':'))) = (byte, bytes.get(at + 1)) {
            (depth, at) = (depth + i32::from(*next == b'{'), at + 2);
            continue;
        }
        depth -= i32::from(byte == b'}');
        if depth == 0 && ends.contains(&byte) {
            return Some(at);
        }
        at += 1;
    }
    None
}

fn split_at_comma(text: &str) -> Option<(&str, &str)> {
    find_end(text, b",").map(|at| (&text[..at], &text[at + 1..]))
}

fn parts(mut text: &str) -> Vec<&str> {
    let mut parts: Vec<&str> = Vec::new();
    while let Some((part, rest)) = split_at_comma(text) {
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}

struct Expansion<'a, 'b> {
    server: &'a mut Server<'b>,
    subject: Subject,
    depth: usize,
    work: usize,
}

pub fn expand(server: &mut Server<'_>, subject: impl Into<Subject>, format: &str) -> Result<String, Failure> {
    Expansion { server, subject: subject.into(), depth: 0, work: 0 }.expand(format)
}

impl Expansion<'_, '_> {
    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.work = self.work.saturating_add(bytes).saturating_add(16);
        if self.work > MOST_WORK { fail!("the format is too large") } else { Ok(()) }
    }

    /// What is malformed ends the text there.
    fn expand(&mut self, mut format: &str) -> Result<String, Failure> {
        self.count(format.len())?;
        let mut text: String = String::new();
        if self.depth == DEEPEST {
            return Ok(text);
        }
        self.depth += 1;
        while let Some(at) = format.find('#') {
            text.push_str(&format[..at]);
            let (whole, after): (&str, &str) = (&format[at..], &format[at + 1..]);
            let style: Option<&str> = after.trim_start_matches('#').strip_prefix('[');
            let mut characters = after.chars();
            let next: Option<char> = characters.next();
            format = characters.as_str();
            match next {
                Some('(') => return Err(unsupported("#(...) in a format")),
                Some('{') => match find_end(whole, b"}")
                    .map(|end| Ok::<_, Failure>((self.replace(&whole[2..end])?, end)))
                    .transpose()?
                {
                    Some((Some(value), end)) => {
                        self.count(value.len())?;
                        text.push_str(&value);
                        format = &whole[end + 1..];
                    }
                    _ => format = "",
                },
                _ if let Some(rest) = style => {
                    text.push_str(&whole[..whole.len() - rest.len()]);
                    format = rest;
                }
                Some(itself @ ('#' | ',' | '}')) => text.push(itself),
                _ if let Some((_, name)) = SHORT_NAMES.iter().find(|(short, _)| Some(*short) == next) => {
                    text += &self.find(name)?.unwrap_or_default()
                }
                _ => text.extend(['#'].into_iter().chain(next)),
            }
        }
        self.depth -= 1;
        Ok(text + format)
    }

    fn find(&mut self, name: &str) -> Result<Option<String>, Failure> {
        variables::find(self.server, &self.subject, name)
    }

    fn pair(&mut self, text: &str) -> Result<Option<(String, String)>, Failure> {
        split_at_comma(text).map(|(left, right)| Ok((self.expand(left)?, self.expand(right)?))).transpose()
    }

    fn choose(&mut self, text: &str) -> Result<String, Failure> {
        for branch in parts(text).chunks(2) {
            let [condition, result] = branch else { return self.expand(branch[0]) };
            let value: String = match self.find(condition)? {
                Some(value) => value,
                None => Some(self.expand(condition)?).filter(|value| value != condition).unwrap_or_default(),
            };
            if is_true(&value) {
                return self.expand(result);
            }
        }
        Ok(String::new())
    }

    /// Over sessions, the session's windows or the window's panes. What follows a comma is for the current one.
    fn each(&mut self, over: &str, text: &str) -> Result<Option<String>, Failure> {
        let (model, outer) = (&self.server.model, self.subject.clone());
        let (mut places, current): (Vec<Place>, Option<Place>) = match (over, outer.place) {
            ("S", _) => ((0..model.sessions.len()).map(|session| model.in_session(session)).collect(), None),
            ("W", Some(place)) => (model.windows_of(place.session).collect(), Some(model.in_session(place.session))),
            (_, Some(place)) => (model.panes_of(place).collect(), Some(model.in_window(place.session, place.window))),
            (_, None) => return Ok(None),
        };
        places.sort_by_key(|&place| (model.sessions[place.session].id, place.window, model.pane(place).id));
        let ((usual, for_current), mut all) = (split_at_comma(text).unwrap_or((text, text)), String::new());
        for place in places {
            self.subject = place.into();
            all += &self.expand(if Some(place) == current { for_current } else { usual })?;
        }
        self.subject = outer;
        Ok(Some(all))
    }

    fn compare(&mut self, how: &Modifier, text: &str) -> Result<Option<String>, Failure> {
        let flags: &str = how.argument(0);
        Ok(self.pair(text)?.map(|(left, right)| {
            bit(match how.name {
                "==" => left == right,
                "!=" => left != right,
                "<" => left < right,
                ">" => left > right,
                "<=" => left <= right,
                ">=" => left >= right,
                _ if flags.contains('r') => {
                    modifiers::regex(&left, flags).is_some_and(|pattern| pattern.is_match(&right))
                }
                _ => matches_glob(&left, &right, flags.contains('i')),
            })
        }))
    }

    /// The value before the modifiers that only change a text.
    fn value(&mut self, list: &[Modifier], text: &str) -> Result<Option<String>, Failure> {
        let given = |names: &[&str]| list.iter().rfind(|modifier| names.contains(&modifier.name));
        Ok(Some(match text {
            _ if let Some(refused) = given(&["c", "C", "L"]) => {
                return Err(unsupported(format!("the format modifier {}", refused.name)));
            }
            _ if given(&["l"]).is_some() => modifiers::unescaped(text),
            _ if given(&["a"]).is_some() => self
                .expand(text)?
                .parse()
                .ok()
                .filter(|code| (32..127).contains(code))
                .map(|code: u8| char::from(code).into())
                .unwrap_or_default(),
            _ if let Some(over) = given(&["S", "W", "P"]) => match over.argument(0) {
                "" => return self.each(over.name, text),
                order => return Err(unsupported(format!("the order {order} of a loop"))),
            },
            _ if let Some(asked) = given(&["N"]) => {
                let (name, model) = (self.expand(text)?, &self.server.model);
                let has_window =
                    |place: Place| model.sessions[place.session].windows.iter().any(|window| window.name == name);
                bit(if asked.argument(0).contains('s') {
                    model.session_named(&name).is_some()
                } else {
                    self.subject.place.is_some_and(has_window)
                })
            }
            _ if given(&["R"]).is_some() => {
                let Some((once, times)) = self.pair(text)? else { return Ok(None) };
                let times: usize = times.parse().ok().filter(|&times| times <= 10_000).unwrap_or(0);
                self.count(once.len() * times)?;
                once.repeat(times)
            }
            _ if let Some(not) = given(&["!", "!!"]) => bit(is_true(&self.expand(text)?) == (not.name == "!!")),
            _ if let Some(joint) = given(&["&&", "||"]) => {
                let truths: Vec<bool> = parts(text)
                    .into_iter()
                    .map(|part| Ok(is_true(&self.expand(part)?)))
                    .collect::<Result<_, Failure>>()?;
                bit(if joint.name == "&&" { !truths.contains(&false) } else { truths.contains(&true) })
            }
            _ if let Some(how) = given(&["==", "!=", "<", ">", "<=", ">=", "m"]) => return self.compare(how, text),
            _ if let Some(branches) = text.strip_prefix('?') => self.choose(branches)?,
            _ if let Some(how) = given(&["e"]) => {
                self.pair(text)?.and_then(|pair| modifiers::calculate(how, pair)).unwrap_or_default()
            }
            _ if text.contains("#{") => self.expand(text)?,
            name => self.find(name)?.map(|value| modifiers::of_variable(list, value)).transpose()?.unwrap_or_default(),
        }))
    }

    /// For what is between `#{` and `}`.
    fn replace(&mut self, inside: &str) -> Result<Option<String>, Failure> {
        let (mut list, text): (Vec<Modifier>, &str) = modifiers::parse(inside).unwrap_or((Vec::new(), inside));
        for argument in list.iter_mut().flat_map(|modifier| &mut modifier.arguments) {
            *argument = self.expand(argument)?;
        }
        let Some(mut value) = self.value(&list, text)? else { return Ok(None) };
        if let Some(again) = list.iter().find(|modifier| ["E", "T"].contains(&modifier.name)) {
            value = self.expand(&if again.name == "T" { strftime(&value, crate::model::now()) } else { value })?;
        }
        let passes: usize = list.iter().filter(|modifier| modifier.name == "s").count();
        self.count(value.len().saturating_mul(passes))?;
        modifiers::of_any(&list, value, MOST_WORK / passes.max(1)).map(Some)
    }
}
