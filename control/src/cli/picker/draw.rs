//! Draws the list. Nothing is told by colour alone, and all text that others have written goes through `printable`.

use ptykeep_client::api::{ActivityState, Liveness, Session};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::rows::{self, MachineView, Row};
use super::view::{Mode, View};
use crate::cli::doing::Doing;
use crate::cli::{display, table};
use crate::quoting::printable;

/// From this width on, the preview is beside the list and not below it.
const WIDE: u16 = 140;
/// With fewer rows there is no room for it below.
const TALL: u16 = 16;
const STATE_WIDTH: usize = 12;
const DEEPEST_INDENT: usize = 4;
const KEYS: [(&str, &str); 10] = [
    ("Enter", "attach"),
    ("/", "filter"),
    ("n", "new"),
    ("x", "close"),
    ("u", "undo"),
    ("r", "rename"),
    ("R", "restart"),
    ("o", "restore"),
    ("s", "sleep"),
    ("q", "quit"),
];

fn padded(text: &str, width: usize) -> String {
    let text: String = table::cut(&printable(text), width);
    format!("{text}{} ", " ".repeat(width.saturating_sub(text.width())))
}

/// Names that are alike differ at their ends.
fn without_middle(name: &str, width: usize) -> String {
    let end: &str =
        name.char_indices().map(|(at, _)| &name[at..]).find(|end| end.width() <= width / 2).unwrap_or_default();
    if name.width() <= width { name.to_owned() } else { table::cut(name, width - end.width()) + end }
}

fn memory(bytes: u64) -> String {
    match bytes as f64 / f64::from(1 << 20) {
        mib if mib >= 1000.0 => format!("{:.1}G", mib / 1024.0),
        mib => format!("{:.0}M", mib.ceil()),
    }
}

fn state(session: &Session, is_down: bool) -> (String, Color) {
    let call: &str = if rows::needs_user(session) { "! " } else { "" };
    match session.liveness {
        _ if is_down => ("unverifiable".to_owned(), Color::Magenta),
        Liveness::Unverifiable => ("unverifiable".to_owned(), Color::Magenta),
        Liveness::Exited if session.lost => ("lost".to_owned(), Color::Magenta),
        Liveness::Exited if session.asleep => (format!("{call}asleep"), Color::Blue),
        Liveness::Exited => {
            (format!("{call}{}", display::state(session)), if call.is_empty() { Color::Reset } else { Color::Red })
        }
        Liveness::Live => {
            let colour: Color = match session.activity.state {
                ActivityState::Blocked | ActivityState::Error => Color::Red,
                _ if !call.is_empty() => Color::Yellow,
                ActivityState::Working => Color::Green,
                _ => Color::Reset,
            };
            (Doing::of(session).word().or(session.foreground.clone()).unwrap_or_else(|| "live".to_owned()), colour)
        }
    }
}

fn label(machines: &[MachineView], row: &Row<'_>) -> String {
    let Row::Session { machine, session, depth, names_machine } = *row else { return String::new() };
    match &machines[machine].name {
        Some(machine) if names_machine => format!("{machine}: {}", session.name),
        _ if depth == 0 => session.name.to_string(),
        _ => format!("{}└ {}", "  ".repeat(depth.min(DEEPEST_INDENT) - 1), session.name),
    }
}

fn line(view: &View, row: &Row<'_>, (name_width, width): (usize, usize), has_colour: bool) -> Line<'static> {
    let (machine, session): (usize, &Session) = match row {
        Row::Heading(text) => return Line::from(printable(text)).bold(),
        Row::Session { machine, session, .. } => (*machine, session),
    };
    let (is_selected, (state, colour)) =
        (row.item() == view.selected, state(session, view.machines[machine].down.is_some()));
    let since: &str =
        session.activity.since.as_deref().or(session.last_output_at.as_deref()).unwrap_or(&session.created_at);
    let message: Option<String> = session.reason.clone().or_else(|| Doing::of(session).detail());
    let figures: String = format!(
        "{:>4} {:>5}  ",
        display::ago(since).trim_end_matches(" ago"),
        session.memory.map(memory).unwrap_or_default()
    );
    let mut spans: Vec<Span<'_>> = vec![
        format!(
            "{} {}",
            if is_selected { '>' } else { ' ' },
            padded(&without_middle(&label(&view.machines, row), name_width), name_width)
        )
        .into(),
        padded(&state, STATE_WIDTH).fg(if has_colour && !is_selected { colour } else { Color::Reset }),
        figures.into(),
    ];
    let room: usize = width.saturating_sub(spans.iter().map(Span::width).sum()).max(1);
    spans.push(table::cut(&printable(message.as_deref().unwrap_or(session.last_line.trim())), room).into());
    Line::from(spans).style(if is_selected { Style::new().reversed() } else { Style::new() })
}

