//! Routing: a view goes into `main` if every pane keeps the minimum size, and otherwise into the first stash with room.

use ptykeep_api::event_data::{EventData, MovedFrom};
use ptykeep_api::reason::Reason;
use ptykeep_api::{Code, Error, Rect, View, Window, Workspace};
use ptykeep_migration::record::{ViewRecord, WorkspaceRecord};
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::size::Size;

use crate::policy::checks::check_tag;
use crate::policy::room;
use crate::state::State;
use crate::state::index::Place;
use crate::state::log::window_name;

pub const MAIN: u32 = 0;

/// Any name but `main` is a stash, and one without a number is the first.
pub fn window_number(name: &str) -> u32 {
    let number = name.strip_prefix("stash-").and_then(|number| number.parse::<u32>().ok());
    if name == "main" { MAIN } else { number.unwrap_or(1).clamp(1, 100_000) }
}

/// Tiles a window with `count` panes, in a grid as square as the minimum allows. The last row's panes are wider.
fn tile(size: Size, (most_across, most_down): (usize, usize), count: usize) -> Vec<Rect> {
    let square = (1..).find(|across| across * across >= count).unwrap_or(1);
    let across = square.min(most_across).max(count.div_ceil(most_down));
    let down = count.div_ceil(across.max(1));
    let span = |length: u16, index: usize, parts: usize| {
        let edge = |index: usize| (usize::from(length) * index / parts) as u16;
        (edge(index), edge(index + 1) - edge(index))
    };
    let pane = |index: usize| {
        let in_row = across.min(count - index / across * across);
        let ((x, cols), (y, rows)) =
            (span(size.cols(), index % across, in_row), span(size.rows(), index / across, down));
        Rect { x, y, cols, rows }
    };
    (0..count).map(pane).collect()
}

/// Finds room for many views in one workspace, with one look at it.
pub struct Router {
    capacity: usize,
    /// How many views each window has.
    counts: std::collections::BTreeMap<u32, usize>,
    /// No window before this has room.
    first_free: u32,
    /// No stash before this has room.
    first_free_stash: u32,
}

impl Router {
    pub fn has_room(&self, window: u32) -> bool {
        self.counts.get(&window).copied().unwrap_or(0) < self.capacity
    }

    pub(crate) fn count(&mut self, window: u32) -> u32 {
        *self.counts.entry(window).or_default() += 1;
        window
    }

    pub(crate) fn route(&mut self) -> u32 {
        while !self.has_room(self.first_free) {
            self.first_free += 1;
        }
        self.count(self.first_free)
    }

    /// Finds room for a view that is not to be shown.
    pub(crate) fn stash(&mut self) -> u32 {
        while !self.has_room(self.first_free_stash) {
            self.first_free_stash += 1;
        }
        self.count(self.first_free_stash)
    }
}

fn size_of(state: &State, workspace: &String) -> Size {
    state.workspaces.get(workspace).and_then(|record| record.size).unwrap_or(Size::clamped(200, 50))
}

/// How many panes fit across and down. A window that is too small still takes one.
fn grid_of(state: &State, workspace: &String) -> (usize, usize) {
    let (size, pane) = (size_of(state, workspace), state.settings.min_pane);
    (usize::from(size.cols() / pane.cols()).max(1), usize::from(size.rows() / pane.rows()).max(1))
}

pub fn router(state: &State, workspace: &String) -> Router {
    let ((across, down), counts) =
        (grid_of(state, workspace), state.sessions.index().window_sizes(workspace).collect());
    Router { capacity: across * down, counts, first_free: MAIN, first_free_stash: MAIN + 1 }
}

/// As if the workspace had only some of its views.
pub fn router_counting(state: &State, workspace: &String, counted: impl Fn(&Place) -> bool) -> Router {
    let mut router: Router = Router { counts: Default::default(), ..router(state, workspace) };
    for place in state.sessions.index().places_in(workspace).filter(|place| counted(place)) {
        router.count(place.window);
    }
    router
}

fn view_at<'a>(state: &'a State, place: &Place) -> Option<&'a ViewRecord> {
    state.sessions.get(place.session)?.views.get(&place.app).map(Box::as_ref)
}

pub fn view(state: &State, id: SessionId, app: &str) -> Option<View> {
    let record = state.sessions.get(id)?;
    let ViewRecord { key, workspace, window, .. } = &**record.views.get(app)?;
    let (key, workspace, name) = (key.clone(), workspace.clone(), record.name.clone());
    Some(View { key, app: app.to_owned(), session: id, name, workspace, window: window_name(*window), rect: None })
}

fn move_view(state: &mut State, place: &Place, (window, order): (u32, u64), reason: Reason) {
    state.sessions.change(place.session, |record| {
        record.views.get_mut(&place.app).map(|view| (view.window, view.order) = (window, order))
    });
    let from: MovedFrom = MovedFrom::Window(window_name(place.window));
    state.emit_about_view(place.session, &place.app, EventData::ViewMoved { from, reason });
}

