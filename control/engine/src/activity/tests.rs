//! The rules that need exact timing or an odd order. The rest is tested with real terminals.

use ptykeep_api::ActivityState::{self, Blocked, Done, Idle, Unknown, Working};
use ptykeep_migration::record::{ActivityRecord, MessageRecord, Reporter, Status, Submission};
use ptykeep_screen::{CursorText, Sign, StatusReport};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::Typing;

use super::*;
use crate::time::Now;

const NOW: Now = Now { wall: 0, awake: 0 };

fn signals(kind: &str) -> &'static Signals {
    static KINDS: std::sync::LazyLock<toml::Table> =
        std::sync::LazyLock::new(|| include_str!("../../../src/agents/kinds.toml").parse().unwrap());
    Box::leak(Box::new(KINDS[kind]["signals"].clone().try_into().unwrap()))
}

struct Program {
    tracker: Tracker,
    signals: Option<&'static Signals>,
    offset: u64,
    message: MessageRecord,
}

impl Program {
    fn new(signals: Option<&'static Signals>) -> Program {
        Program {
            tracker: Tracker::new(ActivityRecord::default(), NOW),
            signals,
            offset: 0,
            message: MessageRecord::default(),
        }
    }

    fn show(&mut self, sign: Sign) -> ActivityState {
        self.offset += 10;
        let foreground =
            Foreground { reporter: Reporter { group: 1, is_shell: false, job: None }, signals: self.signals };
        self.tracker.handle_sign(sign, Offset(self.offset), foreground, NOW);
        self.tracker.state()
    }

    fn report(&mut self, id: &str, state: Option<ActivityState>) -> ActivityState {
        let status = state.map(|state| Status { state, ..Status::default() });
        self.show(Sign::Status(StatusReport { id: id.to_owned(), status, is_hook: false }))
    }

    fn turns_after(&mut self, states: &[ActivityState]) -> u64 {
        for &state in states {
            self.report("", Some(state));
        }
        self.tracker.turns()
    }

    fn seen(&self, line: InputLine, typing: Option<Typing>, now: u64) -> Observation<'_> {
        let has_input_line = self.signals.is_some();
        Observation {
            tracker: &self.tracker,
            message: &self.message,
            is_foreground: true,
            has_input_line,
            may_drop: false,
            may_miss_enter: false,
            line,
            is_row_blank: false,
            typing,
            now,
        }
    }
}

#[test]
fn a_blocked_record_wins_and_otherwise_the_root() {
    let mut program = Program::new(None);
    assert_eq!(program.report("ab", Some(Working)), Working);
    assert_eq!(program.report("", Some(Idle)), Idle);
    assert_eq!(program.report("a/b", Some(Blocked)), Blocked);
    assert_eq!(program.report("a/", None), Blocked);
    assert_eq!(program.report("a", None), Idle);
    assert!(program.tracker.record().program.contains_key("ab"));
    assert_eq!(program.report("", None), Unknown);
    assert_eq!(program.tracker.reporter(), None);
}

#[test]
fn a_turn_is_work_that_has_come_to_rest() {
    let mut program = Program::new(None);
    assert_eq!(program.turns_after(&[Blocked, Idle]), 0);
    assert_eq!(program.turns_after(&[Working, Blocked, Working, Done, Idle]), 1);
    assert_eq!(program.turns_after(&[Working, Blocked, Idle]), 2);
    assert_eq!(program.turns_after(&[Working, Idle]), 3);
    assert_eq!(program.turns_after(&[Done, Done]), 4);
}

#[test]
fn the_work_of_starting_is_no_turn() {
    let mut codex = Program::new(Some(signals("codex")));
    codex.show(Sign::Title("⠋ project".into()));
    assert_eq!(codex.show(Sign::Title("project".into())), Idle);
    assert_eq!((codex.turns_after(&[Idle, Working, Idle]), codex.tracker.attention()), (0, None));
    codex.tracker.handle_input();
    assert_eq!(codex.turns_after(&[Working, Idle]), 1);
}

#[test]
fn a_turn_that_was_too_short_to_be_reported_counts_once_the_message_has_gone() {
    let mut claude = Program::new(Some(signals("claude")));
    claude.report("", Some(Idle));
    let submission = Submission { before: claude.tracker.counts(), at: 0, is_command: false, is_certain: true };
    claude.tracker.handle_submission(submission);
    let mut turns = |line: InputLine, is_shown: bool, awake: u64| {
        claude.tracker.handle_screen(line, is_shown, Offset(20), Now { wall: 0, awake });
        let is_settled = is_settled(&claude.tracker, false, None, awake);
        assert_eq!(turn_progress(&claude.tracker, submission, awake) == TurnProgress::Stopped, is_settled);
        (claude.tracker.turns(), is_settled)
    };
    assert_eq!(turns(InputLine::Other, true, 20_000), (0, false));
    assert_eq!([20_000, 25_000].map(|now| turns(InputLine::Empty, false, now)), [(0, false); 2]);
    assert_eq!([26_000, 27_000].map(|now| turns(InputLine::Empty, true, now)), [(1, true); 2]);

    let is_finished = |above: &str| {
        let screen = CursorText {
            before: format!("{above}\n\n      ◐ medium\n────\n❯ "), after: "\n────".to_owned()
        };
        signals("claude").shows_finished_turn(&screen)
    };
    assert!(is_finished("✻ Baked for 0s · done") && !is_finished("✻ Baked for 0s · done\n\n❯ next"));
}

