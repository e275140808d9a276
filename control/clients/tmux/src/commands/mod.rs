//! The commands, and how their names may be cut short.

mod buffers;
pub mod clients;
mod keys;
mod lists;
mod panes;
mod sessions;
pub mod settings;
mod waits;
mod windows;

use crate::args::CommandLine;
use crate::failure::{Failure, fail, unsupported};
use crate::format;
use crate::model::Place;
use crate::server::Server;

pub type Outcome = Result<(), Failure>;

pub struct Command {
    pub name: &'static str,
    alias: &'static str,
    /// As for getopt.
    pub flags: &'static str,
    /// The further flags that tmux has.
    pub refused: &'static str,
    /// The least and the most.
    pub words: (usize, usize),
    pub starts_server: bool,
    pub run: fn(&mut Server<'_>, &CommandLine) -> Outcome,
}

const ANY: usize = usize::MAX;

macro_rules! commands {
    ($($name:literal $alias:literal $flags:literal $refused:literal $words:tt $run:expr;)+) => {
        &[$(Command {
            name: $name, alias: $alias, flags: $flags, refused: $refused, words: $words, run: $run,
            starts_server: matches!($alias.as_bytes(), b"new" | b"start" | b"attach"),
        }),+]
    };
}

const COMMANDS: &[Command] = commands! {
    "attach-session" "attach" "dErt:x" "c:f:" (0, 0) clients::attach;
    "capture-pane" "capturep" "b:eE:JNpqS:Tt:" "aCMP" (0, 0) buffers::capture;
    "delete-buffer" "deleteb" "b:" "" (0, 0) buffers::delete;
    "detach-client" "detach" "s:t:" "aE:P" (0, 0) clients::detach;
    "display-message" "display" "c:d:F:lNpt:" "aCIv" (0, 1) lists::display;
    "has-session" "has" "t:" "" (0, 0) sessions::has;
    "kill-pane" "killp" "at:" "" (0, 0) panes::kill;
    "kill-server" "" "" "" (0, 0) sessions::kill_server;
    "kill-session" "" "at:" "C" (0, 0) sessions::kill;
    "kill-window" "killw" "at:" "" (0, 0) windows::kill;
    "last-pane" "lastp" "t:" "deZ" (0, 0) panes::select;
    "last-window" "last" "t:" "" (0, 0) windows::select;
    "list-buffers" "lsb" "F:f:" "" (0, 0) lists::buffers;
    "list-clients" "lsc" "F:f:t:" "" (0, 0) lists::clients;
    "list-panes" "lsp" "asF:f:t:" "" (0, 0) lists::panes;
    "list-sessions" "ls" "F:f:" "" (0, 0) lists::sessions;
    "list-windows" "lsw" "aF:f:t:" "" (0, 0) lists::windows;
    "load-buffer" "loadb" "b:" "t:w" (1, 1) buffers::load;
    "new-session" "new" "Ac:dDe:EF:n:Ps:x:y:" "f:t:X" (0, ANY) sessions::new;
    "new-window" "neww" "abc:de:F:kn:PSt:" "" (0, ANY) windows::new;
    "next-window" "next" "t:" "a" (0, 0) windows::select;
    "paste-buffer" "pasteb" "b:dprs:t:" "" (0, 0) buffers::paste;
    "previous-window" "prev" "t:" "a" (0, 0) windows::select;
    "refresh-client" "refresh" "St:" "A:B:cC:Df:F:lLr:RU" (0, 1) clients::refresh;
    "rename-session" "rename" "t:" "" (1, 1) sessions::rename;
    "rename-window" "renamew" "t:" "" (1, 1) windows::rename;
    "resize-pane" "resizep" "DLRt:Ux:y:" "MTZ" (0, 1) panes::resize;
    "resize-window" "resizew" "DLRt:Ux:y:" "aA" (0, 1) windows::resize;
    "respawn-pane" "respawnp" "c:e:kt:" "" (0, ANY) panes::respawn;
    "save-buffer" "saveb" "ab:" "" (1, 1) buffers::save;
    "select-layout" "selectl" "t:" "Enop" (0, 1) windows::lay_out;
    "select-pane" "selectp" "lP:t:T:" "DdegLMmRUZ" (0, 0) panes::select;
    "select-window" "selectw" "lnpt:" "T" (0, 0) windows::select;
    "send-keys" "send" "FHlN:t:" "c:KMRX" (0, ANY) keys::send;
    "set-buffer" "setb" "ab:n:" "t:w" (0, 1) buffers::set;
    "set-environment" "setenv" "Fghrt:u" "" (1, 2) settings::set_environment;
    "set-option" "set" "aFgopqst:uw" "U" (1, 2) settings::set_option;
    "set-window-option" "setw" "aFgoqt:u" "" (1, 2) settings::set_option;
    "show-buffer" "showb" "b:" "" (0, 0) buffers::save;
    "show-environment" "showenv" "ghst:" "" (0, 1) settings::show_environment;
    "show-options" "show" "Agpqst:vw" "H" (0, 1) settings::show_options;
    "show-window-options" "showw" "gt:v" "" (0, 1) settings::show_options;
    "split-window" "splitw" "bc:de:F:hl:p:Pt:v" "fIZ" (0, ANY) panes::split;
    "start-server" "start" "" "" (0, 0) |_, _| Ok(());
    "switch-client" "switchc" "c:Et:" "FlnprT:Z" (0, 0) clients::switch;
    "wait-for" "wait" "LSU" "" (1, 1) waits::wait_for;
};

/// tmux's other commands, each with its alias.
const UNSUPPORTED: &str = "bind-key/bind break-pane/breakp choose-buffer choose-client choose-tree clear-history/clearhist \
    clear-prompt-history/clearphist clock-mode command-prompt confirm-before/confirm copy-mode customize-mode display-menu/menu \
    display-popup/popup display-panes/displayp find-window/findw if-shell/if join-pane/joinp link-window/linkw list-commands/lscm \
    list-keys/lsk lock-client/lockc lock-server/lock lock-session/locks move-pane/movep move-window/movew next-layout/nextl \
    pipe-pane/pipep previous-layout/prevl respawn-window/respawnw rotate-window/rotatew run-shell/run send-prefix server-access set-hook \
    show-hooks show-messages/showmsgs show-prompt-history/showphist source-file/source suspend-client/suspendc swap-pane/swapp \
    swap-window/swapw unbind-key/unbind unlink-window/unlinkw";

pub fn find(word: &str) -> Result<&'static Command, Failure> {
    let word: &str = if ["split-pane", "splitp"].contains(&word) { "split-window" } else { word };
    let others = UNSUPPORTED.split_whitespace().map(|names| names.split_once('/').unwrap_or((names, "")));
    let all = || COMMANDS.iter().map(|command| (command.name, command.alias)).chain(others.clone());
    let exact: Option<&str> =
        all().find(|&(name, alias)| name == word || (alias == word && !word.is_empty())).map(|(name, _)| name);
    let mut names: Vec<&str> = exact
        .map_or_else(|| all().map(|(name, _)| name).filter(|name| name.starts_with(word)).collect(), |name| vec![name]);
    names.sort_unstable();
    match names[..] {
        [] => fail!("unknown command: {word}"),
        [name] => COMMANDS.iter().find(|command| command.name == name).ok_or_else(|| unsupported(name)),
        _ => fail!("ambiguous command: {word}, could be: {}", names.join(", ")),
    }
}

/// The value of a flag in which tmux expands formats.
fn expanded(
    server: &mut Server<'_>,
    line: &CommandLine,
    flag: char,
    place: Option<Place>,
) -> Result<Option<String>, Failure> {
    line.get(flag).map(|value| format::expand(server, place, value)).transpose()
}

/// After a pane has been made: unless `-d` is given the rest of the chain means it, and `-P` prints it.
fn announce(server: &mut Server<'_>, line: &CommandLine, pane: u32, default: &str) -> Outcome {
    if !line.has('d') {
        server.current = Some(pane);
    }
    if line.has('P') {
        let place: Option<Place> = server.model.place_of(pane);
        let text: String = format::expand(server, place, line.get('F').unwrap_or(default))?;
        server.print(&text);
    }
    Ok(())
}

const WHERE: &str = "#{session_name}:#{window_index}.#{pane_index}";
