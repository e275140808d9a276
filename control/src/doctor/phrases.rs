//! Pieces of the findings' messages.

/// A few of many things, for a message.
pub fn some_of(things: &[String]) -> String {
    match things.split_at_checked(5) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => things.join(", "),
    }
}

/// A path as a shell would need it, for a remedy.
pub fn quoted(path: &std::path::Path) -> String {
    crate::quoting::command_line(&[path.display().to_string()])
}
