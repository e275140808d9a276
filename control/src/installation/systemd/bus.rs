//! The one D-Bus call that systemctl has no verb for: putting a running process into a new scope.
//!
//! systemd-run can only start a process in one, needs a message bus, and leaves it unstarted if that fails.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Instant;

const METHOD_CALL: u8 = 1;
const ERROR: u8 = 3;
const SIGNAL: u8 = 4;
/// Far more than the manager says about one unit.
const LONGEST_MESSAGE: usize = 1 << 20;

/// What a property of a unit can be.
pub enum Value<'a> {
    Flag(bool),
    Count(u64),
    Text(&'a str),
    Texts(&'a [String]),
    Pids(&'a [u32]),
}

/// A little-endian message. Each value is aligned to its size, counted from the start.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn align(&mut self, to: usize) -> &mut Message {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Message {
        self.0.extend(bytes);
        self
    }

    fn number(&mut self, number: u32) -> &mut Message {
        self.align(4).bytes(&number.to_le_bytes())
    }

    fn text(&mut self, text: &str) -> &mut Message {
        self.number(text.len() as u32).bytes(text.as_bytes()).bytes(&[0])
    }

    fn signature(&mut self, types: &str) -> &mut Message {
        self.bytes(&[types.len() as u8]).bytes(types.as_bytes()).bytes(&[0])
    }

    fn array(&mut self, alignment: usize, fill: impl FnOnce(&mut Message)) -> &mut Message {
        let length_ends = self.number(0).0.len();
        let start = self.align(alignment).0.len();
        fill(self);
        let length = (self.0.len() - start) as u32;
        self.0[length_ends - 4..length_ends].copy_from_slice(&length.to_le_bytes());
        self
    }

    fn variant(&mut self, value: &Value<'_>) {
        match *value {
            Value::Flag(flag) => self.signature("b").number(flag.into()),
            Value::Count(count) => self.signature("t").align(8).bytes(&count.to_le_bytes()),
            Value::Text(text) => self.signature("s").text(text),
            Value::Texts(texts) => self.signature("as").array(4, |all| texts.iter().for_each(|it| _ = all.text(it))),
            Value::Pids(pids) => self.signature("au").array(4, |all| pids.iter().for_each(|&pid| _ = all.number(pid))),
        };
    }
}

fn call(unit: &str, properties: &[(&str, Value<'_>)]) -> Vec<u8> {
    let (mut head, mut body) = (Message::default(), Message::default());
    body.text(unit).text("fail");
    body.array(8, |all| properties.iter().for_each(|(name, value)| all.align(8).text(name).variant(value)));
    body.array(8, |_| {});
    head.bytes(&[b'l', METHOD_CALL, 0, 1]).number(body.0.len() as u32).number(1).array(8, |fields| {
        fields.align(8).bytes(&[1]).signature("o").text("/org/freedesktop/systemd1");
        fields.align(8).bytes(&[2]).signature("s").text("org.freedesktop.systemd1.Manager");
        fields.align(8).bytes(&[3]).signature("s").text("StartTransientUnit");
        fields.align(8).bytes(&[8]).signature("g").signature("ssa(sv)a(sa(sv))");
    });
    head.align(8).bytes(&body.0);
    head.0
}

struct Connection {
    stream: UnixStream,
    deadline: Instant,
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let late = || io::Error::new(io::ErrorKind::TimedOut, "the manager does not answer");
        let left = self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or_else(late)?))?;
        self.stream.read(buffer).map_err(|error| if error.kind() == io::ErrorKind::WouldBlock { late() } else { error })
    }
}

impl Connection {
    fn open(socket: &Path, deadline: Instant) -> io::Result<Connection> {
        let mut connection = Connection { stream: ptykeep_shared::socket::connect(socket)?, deadline };
        // It would take our pids for those of other processes.
        if crate::sys::peer_pid(&connection.stream).is_none() {
            return Err(io::Error::other("the manager is outside this pid namespace"));
        }
        connection.stream.set_nonblocking(false)?;
        connection.stream.write_all(b"\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n")?;
        // `DATA`, and then `OK` with an id. Signals may follow at once.
        let (mut said, mut byte) = (Vec::<u8>::new(), [0]);
        while said.iter().filter(|&&byte| byte == b'\n').count() < 2 {
            connection.read_exact(&mut byte)?;
            said.extend(byte);
        }
        if has(&said, "\nOK ") { Ok(connection) } else { Err(io::Error::other("the manager turns this user away")) }
    }

    /// The next message's type, header fields and body.
    fn next(&mut self) -> io::Result<(u8, Vec<u8>, Vec<u8>)> {
        let mut head = [0; 16];
        self.read_exact(&mut head)?;
        let number = |at: usize| {
            let bytes: [u8; 4] = std::array::from_fn(|index| head[at + index]);
            (if head[0] == b'l' { u32::from_le_bytes(bytes) } else { u32::from_be_bytes(bytes) }) as usize
        };
        if number(4).max(number(12)) > LONGEST_MESSAGE {
            return Err(io::Error::other("the manager's answer is too long"));
        }
        let (mut fields, mut body) = (vec![0; number(12).next_multiple_of(8)], vec![0; number(4)]);
        self.read_exact(&mut fields)?;
        self.read_exact(&mut body)?;
        Ok((head[1], fields, body))
    }
}

fn has(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// Starts a transient unit, and waits until it runs. If the manager refuses the call, the error is `InvalidInput`.
pub fn start_unit(socket: &Path, unit: &str, properties: &[(&str, Value<'_>)], deadline: Instant) -> io::Result<()> {
    let mut connection = Connection::open(socket, deadline)?;
    connection.stream.write_all(&call(unit, properties))?;
    loop {
        match connection.next()? {
            (ERROR, _, body) => {
                let why = String::from_utf8_lossy(body.get(4..).unwrap_or_default());
                return Err(io::Error::new(io::ErrorKind::InvalidInput, why.trim_end_matches('\0')));
            }
            // Its last two values are the unit and the result.
            (SIGNAL, fields, body) if has(&fields, "JobRemoved\0") && has(&body, &format!("{unit}\0")) => {
                return if body.ends_with(b"done\0") { Ok(()) } else { Err(io::Error::other("the scope has failed")) };
            }
            _ => {}
        }
    }
}