fn draw_rows(frame: &mut Frame<'_>, area: Rect, view: &mut View, has_colour: bool) {
    view.page_rows = area.height.into();
    let all: Vec<Row<'_>> = rows::rows(&view.machines, &view.filter);
    // A heading stays in view above the selection, and so do those of machines without sessions below it.
    let headings: usize = all.iter().skip(view.selected_row + 1).take_while(|row| row.item().is_none()).count();
    let end: usize = view.selected_row + 1 + headings.min(view.page_rows / 2);
    let first: usize = view.first_row.min(view.selected_row.saturating_sub(1)).max(end.saturating_sub(view.page_rows));
    let first: usize = first.min(all.len().saturating_sub(view.page_rows));
    let longest: usize = all.iter().map(|row| label(&view.machines, row).width()).max().unwrap_or(0);
    let name_width: usize = longest.clamp(4, (usize::from(area.width) * 3 / 10).max(4));
    for (row, place) in all.iter().skip(first).zip(area.rows()) {
        frame.render_widget(line(view, row, (name_width, area.width.into()), has_colour), place);
    }
    if all.is_empty() {
        frame.render_widget(Line::from("No session fits. Esc clears the filter."), area);
    }
    view.first_row = first;
}

fn draw_preview(frame: &mut Frame<'_>, area: Rect, view: &View, border: Borders) {
    let Some(session) = view.selected.and_then(|item| view.session(item)) else { return };
    let about: String = Doing::of(session).text().unwrap_or_else(|| session.cwd.clone());
    let block: Block<'_> =
        Block::new().borders(border).title(printable(&format!(" {}: {about} ", session.name)).bold());
    let text: &str = view.screen.as_ref().filter(|(item, _)| Some(*item) == view.selected).map_or("", |(_, text)| text);
    let hidden: usize = text.lines().count().saturating_sub(block.inner(area).height.into());
    let lines: Vec<Line<'_>> = text.lines().skip(hidden).map(|line| printable(line).into()).collect();
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

/// The keys, on as many rows as they need.
fn hints(width: u16) -> Vec<Line<'static>> {
    let mut lines: Vec<Line<'_>> = vec![Line::default()];
    for (key, action) in KEYS {
        if lines.last().is_some_and(|line| line.width() + key.len() + action.len() >= usize::from(width)) {
            lines.push(Line::default());
        }
        if let Some(line) = lines.last_mut() {
            line.spans.extend([key.bold(), format!(" {action}  ").into()]);
        }
    }
    lines
}

fn summary(view: &View) -> String {
    let all = || view.machines.iter().flat_map(|machine| machine.sessions.iter().flatten());
    let (count, urgent, lost) =
        (all().count(), all().filter(|it| rows::needs_user(it)).count(), all().filter(|it| it.lost).count());
    let down: usize = view.machines.iter().filter(|machine| machine.down.is_some()).count();
    let parts: [Option<String>; 5] = [
        Some(format!("{count} session{}", if count == 1 { "" } else { "s" })),
        (urgent > 0).then(|| format!("{urgent} need{} you", if urgent == 1 { "s" } else { "" })),
        (lost > 0).then(|| format!("{lost} lost")),
        (down > 0).then(|| format!("{down} machine{} down", if down == 1 { "" } else { "s" })),
        (!view.filter.is_empty()).then(|| format!("filter: {}", view.filter)),
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(", ")
}

pub fn draw(frame: &mut Frame<'_>, view: &mut View, has_colour: bool) {
    let (area, keys): (Rect, Vec<Line<'_>>) = (frame.area(), hints(frame.area().width));
    let heights =
        [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1), Constraint::Length(keys.len() as u16)];
    let [top, body, last, bottom] = Layout::vertical(heights).areas(area);
    frame.render_widget(Line::from(vec!["ptykeep  ".bold(), summary(view).into()]), top);
    let (rows, preview): (Rect, Option<(Rect, Borders)>) = if area.width >= WIDE {
        let [rows, preview] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(1).areas(body);
        (rows, Some((preview, Borders::LEFT)))
    } else if area.height >= TALL {
        let needed: usize = rows::rows(&view.machines, "").len().min(usize::from(body.height) * 2 / 3);
        let [rows, preview] = Layout::vertical([Constraint::Length(needed as u16), Constraint::Fill(1)]).areas(body);
        (rows, Some((preview, Borders::TOP)))
    } else {
        (body, None)
    };
    draw_rows(frame, rows, view, has_colour);
    if let Some((preview, border)) = preview {
        draw_preview(frame, preview, view, border);
    }
    let question: Option<String> = match &view.mode {
        Mode::Commands => None,
        Mode::Filter => Some(format!("/{}", view.filter)),
        Mode::New(line) => Some(format!("New (NAME, then an agent or a command): {line}")),
        Mode::Rename(_, name) => Some(format!("Rename to: {name}")),
        Mode::ConfirmRestart(item) => {
            view.session(*item).map(|it| format!("End what runs in {}, and start it again? (y/n) ", it.name))
        }
    };
    let words: String = printable(question.as_ref().or(view.remark.as_ref()).map_or("", String::as_str));
    // What is being typed stays in view.
    let hidden: u16 = if question.is_some() { (words.width() as u16 + 1).saturating_sub(last.width) } else { 0 };
    if question.is_some() {
        frame.set_cursor_position((words.width() as u16 - hidden, last.y));
    }
    frame.render_widget(Paragraph::new(words).scroll((0, hidden)), last);
    frame.render_widget(Paragraph::new(keys), bottom);
}
