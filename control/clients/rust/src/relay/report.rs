//! What one whole sequence from the terminal means.

use ptykeep_api::escape::{ColorSlot, Csi, osc_body};
use ptykeep_api::keys::Key;

use super::replies::{Topic, number};

/// The bit of a mouse report's button that says that the mouse only moved.
const MOTION: u16 = 32;
/// The older mouse encodings add this to each number.
const MOUSE_BIAS: u16 = 32;
/// The kitty event type of a key's release.
const RELEASE: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Report {
    Typed,
    Passive,
    Detach,
    PasteStart,
    PasteEnd,
    /// It has the form of a reply, whether or not anything asked for it.
    Reply(Topic),
    /// F3 with modifiers, unless the cursor's position was asked for.
    KeyOrCursorPosition,
}

impl Report {
    pub(super) fn of(sequence: &[u8], detach_key: Option<&Key>) -> Report {
        match *sequence {
            [_, b'[', b'M', button, _, _] => mouse(u16::from(button).saturating_sub(MOUSE_BIAS)),
            [_, b'[', ..] => Csi::parse(sequence).map_or(Report::Typed, |csi| Report::of_csi(&csi, detach_key)),
            _ => Report::Reply(string_topic(sequence)),
        }
    }

    fn of_csi(csi: &Csi<'_>, detach_key: Option<&Key>) -> Report {
        if detach_key.is_some_and(|key| key.is_reported_by(csi)) {
            return Report::Detach;
        }
        match (csi.private, csi.param(0), csi.intermediates(), csi.final_byte) {
            (None, 200, b"", b'~') => Report::PasteStart,
            (None, 201, b"", b'~') => Report::PasteEnd,
            // Focus, a resize, a mouse button's release, and kitty's lock and modifier keys on their own.
            (None, 0, b"", b'I' | b'O')
            | (None, 48, b"", b't')
            | (Some(b'<'), _, b"", b'm')
            | (None, 57358..=57360 | 57441..=57454, b"", b'u') => Report::Passive,
            (None, ..) if csi.subparam(1, 1) == RELEASE => Report::Passive,
            (Some(b'<'), button, b"", b'M') => mouse(button),
            (None, button, b"", b'M') => mouse(button.saturating_sub(MOUSE_BIAS)),
            (None, 0 | 1, b"", b'R') => Report::KeyOrCursorPosition,
            _ => csi_topic(csi).map_or(Report::Typed, Report::Reply),
        }
    }
}

fn mouse(button: u16) -> Report {
    if button & MOTION != 0 { Report::Passive } else { Report::Typed }
}

fn csi_topic(csi: &Csi<'_>) -> Option<Topic> {
    Some(match (csi.private, csi.param(0), csi.intermediates(), csi.final_byte) {
        (Some(b'?'), _, b"", b'c') => Topic::PrimaryAttributes,
        (Some(b'>'), _, b"", b'c') => Topic::SecondaryAttributes,
        (None, _, b"", b'n') => Topic::Status,
        (None | Some(b'?'), _, b"", b'R') => Topic::CursorPosition,
        (private, number, b"$", b'y') => Topic::Mode { private: private.is_some(), number },
        (Some(b'?'), _, b"", b'u') => Topic::KeyboardFlags,
        (Some(b'>'), 4, b"", b'm') => Topic::ModifyOtherKeys,
        (None, 8, b"", b't') => Topic::TextAreaCells,
        // No key has a private marker, an intermediate or these final bytes.
        (Some(_), ..) | (_, _, [_, ..], _) | (.., b'm' | b't' | b'x') => Topic::Other,
        _ => return None,
    })
}

fn string_topic(sequence: &[u8]) -> Topic {
    if let Some((slot, _)) = color(sequence) {
        return Topic::Color(slot);
    }
    match &sequence[1..] {
        [b']', body @ ..] => {
            body.split(|byte| !byte.is_ascii_digit()).next().and_then(number).map_or(Topic::Other, Topic::Osc)
        }
        [b'P', b'>', b'|', ..] => Topic::Version,
        [b'P', b'!', b'|', ..] => Topic::TertiaryAttributes,
        [b'P', _, b'$', b'r', ..] => Topic::Setting,
        [b'P', _, b'+', b'r', ..] => Topic::Capability,
        [b'_', ..] => Topic::Graphics,
        _ => Topic::Other,
    }
}

/// The slot and value of a colour reply.
pub(super) fn color(sequence: &[u8]) -> Option<(ColorSlot, &str)> {
    Some(match str::from_utf8(osc_body(sequence)?).ok()?.split_once(';')? {
        ("10", value) => (ColorSlot::Foreground, value),
        ("11", value) => (ColorSlot::Background, value),
        ("12", value) => (ColorSlot::Cursor, value),
        ("4", rest) => {
            let (index, value) = rest.split_once(';')?;
            (ColorSlot::Palette(index.parse().ok()?), value)
        }
        _ => return None,
    })
}
