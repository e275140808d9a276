//! What stands before the colon in `#{...:...}`.

use regex::{Captures, Regex, RegexBuilder};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::find_end;
use crate::failure::{Failure, fail, unsupported};

const PLAIN: [&str; 20] =
    ["||", "&&", "!!", "!=", "==", "<=", ">=", "l", "a", "b", "c", "d", "n", "w", "E", "T", "!", "<", ">", "R"];
const WITH_ARGUMENTS: [&str; 13] = ["m", "C", "L", "N", "P", "S", "s", "t", "=", "p", "e", "q", "W"];
const WIDEST_PADDING: usize = 10_000;

pub struct Modifier {
    pub name: &'static str,
    pub arguments: Vec<String>,
}

impl Modifier {
    pub fn argument(&self, index: usize) -> &str {
        self.arguments.get(index).map_or("", String::as_str)
    }
}

fn is_end(text: &str) -> bool {
    text.starts_with([';', ':'])
}

/// Either one argument follows the name at once, or some punctuation stands before each.
fn parse_one(text: &str) -> Option<(Modifier, &str)> {
    if let Some(name) = PLAIN.into_iter().chain(WITH_ARGUMENTS).find(|name| text.strip_prefix(name).is_some_and(is_end))
    {
        return Some((Modifier { name, arguments: Vec::new() }, &text[name.len()..]));
    }
    let name: &str = WITH_ARGUMENTS.into_iter().find(|name| text.starts_with(name))?;
    let (mut rest, mut arguments): (&str, Vec<String>) = (&text[1..], Vec::new());
    let Some(separator) = rest.bytes().next().filter(|&first| first.is_ascii_punctuation() && first != b'-') else {
        let (argument, rest) = rest.split_at(find_end(rest, b";:")?);
        return Some((Modifier { name, arguments: vec![argument.to_owned()] }, rest));
    };
    while !is_end(rest) {
        rest = &rest[1..];
        if !is_end(rest) {
            let (argument, after) = rest.split_at(find_end(rest, &[separator, b';', b':'])?);
            arguments.push(argument.to_owned());
            rest = after;
        }
    }
    Some((Modifier { name, arguments }, rest))
}

/// There are none unless all up to a colon are modifiers.
pub fn parse(mut text: &str) -> Option<(Vec<Modifier>, &str)> {
    let mut list: Vec<Modifier> = Vec::new();
    while !text.starts_with(':') {
        let (modifier, rest) = parse_one(text.strip_prefix(';').unwrap_or(text))?;
        list.push(modifier);
        text = rest;
    }
    Some((list, &text[1..]))
}

/// Takes the `#` from before each special character, except inside a `#{...}`.
pub fn unescaped(mut text: &str) -> String {
    let mut plain: String = String::new();
    while let Some(at) = text.find('#') {
        plain.push_str(&text[..at]);
        let rest: &str = &text[at..];
        let (kept, length): (&str, usize) = match rest.as_bytes().get(1) {
            Some(b'{') => find_end(rest, b"}").map_or((rest, rest.len()), |end| (&rest[..=end], end + 1)),
            Some(b',' | b'#' | b'}' | b':') => (&rest[1..2], 2),
            _ => ("#", 1),
        };
        plain.push_str(kept);
        text = &rest[length..];
    }
    plain + text
}

/// As tmux shows a text that may have control characters.
pub fn escaped(text: &str) -> String {
    let escape = |character: char| match "\x07\x08\t\n\x0b\x0c\r\\".find(character) {
        Some(at) => format!("\\{}", &"abtnvfr\\"[at..=at]),
        None if character.is_ascii_control() => format!("\\{:03o}", character as u8),
        None => character.into(),
    };
    text.chars().map(escape).collect()
}

/// A format that cannot be read stays as it is.
pub fn strftime(format: &str, seconds: i64) -> String {
    if !format.contains('%') {
        return format.to_owned();
    }
    let time: jiff::Zoned =
        jiff::Timestamp::from_second(seconds).unwrap_or_default().to_zoned(jiff::tz::TimeZone::system());
    let (config, mut text) = (jiff::fmt::strtime::Config::new().lenient(true), String::new());
    jiff::fmt::strtime::BrokenDownTime::from(&time)
        .format_with_config(&config, format, &mut text)
        .map_or(format.to_owned(), |()| text)
}

pub fn regex(pattern: &str, flags: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).case_insensitive(flags.contains('i')).build().ok()
}

