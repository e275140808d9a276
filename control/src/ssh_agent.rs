//! Each session's own link to an SSH agent. An attach points it to the agent of the login that it comes from.

use std::io;
use std::path::{Path, PathBuf};

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{SessionId, stable_hash};

use crate::file;

/// `ssh` connects to the link, so its path has to fit a socket's address.
const MAX_PATH: usize = 103;

/// In the installation's directory, unless that is too long a path.
fn link_of(dir: &Dir, id: SessionId) -> PathBuf {
    let link = dir.path().join("ssh").join(id.to_string());
    if link.as_os_str().len() <= MAX_PATH {
        return link;
    }
    format!("/tmp/ptykeep-{:016x}/{id}", stable_hash(dir.path().as_os_str().as_encoded_bytes())).into()
}

/// Points a session's link to an agent, and gives the link.
pub fn point(dir: &Dir, id: SessionId, agent: &Bytes) -> io::Result<PathBuf> {
    let (link, agent) = (link_of(dir, id), Path::new(agent.as_os_str()));
    let folder = link.parent().ok_or(io::ErrorKind::NotFound)?;
    Dir::at(folder).and_then(|folder| folder.prepare()).map_err(io::Error::other)?;
    // A link to another session's link would go with that session, and could close a circle.
    let agent = if agent.parent() == Some(folder) { std::fs::read_link(agent)? } else { agent.to_owned() };
    file::relink(&link, &agent)?;
    Ok(link)
}

/// Points the links that lead to any of the `old` agents to a new one.
pub fn repoint(dir: &Dir, old: &[Bytes], new: &Bytes) {
    for id in if old.is_empty() { Vec::new() } else { sessions(dir) } {
        if std::fs::read_link(link_of(dir, id)).is_ok_and(|agent| old.contains(&agent.into())) {
            let _ = point(dir, id, new);
        }
    }
}

/// Those that have a link.
pub fn sessions(dir: &Dir) -> Vec<SessionId> {
    let entries = link_of(dir, SessionId(0)).parent().and_then(|folder| std::fs::read_dir(folder).ok());
    entries.into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn remove(dir: &Dir, id: SessionId) {
    let _ = std::fs::remove_file(link_of(dir, id));
}
