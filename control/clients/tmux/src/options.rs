//! The options that can be set, and what each is where.

use crate::args;
use crate::failure::{Failure, fail, unsupported};
use crate::model::{Model, Options, Place};

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Server,
    Session,
    Window,
    /// A window's option that a pane may have for itself.
    Pane,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Number,
    Flag,
    Choice(&'static str),
    /// A flag or a choice of which only the default is supported.
    Fixed,
    /// Its elements are given with this between them.
    Array(char),
}

pub struct Definition {
    pub name: &'static str,
    pub scope: Scope,
    pub kind: Kind,
    default: &'static str,
}

macro_rules! definitions {
    ($($scope:ident { $($kind:expr => $($name:literal $(= $default:literal)?),+;)+ })+) => {
        &[$($($(Definition { name: $name, scope: Scope::$scope, kind: $kind, default: concat!($($default)?) }),+),+),+]
    };
}

use Kind::{Array, Choice, Fixed, Flag, Number, Text};

/// These have their effect.
const EFFECTIVE: &[Definition] = definitions! {
    Server {
        Number => "buffer-limit" = "50";
        Text => "default-terminal" = "xterm-256color";
        Flag => "exit-empty" = "on";
        Fixed => "exit-unattached" = "off";
    }
    Session {
        Number => "base-index" = "0";
        Text => "default-command", "default-shell", "default-size" = "80x24", "prefix" = "C-b";
        Flag => "renumber-windows" = "off";
        Fixed => "destroy-unattached" = "off", "detach-on-destroy" = "on";
        Array(' ') => "update-environment" =
            "DISPLAY KRB5CCNAME MSYSTEM SSH_ASKPASS SSH_AUTH_SOCK SSH_AGENT_PID SSH_CONNECTION WINDOWID XAUTHORITY";
    }
    Window {
        Number => "pane-base-index" = "0";
        Text => "main-pane-height" = "24", "main-pane-width" = "80";
        Flag => "automatic-rename" = "on";
    }
    Pane {
        Flag => "synchronize-panes" = "off";
        Choice("off on failed") => "remain-on-exit" = "off";
        Fixed => "alternate-screen" = "on";
    }
};

/// These concern only what tmux itself draws, or how it reads its own keys. They are kept, and change nothing.
const COSMETIC: &[Definition] = definitions! {
    Server {
        Number => "escape-time" = "10", "message-limit" = "1000", "prompt-history-limit" = "100";
        Flag => "focus-events" = "off";
        Choice("off on always") => "extended-keys" = "off";
        Choice("off external on") => "set-clipboard" = "external";
        Text => "copy-command", "editor" = "vi", "extended-keys-format" = "xterm", "history-file";
        Array(',') => "terminal-overrides" = "linux*:AX@",
            "terminal-features" = "xterm*:clipboard:ccolour:cstyle:focus:title,screen*:title,rxvt*:ignorefkeys";
    }
    Session {
        Number => "display-panes-time" = "1000", "display-time" = "750", "history-limit" = "2000", "repeat-time" = "500",
            "status-interval" = "15", "status-left-length" = "10", "status-right-length" = "40";
        Flag => "mouse" = "off", "set-titles" = "off";
        Choice("off on 2 3 4 5") => "status" = "on";
        Choice("emacs vi") => "status-keys" = "emacs";
        Choice("top bottom") => "status-position" = "bottom";
        Choice("left centre right absolute-centre") => "status-justify" = "left";
        Choice("none any current other") => "activity-action" = "other", "bell-action" = "any", "silence-action" = "other";
        Choice("off on both") => "visual-activity" = "off", "visual-bell" = "off", "visual-silence" = "off";
        Text => "display-panes-active-colour", "display-panes-colour", "message-command-style", "message-style",
            "prefix2" = "None", "set-titles-string", "status-bg" = "default", "status-fg" = "default", "status-left", "status-left-style",
            "status-right", "status-right-style", "status-style", "word-separators";
    }
    Window {
        Flag => "aggressive-resize" = "off", "monitor-activity" = "off", "monitor-bell" = "on", "wrap-search" = "on", "xterm-keys" = "on";
        Choice("emacs vi") => "mode-keys" = "emacs";
        Choice("off top bottom") => "pane-border-status" = "off";
        Choice("largest smallest manual latest") => "window-size" = "latest";
        Text => "clock-mode-colour", "clock-mode-style", "mode-style", "pane-border-indicators" = "colour", "pane-border-lines" = "single",
            "pane-active-border-style", "pane-border-style", "popup-border-style", "popup-style", "window-status-activity-style",
            "window-status-bell-style", "window-status-current-format", "window-status-current-style", "window-status-format",
            "window-status-last-style", "window-status-separator" = " ", "window-status-style";
    }
    Pane {
        Flag => "allow-rename" = "off";
        Choice("off on all") => "allow-passthrough" = "off";
        Text => "cursor-colour", "cursor-style", "pane-border-format", "remain-on-exit-format", "window-active-style", "window-style";
    }
};