#[test]
fn the_bell_that_comes_with_a_dialog_does_not_hide_it() {
    let mut program = Program::new(None);
    program.report("", Some(Blocked));
    program.show(Sign::Bell);
    assert_eq!(program.tracker.attention().unwrap().kind, ptykeep_api::AttentionKind::Blocked);
}

#[test]
fn a_gap_leaves_no_state_to_trust() {
    let mut program = Program::new(None);
    program.report("", Some(Idle));
    program.tracker.handle_gap(Offset(100), NOW);
    assert_eq!(Delivery::default().step(&program.seen(InputLine::Other, None, 9000)), Step::Hold(Hold::Starting));
}

#[test]
fn enter_waits_until_the_paste_has_shown_for_a_moment() {
    let mut claude = Program::new(Some(signals("claude")));
    claude.report("", Some(Idle));
    let mut delivery = Delivery::default();
    let mut step = |line, now| delivery.step(&claude.seen(line, None, now));
    assert_eq!([step(InputLine::Empty, 0), step(InputLine::Empty, 1000)], [Step::Pause, Step::Write]);
    delivery.handle_pasted(1000);
    let mut step = |line, now| delivery.step(&claude.seen(line, None, now));
    // A slow agent is not pasted to again.
    assert_eq!([step(InputLine::Empty, 1000), step(InputLine::Empty, 30_000)], [Step::Pause; 2]);
    assert_eq!([step(InputLine::Message, 31_000), step(InputLine::Message, 31_299)], [Step::Pause; 2]);
    assert_eq!(step(InputLine::Message, 31_300), Step::Enter { needs_proof: false });
    let typing = Typing { offset: Offset(10), at: 31_310, control_key: None };
    assert!(matches!(delivery.step(&claude.seen(InputLine::Message, Some(typing), 31_320)), Step::Fail(_)));
}

#[test]
fn keys_that_have_answered_a_dialog_are_no_half_typed_line() {
    let mut program = Program::new(None);
    program.report("", Some(Blocked));
    let typing = |offset| Some(Typing { offset: Offset(offset), at: 0, control_key: None });
    program.report("", Some(Idle));
    let step = |typing| Delivery::default().step(&program.seen(InputLine::Other, typing, 5000));
    assert_eq!([step(typing(10)), step(typing(20))], [Step::Pause, Step::Hold(Hold::Typing)]);
}

#[test]
fn text_stays_text() {
    let paste = |text: &str, is_marked: bool| {
        paste_for(text.as_bytes(), is_command(text.as_bytes(), is_marked, signals("claude")), signals("claude"))
    };
    for (text, pasted) in [
        ("\u{feff}a\r\nb\r\n", "a\nb"),
        ("/etc/hosts is a file", "/etc/hosts is a file"),
        (" /clear it up", "\\/clear it up"),
        ("/clear\n", "/clear"),
        ("!ls", " !ls"),
        ("read @file", "read @file "),
        ("a\u{9b}201~\x7f", "a\u{fffd}201~\u{fffd}"),
    ] {
        assert_eq!(paste(text, false), pasted);
    }
    assert_eq!([paste("/review 12", true), paste("!ls", true)], ["/review 12", "!ls"]);
}

#[test]
fn a_message_shows_only_if_it_ends_at_the_cursor() {
    let line = |before: &str, paste: &str| {
        let screen = CursorText { before: before.to_owned(), after: String::new() };
        signals("gemini").input_line(&screen, Some(paste)) == InputLine::Message
    };
    assert!(line(" > one two", "one two") && line(" > one\n   two\n   ", "one two") && line(" > 👍", "👍"));
    assert!(!line(" > one two and more", "one two") && !line("one two\n\n\n", "one two") && !line(" ❯", "👍"));
    assert!(!line("Allow? 1. Yes\n ", "Yes"));
    // Without the focus, gemini leaves the cursor at the bottom.
    let unfocused = |input: &str| format!(" > one two\n────\n\n > {input}\n\n workspace\n ~/project\n");
    assert!(line(&unfocused("one\n   two"), "one two") && line(&unfocused("[Pasted Text: 9 lines]"), "long"));
    assert!(!line(&unfocused("other"), "one two") && !line(" > one two\n╭──╮\n│ Yes │\n╰──╯\n", "one two"));
}

#[test]
fn a_missed_enter_is_pressed_again_only_a_few_times_and_never_after_somebody_has_typed() {
    let step_after_enter = |attempt: u32, typing: Option<Typing>| {
        let mut gemini = Program::new(Some(signals("gemini")));
        gemini.report("", Some(Idle));
        gemini.message.attempt = attempt;
        let (mut delivery, at) = (Delivery::default(), NOW.awake);
        delivery.handle_pasted(at);
        delivery.handle_entered(true, at);
        [at + 2000, at + 6000, at + 70_000].map(|now| {
            delivery.step(&Observation { may_miss_enter: true, ..gemini.seen(InputLine::Message, typing, now) })
        })
    };
    let given_up = [Step::Pause, Step::Pause, Step::Fail("Enter was pressed, and no work has begun")];
    assert_eq!(step_after_enter(0, None)[..2], [Step::Pause, Step::Retry]);
    assert_eq!(step_after_enter(5, None), given_up);
    let typing = Typing { at: NOW.awake + 1, offset: Offset(0), control_key: None };
    assert_eq!(step_after_enter(0, Some(typing)), given_up);
}
