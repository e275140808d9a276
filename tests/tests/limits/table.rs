//! The docs, the code and this suite have the same limits.

use std::fs;
use std::path::Path;

use ptykeep_api::limits::{self, ALL, Limit};

use crate::{disk, host, imports, input, logs, output, records, requests, sessions};

#[test]
fn the_table_has_each_limit_with_its_value() {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/limits.md")).unwrap();
    let row = |line: &str| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        Some((name.to_owned(), rest.split_once(" | ")?.0.to_owned()))
    };
    let rows: Vec<_> = page.lines().filter_map(row).collect();
    assert_eq!(rows, ALL.iter().map(|limit| (limit.name(), limit.value())).collect::<Vec<_>>());
}

/// Each limit, with a test that reaches it.
const TESTS: &[(Limit, fn())] = &[
    (limits::LIVE_SESSIONS, sessions::live_sessions_end_where_the_descriptors_do),
    (limits::SESSIONS, imports::its_entries_and_the_records_of_all_sessions),
    (limits::RECORDS_SIZE, records::all_records_together),
    (limits::HOSTS, sessions::hosts_for_contexts),
    (limits::CLIENTS, sessions::clients_of_a_session),
    (limits::EARLIER_RUNS, sessions::earlier_runs_of_a_session),
    (limits::COMMAND_SIZE, sessions::a_command_with_its_environment),
    (limits::COLUMNS, sessions::a_terminals_size),
    (limits::ROWS, sessions::a_terminals_size),
    (limits::NAME, records::names_and_tags),
    (limits::TAG, records::names_and_tags),
    (limits::ROOT, records::names_and_tags),
    (limits::CONVERSATION, records::a_conversations_id),
    (limits::LABELS, records::labels),
    (limits::LABEL_KEY, records::labels),
    (limits::LABEL_VALUE, records::labels),
    (limits::VIEWS, records::views_and_their_data),
    (limits::VIEW_DATA, records::views_and_their_data),
    (limits::WORKSPACES, records::workspaces),
    (limits::QUEUED_INPUTS, input::the_count_of_a_queue),
    (limits::QUEUED_SIZE, input::the_size_of_a_queue),
    (limits::SEND_PIECE, input::the_size_of_a_queue),
    (limits::INPUT_ID, input::the_length_of_an_id_and_how_many_are_remembered),
    (limits::INPUT_IDS_KEPT, input::the_length_of_an_id_and_how_many_are_remembered),
    (limits::PATTERN, input::what_is_waited_for),
    (limits::COMPILED_PATTERN, input::what_is_waited_for),
    (limits::TEXT_SIZE, output::output_as_text),
    (limits::CONNECTIONS, requests::connections),
    (limits::REQUEST_SIZE, requests::a_line_and_a_batch),
    (limits::BATCH, requests::a_line_and_a_batch),
    (limits::REQUESTS, requests::requests_under_way_on_a_connection),
    (limits::REQUEST_MEMORY, requests::the_memory_of_all_requests),
    (limits::API_REQUESTS, requests::requests_under_way_in_ptykeep_api),
    (limits::API_STREAMS, requests::the_streams_of_ptykeep_api),
    (limits::KEY, requests::the_length_of_a_key_and_how_many_are_remembered),
    (limits::KEYS_KEPT, requests::the_length_of_a_key_and_how_many_are_remembered),
    (limits::ANSWERS_KEPT, requests::the_answers_that_are_remembered),
    (limits::HANDSHAKES, host::connections_that_have_not_said_what_they_are_for),
    (limits::HANDSHAKE_FRAME, host::a_frame_of_the_handshake),
    (limits::STREAM_FRAME, host::a_frame_of_the_terminal_stream),
    (limits::CONTROL_FRAME, host::a_frame_from_control),
    (limits::DISK_SIZE, disk::the_largest_history_gives_way_and_says_so),
    (limits::HISTORY_SIZE, output::a_journal),
    (limits::RING_SIZE, output::a_ring_while_control_is_away),
    (limits::SCROLLBACK_LINES, output::scrollback),
    (limits::ESCAPE_SEQUENCE, output::a_title_a_notification_and_any_escape_sequence),
    (limits::TITLE, output::a_title_a_notification_and_any_escape_sequence),
    (limits::NOTIFICATION, output::a_title_a_notification_and_any_escape_sequence),
    (limits::STATUS_REPORT, output::status_reports),
    (limits::STATUS_RECORDS, output::status_reports),
    (limits::EVENTS, logs::the_count_of_events),
    (limits::EVENTS_SIZE, logs::the_size_of_events),
    (limits::LOG_SIZE, logs::a_log_file),
    (limits::IMPORT_SIZE, imports::the_size_of_a_file),
    (limits::IMPORT_ENTRIES, imports::its_entries_and_the_records_of_all_sessions),
    (limits::IMPORT_DEPTH, imports::its_depth),
    (limits::IMPORT_VALUES, imports::its_values),
];

#[test]
fn each_limit_has_a_test() {
    let has_test = |limit: &Limit| TESTS.iter().any(|(tested, _)| tested.name() == limit.name());
    let untested: Vec<_> = ALL.iter().filter(|limit| !has_test(limit)).collect();
    assert!(untested.is_empty(), "{untested:?}");
}
