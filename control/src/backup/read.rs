//! Unpacks a backup, which may be anything at all. No name in it is used as a path: each is read, and then made anew.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use ptykeep_api::{Code, Error};
use ptykeep_migration::backup::{self, Header, MEMBER_LIMIT, Member};
use ptykeep_migration::store::{Contents, Unusable};
use tar::EntryType;

use crate::file;

const PIECE: u64 = 256 << 10;
/// Two blocks of zeros end a tar archive, and its reader takes the first.
const BLOCK: u64 = 512;
const MOST_WARNINGS: usize = 20;

type Archive = tar::Archive<Box<dyn Read>>;

/// All of a backup but its histories.
pub struct Unpacked {
    pub header: Header,
    pub contents: Contents,
    pub warnings: Vec<String>,
}

fn bad(why: impl ToString) -> Error {
    Code::BadInput.error(why)
}

fn broken(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => bad("it is cut short"),
        _ if error.raw_os_error().is_some() => Code::Failed.error(error),
        // The message may quote any bytes of the file.
        _ => bad("it is damaged, or is not a ptykeep backup"),
    }
}

impl Unpacked {
    /// The error for contents that cannot be used.
    pub fn refusal(why: Unusable) -> Error {
        match why {
            Unusable::Newer(why) => Code::Unsupported.error(format!("it is from a newer ptykeep: {why}")),
            Unusable::Unmigrated(why) => Code::Failed.error(why),
            Unusable::Damaged(why) => bad(why),
        }
    }
}

/// It may have been decompressed on its way here.
fn open(path: &Path) -> Result<Archive, Error> {
    // Opening a pipe would otherwise wait for its writer.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let file = file.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Code::NotFound.error("there is no such file"),
        _ => Code::Failed.error(error),
    })?;
    if !file.metadata().map_err(broken)?.is_file() {
        return Err(bad("it is not a file"));
    }
    let mut file = BufReader::with_capacity(64 << 10, file);
    let is_gzip = file.fill_buf().map_err(broken)?.starts_with(b"\x1f\x8b");
    Ok(tar::Archive::new(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }))
}

/// Gives `each` every file's name and content, until it returns false.
fn walk(archive: &mut Archive, mut each: impl FnMut(&str, &mut dyn Read) -> Result<bool, Error>) -> Result<(), Error> {
    // Raw, or a long name would be read into memory whatever its length.
    for entry in archive.entries().map_err(broken)?.raw(true) {
        let mut entry = entry.map_err(broken)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        match entry.header().entry_type() {
            _ if entry.size() > MEMBER_LIMIT => {
                return Err(bad(format!("{name:?} is over {} MiB", MEMBER_LIMIT >> 20)));
            }
            EntryType::XHeader | EntryType::XGlobalHeader | EntryType::GNULongName | EntryType::GNULongLink => {}
            _ if name.starts_with('/') || name.split('/').any(|part| part == "..") => {
                return Err(bad(format!("{name:?} leads out of the archive")));
            }
            EntryType::Directory => {}
            EntryType::Regular if each(name.trim_start_matches("./"), &mut entry)? => {}
            EntryType::Regular => break,
            _ => return Err(bad(format!("{name:?} is neither a file nor a folder"))),
        }
    }
    Ok(())
}

fn take(content: &mut dyn Read, most: u64) -> Result<Vec<u8>, Error> {
    let mut bytes: Vec<u8> = Vec::new();
    content.take(most).read_to_end(&mut bytes).map_err(broken)?;
    Ok(bytes)
}

fn read_header(content: &mut dyn Read) -> Result<Header, Error> {
    Header::parse(&take(content, PIECE)?).map_err(Unpacked::refusal)
}

/// Reads no further than the header.
pub fn header_of(path: &Path) -> Option<Header> {
    let mut header: Option<Header> = None;
    let look = |name: &str, content: &mut dyn Read| {
        header = (Member::named(name) == Some(Member::Header)).then(|| read_header(content)).transpose()?;
        Ok(header.is_none())
    };
    walk(&mut open(path).ok()?, look).ok().and(header)
}

fn twice(member: Member) -> Error {
    bad(format!("it has {} twice", member.name()))
}

fn unpack_history(member: Member, content: &mut dyn Read, into: &Path) -> Result<(), Error> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::AlreadyExists => twice(member),
        _ => Code::Failed.error(format!("cannot write history: {error}")),
    };
    let (path, mut piece) = (into.join(member.name()), take(content, PIECE)?);
    backup::check_history(&piece).map_err(Unpacked::refusal)?;
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed)?;
    let mut file = file::create_private(&path).map_err(failed)?;
    while !piece.is_empty() {
        file.write_all(&piece).map_err(failed)?;
        piece = take(content, PIECE)?;
    }
    Ok(())
}

/// Reads a whole backup, whatever the order of its members, and puts its folder `history` in `into`.
pub fn unpack(path: &Path, into: &Path) -> Result<Unpacked, Error> {
    let (mut archive, mut warnings): (Archive, Vec<String>) = (open(path)?, Vec::new());
    let (mut header, mut lines): (Option<Header>, Option<Vec<u8>>) = (None, None);
    walk(&mut archive, |name, content| {
        match Member::named(name) {
            Some(Member::Header) if header.is_none() => header = Some(read_header(content)?),
            Some(Member::Records) if lines.is_none() => lines = Some(take(content, MEMBER_LIMIT)?),
            Some(member @ (Member::Header | Member::Records)) => return Err(twice(member)),
            Some(member) => unpack_history(member, content, into)?,
            None if warnings.len() < MOST_WARNINGS => warnings.push(format!("{name:?} is unknown, and was left out")),
            None => {}
        }
        Ok(true)
    })?;
    // gzip's checksum is at the very end.
    let rest = io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(broken)?;
    let lacks = |member: Member| bad(format!("it is not a ptykeep backup: it has no {}", member.name()));
    let header = header.ok_or_else(|| lacks(Member::Header))?;
    if rest < BLOCK {
        return Err(broken(io::ErrorKind::UnexpectedEof.into()));
    }
    let lines = lines.ok_or_else(|| lacks(Member::Records))?;
    let contents = backup::decode_records(&header, &lines).map_err(Unpacked::refusal)?;
    Ok(Unpacked { header, contents, warnings })
}