/// tmux has these, and their effect cannot be had here.
const UNSUPPORTED: &str = "allow-set-title assume-paste-time automatic-rename-format backspace codepoint-widths command-alias \
    default-client-command input-buffer-size key-table lock-after-time lock-command monitor-silence other-pane-height other-pane-width \
    pane-colours pane-scrollbars scroll-on-clear status-format tiled-layout-max-columns user-keys";

pub fn is_unsupported(name: &str) -> bool {
    UNSUPPORTED.split_whitespace().any(|other| other == name)
}

pub fn all() -> impl Iterator<Item = &'static Definition> {
    EFFECTIVE.iter().chain(COSMETIC)
}

pub fn definition(name: &str) -> Option<&'static Definition> {
    all().find(|it| it.name == name)
}

/// A name may be cut short. There is no definition for a user's own option, which begins with `@`.
pub fn find(name: &str) -> Result<Option<&'static Definition>, Failure> {
    if name.starts_with('@') || definition(name).is_some() {
        return Ok(definition(name));
    }
    let refused: Vec<&str> = UNSUPPORTED.split_whitespace().filter(|other| other.starts_with(name)).collect();
    match (&all().filter(|it| it.name.starts_with(name)).collect::<Vec<&Definition>>()[..], &refused[..]) {
        ([found], []) => Ok(Some(found)),
        ([], [other]) => Err(unsupported(format!("the option {other}"))),
        ([], []) => fail!("invalid option: {name}"),
        _ => fail!("ambiguous option: {name}"),
    }
}

impl Definition {
    pub fn default_value(&self) -> String {
        let users_shell =
            || std::env::var("SHELL").ok().filter(|shell| shell.starts_with('/')).unwrap_or("/bin/sh".to_owned());
        if self.name == "default-shell" { users_shell() } else { self.default.to_owned() }
    }

    /// The value as it is kept. Without one, a flag is turned over.
    pub fn check(&self, value: Option<&str>, old: &str) -> Result<String, Failure> {
        let flag = |text: &str| match text.to_lowercase().as_str() {
            "1" | "on" | "yes" => Some("on"),
            "0" | "off" | "no" => Some("off"),
            _ => None,
        };
        Ok(match (self.kind, value.filter(|value| !(value.is_empty() && self.kind == Flag))) {
            (Fixed, Some(value)) if flag(value) == Some(self.default) => self.default.to_owned(),
            (Fixed, value) => return Err(unsupported(format!("{} {}", self.name, value.unwrap_or("turned over")))),
            (Flag, None) => if old == "on" { "off" } else { "on" }.to_owned(),
            (Flag, Some(value)) => flag(value).ok_or_else(|| format!("bad value: {value}"))?.to_owned(),
            (Choice(choices), None) => choices
                .split(' ')
                .take(2)
                .find(|&it| it != old && choices.split(' ').take(2).any(|it| it == old))
                .unwrap_or(old)
                .to_owned(),
            (Choice(choices), Some(value)) => {
                choices.split(' ').find(|&it| it == value).ok_or_else(|| format!("unknown value: {value}"))?.to_owned()
            }
            (_, None) => fail!("empty value"),
            (Number, Some(value)) => {
                args::number(value, 0, i32::MAX.into()).map_err(|why| format!("value is {why}: {value}"))?.to_string()
            }
            (_, Some(value))
                if self.name == "default-shell"
                    && !(value.starts_with('/') && std::path::Path::new(value).is_file()) =>
            {
                fail!("not a suitable shell: {value}")
            }
            (_, Some(value)) => value.to_owned(),
        })
    }
}

impl Model {
    /// The tables in which an option is looked for, nearest first.
    pub fn tables(&self, scope: Scope, place: Option<Place>) -> Vec<&Options> {
        let tables: [Option<&Options>; 3] = match scope {
            Scope::Server => [Some(&self.server_options), None, None],
            Scope::Session => [place.map(|it| &self.sessions[it.session].options), Some(&self.session_options), None],
            Scope::Window => [place.map(|it| &self.window(it).options), Some(&self.window_options), None],
            Scope::Pane => [
                place.map(|it| &self.pane(it).options),
                place.map(|it| &self.window(it).options),
                Some(&self.window_options),
            ],
        };
        tables.into_iter().flatten().collect()
    }

    pub fn set_value(&self, name: &str, scope: Scope, place: Option<Place>) -> Option<String> {
        self.tables(scope, place).into_iter().find_map(|table| table.get(name)).cloned()
    }

    /// It is empty for a name that has no definition.
    pub fn option(&self, name: &str, place: Option<Place>) -> String {
        definition(name)
            .map(|it| self.set_value(name, it.scope, place).unwrap_or_else(|| it.default_value()))
            .unwrap_or_default()
    }

    pub fn number(&self, name: &str, place: Option<Place>) -> i64 {
        self.option(name, place).parse().unwrap_or(0)
    }

    pub fn array(&self, name: &str, place: Option<Place>) -> Vec<String> {
        let separator: char =
            if let Some(Array(separator)) = definition(name).map(|it| it.kind) { separator } else { '\0' };
        self.option(name, place).split(separator).filter(|it| !it.is_empty()).map(str::to_owned).collect()
    }
}