/// `e|OPERATOR|f|DIGITS`.
pub fn calculate(how: &Modifier, (left, right): (String, String)) -> Option<String> {
    let is_whole: bool = !how.argument(1).contains('f');
    let digits: usize =
        if how.arguments.len() > 2 { how.argument(2).parse::<u8>().ok()?.into() } else { 2 * usize::from(!is_whole) };
    let fit = |number: f64| if is_whole { number as i64 as f64 } else { number };
    let [left, right] =
        [left, right].map(|text| if text.is_empty() { Some(0.0) } else { text.trim_start().parse().ok().map(fit) });
    let (left, right): (f64, f64) = (left?, right?);
    let result: f64 = match how.argument(0) {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        "%" | "m" => left % right,
        "==" => f64::from(left == right),
        "!=" => f64::from(left != right),
        "<" => f64::from(left < right),
        ">" => f64::from(left > right),
        "<=" => f64::from(left <= right),
        ">=" => f64::from(left >= right),
        _ => return None,
    };
    Some(format!("{:.digits$}", fit(result)))
}

/// The modifiers that tmux applies only to a variable's own value.
pub fn of_variable(list: &[Modifier], mut value: String) -> Result<String, Failure> {
    let given = |name: &str| list.iter().find(|modifier| modifier.name == name);
    if let Some(time) = given("t") {
        let format: String = match time.argument(0) {
            "" => "%a %b %e %H:%M:%S %Y".to_owned(),
            "f" => unescaped(time.argument(1)),
            other => return Err(unsupported(format!("the format modifier t/{other}"))),
        };
        return Ok(value
            .parse()
            .ok()
            .filter(|&seconds| seconds > 0)
            .map(|seconds| strftime(&format, seconds))
            .unwrap_or_default());
    }
    let path: String = value.trim_end_matches('/').to_owned();
    let (folder, name): (&str, &str) = path.rsplit_once('/').unwrap_or((".", &path));
    let or_root = |part: &str| if part.is_empty() { "/".to_owned() } else { part.to_owned() };
    if given("b").is_some() || given("d").is_some() {
        value = match (given("b"), given("d")) {
            _ if value.is_empty() => ".".to_owned(),
            _ if path.is_empty() => "/".to_owned(),
            (Some(_), Some(_)) => ".".to_owned(),
            (Some(_), None) => name.to_owned(),
            (None, _) => or_root(folder),
        };
    }
    Ok(match given("q").map(|quoting| quoting.arguments.is_empty()) {
        Some(true) => value
            .chars()
            .flat_map(|it| "|&;<>()$`\\\"'*?[# =%".contains(it).then_some('\\').into_iter().chain([it]))
            .collect(),
        Some(false) => value.replace('#', "##"),
        None => value,
    })
}

fn substitute(how: &Modifier, value: &str, longest: usize) -> Result<String, Failure> {
    let Some(pattern) = regex(how.argument(0), how.argument(2)).filter(|_| !value.is_empty()) else {
        return Ok(value.to_owned());
    };
    if (how.argument(1).len() + 1).saturating_mul(value.len() + 1) > longest {
        fail!("the format is too large");
    }
    let replacement = |groups: &Captures<'_>| {
        let (mut text, mut characters) = (String::new(), how.argument(1).chars());
        while let Some(character) = characters.next() {
            let next: Option<char> = if character == '\\' { characters.next() } else { None };
            match next.and_then(|digit| groups.get(digit.to_digit(10)? as usize)).filter(|group| !group.is_empty()) {
                Some(group) => text.push_str(group.as_str()),
                None => text.push(next.unwrap_or(character)),
            }
        }
        text
    };
    Ok(pattern.replace_all(value, replacement).into_owned())
}

fn within(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used: usize = 0;
    characters
        .take_while(|character| {
            used += character.width().unwrap_or(0);
            used <= width
        })
        .collect()
}

/// Substitutes, cuts, pads and measures, in that order.
pub fn of_any(list: &[Modifier], mut value: String, longest: usize) -> Result<String, Failure> {
    let given = |name: &str| list.iter().rfind(|modifier| modifier.name == name);
    let number = |name: &str| given(name).and_then(|modifier| modifier.argument(0).parse::<isize>().ok()).unwrap_or(0);
    for how in list.iter().filter(|modifier| modifier.name == "s" && modifier.arguments.len() >= 2) {
        value = substitute(how, &value, longest)?;
    }
    let (limit, marker): (isize, &str) = (number("="), given("=").map_or("", |modifier| modifier.argument(1)));
    if limit != 0 && value.width() > limit.unsigned_abs() {
        value = match limit > 0 {
            true => within(value.chars(), limit.unsigned_abs()).into_iter().chain(marker.chars()).collect(),
            false => {
                marker.chars().chain(within(value.chars().rev(), limit.unsigned_abs()).into_iter().rev()).collect()
            }
        };
    }
    let padding: String = " ".repeat(number("p").unsigned_abs().min(WIDEST_PADDING).saturating_sub(value.width()));
    value.insert_str(if number("p") > 0 { value.len() } else { 0 }, &padding);
    Ok(match (given("n"), given("w")) {
        (Some(_), _) => value.len().to_string(),
        (None, Some(_)) => value.width().to_string(),
        (None, None) => value,
    })
}
