//! Importers: a byte that picks `--from`, then a file, and after the byte 0xfd the rows of the agentmux.db beside it.
//! One value of that first byte picks a backup instead, whose members are divided by 0xfd, each a name and a line feed
//! before its content.
#![no_main]

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use ptykeep::fuzzing::{tidy, unpack};
use ptykeep_api::ImportFormat;
use ptykeep_api::name::Name;
use ptykeep_fuzz::{Script, plant};
use ptykeep_migration::backup::{decode_records, encode_records};
use ptykeep_migration::import::{self, Inventory, Refusal, Source};
use ptykeep_migration::record::SessionRecord;
use serde_json::{Value, json};

const SEPARATOR: u8 = 0xfd;
const BACKUP: u8 = 0xff;

libfuzzer_sys::fuzz_target!(init: plant(seeds()), |input: &[u8]| {
    let mut script = Script(input);
    match script.byte() {
        BACKUP => check_backup(script.0),
        format => check_import(script.0, ImportFormat::ALL.get(usize::from(format)).copied()),
    }
});

// Most changes of bytes only break JSON's syntax, so half of the changes are to values.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    match seed.is_multiple_of(2).then(|| change_value(&data[..size], seed as usize / 2)).flatten() {
        Some(changed) if changed.len() <= most => {
            data[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
});

/// Replaces one value of one document in the input by another of its values, or by an odd one.
fn change_value(input: &[u8], seed: usize) -> Option<Vec<u8>> {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
        value
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, it)| pointers(it, format!("{at}/{}", escaped(key)), all));
        value.as_array().into_iter().flatten().zip(0..).for_each(|(it, key)| pointers(it, format!("{at}/{key}"), all));
        all.push(at);
    }
    let starts = (1..input.len()).filter(|&at| at == 1 || matches!(input[at - 1], b'\n' | SEPARATOR));
    let starts: Vec<usize> = starts.filter(|&at| matches!(input[at], b'{' | b'[')).collect();
    let start = *starts.get(seed % starts.len().max(1))?;
    let mut documents = serde_json::Deserializer::from_slice(&input[start..]).into_iter::<Value>();
    let (mut document, mut all) = (documents.next()?.ok()?, Vec::new());
    pointers(&document, String::new(), &mut all);
    let (place, other) = (&all[(seed >> 3) % all.len()], document.pointer(&all[(seed >> 11) % all.len()])?.clone());
    let odd = json!([null, true, -1, 0, 1.5, 1e300, u64::MAX, "", "~", "-x\u{1b}[2J\0", "%1", [], {}]);
    let value = document.pointer_mut(place)?;
    match ((seed >> 19) % 32, value) {
        (..6, Value::Array(items)) => items.extend(items.first().cloned()),
        (choice, value) => *value = odd.get(choice.wrapping_sub(6)).cloned().unwrap_or(other),
    }
    Some([&input[..start], document.to_string().as_bytes(), &input[start + documents.byte_offset()..]].concat())
}

/// The importers' own fixtures, and each record of the frozen backup in a backup of its own.
fn seeds() -> Vec<Vec<u8>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let fixtures = root.join("../../migration/src/import/fixtures");
    let agentmux = std::fs::read(fixtures.join("agentmux.json")).unwrap();
    let mut seeds: Vec<Vec<u8>> = Vec::new();
    for entry in fixtures.read_dir().unwrap() {
        let file = [vec![0x80], std::fs::read(entry.unwrap().path()).unwrap()].concat();
        seeds.extend([[&file[..], &[SEPARATOR], &agentmux].concat(), file]);
    }
    let frozen = std::fs::File::open(root.join("../fixtures/format-1/backup.tar.gz")).unwrap();
    let mut members: Vec<Vec<u8>> = Vec::new();
    for mut entry in tar::Archive::new(flate2::read::GzDecoder::new(frozen)).entries().unwrap().flatten() {
        members.push([&entry.path_bytes()[..], b"\n"].concat());
        entry.read_to_end(members.last_mut().unwrap()).unwrap();
    }
    for line in members[1].split(|&byte| byte == b'\n').skip(1) {
        let records = [b"records.jsonl\n", line].concat();
        seeds.push([vec![BACKUP], [&members[0][..], &records, &members[2], &members[3]].join(&SEPARATOR)].concat());
    }
    seeds
}

fn check_import(input: &[u8], from: Option<ImportFormat>) {
    let mut parts = input.splitn(2, |&byte| byte == SEPARATOR);
    let (file, rows) = (parts.next().unwrap_or_default(), parts.next());
    let read = |bytes: &[u8]| -> Result<Inventory, Refusal> {
        import::read(&Source { path: Path::new("/a/b"), bytes, agentmux: &|| rows.map(|rows| Ok(rows.into())) }, from)
    };
    let found = read(file);
    // However an editor has saved the text, it says the same.
    if let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains(['\0', '\x1a', '\u{feff}'])) {
        let utf16 = "\u{feff}".encode_utf16().chain(text.encode_utf16());
        assert_eq!(read(&utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>()), found);
    }
    let mut inventory = match found {
        Ok(inventory) => inventory,
        Err(refusal) => return assert_printable(&refusal.to_string()),
    };
    tidy(&mut inventory, &"/home".into());
    let names: HashSet<&String> = inventory.workspaces.iter().flat_map(|workspace| &workspace.name).collect();
    assert!(names.len() == inventory.workspaces.len() && names.iter().all(|name| name.parse::<Name>().is_ok()));
    for terminal in &inventory.terminals {
        assert!(terminal.workspace < inventory.workspaces.len() && !terminal.identities.is_empty());
        assert!(terminal.parent.is_none_or(|parent| parent < inventory.terminals.len()));
        assert!(terminal.name.as_ref().is_none_or(|name| name.parse::<Name>().is_ok()));
        assert!(terminal.cwd.as_ref().is_some_and(|cwd| cwd.0.starts_with(b"/") && !cwd.0.contains(&0)));
    }
    let places =
        inventory.terminals.iter().map(|it| &it.place).chain(inventory.left_out.iter().map(|(place, _)| place));
    places.chain(&inventory.problems).chain(&inventory.warnings).for_each(|text| assert_printable(text));
}

/// Messages go to a terminal.
#[track_caller]
fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?}");
}

/// Nothing is written outside `history`, and the records that are taken can be saved and taken again.
fn check_backup(members: &[u8]) {
    let mut archive = tar::Builder::new(Vec::new());
    for member in members.split(|&byte| byte == SEPARATOR).take(8) {
        let mut parts = member.splitn(2, |&byte| byte == b'\n');
        let (name, content) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name.iter_mut().zip(name).for_each(|(place, &byte)| *place = byte);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("backup");
    std::fs::write(&path, archive.into_inner().unwrap()).unwrap();
    let unpacked = unpack(&path, folder.path());
    let mut names = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    assert!(names.all(|name| name == "backup" || name == "history"));
    match unpacked {
        Ok(unpacked) => {
            let _ = unpacked.contents.table::<SessionRecord>();
            let again = decode_records(&unpacked.header, &encode_records(&unpacked.contents)).unwrap();
            assert!(again.records().keys().eq(unpacked.contents.records().keys()));
        }
        Err(error) => assert_printable(&error.message),
    }
}
