//! What the list knows and is in the middle of, and what its keys do.

use ptykeep_api::name::Name;
use ptykeep_client::api::Session;
use ptykeep_shared::ids::SessionId;

use super::feed::News;
use super::keys::Key;
use super::rows::{self, Item, MachineView, Row};

/// What the last row is taking.
#[derive(Clone, Default, PartialEq)]
pub enum Mode {
    #[default]
    Commands,
    Filter,
    New(String),
    Rename(Item, String),
    ConfirmRestart(Item),
}

/// What the user has asked for.
pub enum Wish {
    Quit,
    Attach(Item),
    /// A name and perhaps a command, on this machine.
    New(usize, String),
    Close(Item),
    Undo(usize, Option<SessionId>),
    Rename(Item, Name),
    Restart(Item),
    Restore(Item),
    Sleep(Item),
}

#[derive(Default)]
pub struct View {
    pub machines: Vec<MachineView>,
    pub filter: String,
    pub mode: Mode,
    /// It stays on its session while rows move, so that a key never acts on another than the one that was seen.
    pub selected: Option<Item>,
    /// Its row when it was last drawn, to which the selection falls if it goes.
    pub selected_row: usize,
    pub first_row: usize,
    pub page_rows: usize,
    pub screen: Option<(Item, String)>,
    pub remark: Option<String>,
    closed: Vec<Item>,
    is_pasting: bool,
}

fn edit(text: &mut String, key: Key) {
    match key {
        Key::Char(character) => text.push(character),
        Key::Backspace => drop(text.pop()),
        Key::ClearLine => text.clear(),
        _ => {}
    }
}

impl View {
    pub fn session(&self, (machine, id): Item) -> Option<&Session> {
        self.machines[machine].sessions.iter().flatten().find(|session| session.id == id)
    }

    pub fn handle_news(&mut self, index: usize, news: News) {
        let machine: &mut MachineView = &mut self.machines[index];
        match (news, &mut machine.sessions) {
            (News::All(all), sessions) => (*sessions, machine.down) = (Some(all), None),
            (News::Changed(changed), Some(sessions)) => match sessions.iter().position(|it| it.id == changed.id) {
                Some(at) if changed.closed => drop(sessions.remove(at)),
                Some(at) => sessions[at] = *changed,
                None if changed.closed => {}
                None => sessions.insert(sessions.partition_point(|it| it.created_at <= changed.created_at), *changed),
            },
            (News::Gone(id), Some(sessions)) => sessions.retain(|session| session.id != id),
            (News::Down(why), _) => machine.down = Some(why),
            (News::Screen(id, text), _) => self.screen = Some(((index, id), text)),
            (News::Said(words), _) => self.remark = Some(words),
            (News::Changed(_) | News::Gone(_) | News::Started(_), _) => {}
        }
    }

    /// Keeps the selection on a row that there is.
    pub fn settle(&mut self) {
        if self.selected.is_some_and(|(machine, _)| self.machines[machine].sessions.is_none()) {
            return;
        }
        let items: Vec<Option<Item>> = rows::rows(&self.machines, &self.filter).iter().map(Row::item).collect();
        let kept: Option<usize> = items.iter().position(|item| item.is_some() && *item == self.selected);
        let near = || {
            (self.selected_row..items.len())
                .chain((0..self.selected_row.min(items.len())).rev())
                .find(|&at| items[at].is_some())
        };
        let row: Option<usize> = kept.or_else(near);
        (self.selected, self.selected_row) = (row.and_then(|row| items[row]), row.unwrap_or(0));
    }

    fn step(&mut self, by: isize) {
        let items: Vec<Item> = rows::rows(&self.machines, &self.filter).iter().filter_map(Row::item).collect();
        let at: usize = items.iter().position(|&item| Some(item) == self.selected).unwrap_or(0);
        self.selected = items.get(at.saturating_add_signed(by)).or(items.last()).copied();
    }

    fn handle_command(&mut self, letter: char) -> Option<Wish> {
        let machine: usize = self.selected.map_or(0, |(machine, _)| machine);
        match letter {
            'q' => return Some(Wish::Quit),
            '/' => self.mode = Mode::Filter,
            'j' => self.step(1),
            'k' => self.step(-1),
            'g' => self.step(isize::MIN),
            'G' => self.step(isize::MAX),
            'n' => self.mode = Mode::New(String::new()),
            'u' => {
                return Some(
                    self.closed.pop().map_or(Wish::Undo(machine, None), |(machine, id)| Wish::Undo(machine, Some(id))),
                );
            }
            'r' => self.mode = Mode::Rename(self.selected?, self.session(self.selected?)?.name.to_string()),
            'R' => self.mode = Mode::ConfirmRestart(self.selected?),
            'o' => return self.selected.map(Wish::Restore),
            's' => return self.selected.map(Wish::Sleep),
            'x' => {
                self.closed.push(self.selected?);
                return self.selected.map(Wish::Close);
            }
            _ => self.remark = Some("/ filters, and q leaves".to_owned()),
        }
        None
    }

    pub fn handle_key(&mut self, key: Key) -> Option<Wish> {
        self.is_pasting = key == Key::PasteStart || (self.is_pasting && key != Key::PasteEnd);
        if key == Key::PasteStart && matches!(self.mode, Mode::Commands | Mode::ConfirmRestart(_)) {
            self.mode = Mode::Filter;
        }
        if key == Key::Other || (self.is_pasting && !matches!(key, Key::Char(_))) {
            return None;
        }
        self.remark = None;
        let page: isize = self.page_rows.max(1) as isize;
        match (std::mem::take(&mut self.mode), key) {
            (Mode::ConfirmRestart(item), key) => return (key == Key::Char('y')).then_some(Wish::Restart(item)),
            (Mode::Commands, Key::Interrupt) => return Some(Wish::Quit),
            (Mode::Commands | Mode::Filter, Key::Escape | Key::Interrupt) => self.filter.clear(),
            (_, Key::Escape | Key::Interrupt) => {}
            (Mode::New(line), Key::Enter) => return Some(Wish::New(self.selected.map_or(0, |it| it.0), line)),
            (Mode::Rename(item, name), Key::Enter) => match name.parse::<Name>() {
                Ok(name) => return Some(Wish::Rename(item, name)),
                Err(error) => self.remark = Some(error.to_string()),
            },
            (Mode::New(mut line), key) => (_, self.mode) = (edit(&mut line, key), Mode::New(line)),
            (Mode::Rename(item, mut name), key) => (_, self.mode) = (edit(&mut name, key), Mode::Rename(item, name)),
            (_, Key::Enter) => {
                self.filter.clear();
                return self.selected.map(Wish::Attach);
            }
            // The arrows leave the filter as it is, and give the letters back to the commands.
            (_, Key::Up) => self.step(-1),
            (_, Key::Down) => self.step(1),
            (_, Key::PageUp) => self.step(-page),
            (_, Key::PageDown) => self.step(page),
            (_, Key::Home) => self.step(isize::MIN),
            (_, Key::End) => self.step(isize::MAX),
            (Mode::Filter, key) => {
                edit(&mut self.filter, key);
                (self.mode, self.selected, self.selected_row) = (Mode::Filter, None, 0);
            }
            (Mode::Commands, Key::Char(letter)) => return self.handle_command(letter),
            (Mode::Commands, _) => {}
        }
        None
    }
}