/// Brings a view into `main`. If that is full, it changes places with the view that was focused longest ago.
pub(crate) fn focus(state: &mut State, id: SessionId, app: &str) {
    let focused = state.ids.take_order();
    let focus = |view: &mut Box<ViewRecord>| {
        view.focused = focused;
        Place {
            workspace: view.workspace.clone(),
            window: view.window,
            order: view.order,
            session: id,
            app: app.to_owned(),
        }
    };
    let Some(place) = state.sessions.change(id, |record| record.views.get_mut(app).map(focus)).flatten() else {
        return;
    };
    if place.window == MAIN {
        return;
    }
    let is_full = !router(state, &place.workspace).has_room(MAIN);
    let stale = if is_full {
        let visible = state.sessions.index().places_in(&place.workspace).take_while(|other| other.window == MAIN);
        visible.min_by_key(|other| view_at(state, other).map(|view| view.focused)).cloned()
    } else {
        None
    };
    move_view(state, &place, (MAIN, stale.as_ref().map_or(focused, |stale| stale.order)), Reason::Focused);
    if let Some(stale) = stale {
        move_view(state, &stale, (place.window, place.order), Reason::FocusedLongestAgo);
    }
}

fn find_workspace<'a>(state: &'a State, name: &String) -> Result<&'a WorkspaceRecord, Error> {
    state.workspaces.get(name).ok_or_else(|| Code::NotFound.error(format!("there is no workspace {name:?}")))
}

pub fn workspace_names(state: &State) -> Vec<String> {
    state.workspaces.keys()
}

pub fn workspace(state: &State, name: &String) -> Result<Workspace, Error> {
    let record = find_workspace(state, name)?;
    let mut windows: Vec<Window> = vec![Window { name: window_name(MAIN), views: Vec::new() }];
    for view in state.sessions.index().places_in(name).filter_map(|place| view(state, place.session, &place.app)) {
        match windows.last_mut().filter(|window| window.name == view.window) {
            Some(window) => window.views.push(view),
            None => windows.push(Window { name: view.window.clone(), views: vec![view] }),
        }
    }
    let (size, main) = (size_of(state, name), &mut windows[0].views);
    for (rect, view) in tile(size, grid_of(state, name), main.len()).into_iter().zip(main) {
        view.rect = Some(rect);
    }
    let project = record.apps.values().find_map(|app| app.project.clone());
    let root = record.apps.values().find_map(|app| app.root.clone());
    Ok(Workspace { name: name.clone(), project, root, cols: size.cols(), rows: size.rows(), windows })
}

pub(crate) fn resize_workspace(state: &mut State, name: &String, size: Size) -> Result<(), Error> {
    check_tag("workspace", name)?;
    room::check_room(state, room::growth_by_workspace(state, name))?;
    let record = state.workspaces.get(name).cloned().unwrap_or_default();
    state.workspaces.put(WorkspaceRecord { name: name.clone(), size: Some(size), ..record });
    resync(state, name).map(drop)
}

/// Fills the windows in order, each as far as the minimum allows. Of too many in `main`, those focused last stay.
pub(crate) fn resync(state: &mut State, name: &String) -> Result<Vec<View>, Error> {
    find_workspace(state, name)?;
    let mut places: Vec<Place> = state.sessions.index().places_in(name).cloned().collect();
    let visible = places.partition_point(|place| place.window == MAIN);
    places[..visible].sort_by_key(|place| std::cmp::Reverse(view_at(state, place).map(|view| view.focused)));
    let (mut router, mut moved) = (router_counting(state, name, |_| false), Vec::new());
    for place in places {
        let window = router.route();
        if window != place.window {
            let reason = if window < place.window { Reason::EarlierWindowHasRoom } else { Reason::TooManyPanes };
            move_view(state, &place, (window, place.order), reason);
            moved.extend(view(state, place.session, &place.app));
        }
    }
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panes_cover_the_window_and_keep_the_minimum() {
        for (cols, rows) in [(100, 25), (200, 50), (40, 60), (247, 10), (121, 31)] {
            let grid = (usize::from(cols / 40), usize::from(rows / 10));
            for count in 1..=grid.0 * grid.1 {
                let panes = tile(Size::clamped(cols, rows), grid, count);
                assert!(
                    panes.len() == count && panes.iter().all(|pane| pane.cols >= 40 && pane.rows >= 10),
                    "{panes:?}"
                );
                for (x, y) in (0..cols).step_by(3).flat_map(|x| (0..rows).map(move |y| (x, y))) {
                    let covers = |pane: &&Rect| {
                        (pane.x..pane.x + pane.cols).contains(&x) && (pane.y..pane.y + pane.rows).contains(&y)
                    };
                    assert_eq!(panes.iter().filter(covers).count(), 1);
                }
            }
        }
    }
}
