//! Nonsense on either socket costs that connection alone, and other users get nothing.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{ClientId, Offset};
use ptykeep_shared::wire::handshake::{Hello, Role};
use ptykeep_shared::wire::stream::{Attach, FromClient};
use serde_json::Value;

use crate::rig::{Puppet, Random, Window, count, memory};
use crate::support::{Sandbox, WAIT_TIMEOUT};

const LIST: &str = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"session.list\"}\n";
const NOBODY: u32 = 65534;

fn sockets(sandbox: &Sandbox) -> (PathBuf, PathBuf) {
    let dir = Dir::at(&sandbox.dir).unwrap();
    (dir.control_socket(), dir.host_socket(dir.hosts()[0]))
}

fn connect(socket: &Path) -> UnixStream {
    let stream = UnixStream::connect(socket).unwrap();
    stream.set_read_timeout(Some(WAIT_TIMEOUT)).and_then(|()| stream.set_write_timeout(Some(WAIT_TIMEOUT))).unwrap();
    stream
}

/// Sends bytes, and gives what came back before the daemon hung up.
#[track_caller]
fn hung_up_on(socket: &Path, bytes: &[u8]) -> Vec<u8> {
    let (mut stream, mut answer) = (connect(socket), Vec::new());
    let _ = stream.write_all(bytes);
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "{}", bytes[..bytes.len().min(80)].escape_ascii());
    }
    answer
}

#[track_caller]
fn cuts_off_endless(socket: &Path, start: &[u8]) {
    let (mut stream, piece) = (connect(socket), vec![b'x'; 1 << 20]);
    let error = stream.write_all(start).and_then(|()| (0..64).try_for_each(|_| stream.write_all(&piece))).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");
}

/// Does something beside an attached session, which must notice nothing.
fn beside_a_session(misbehave: impl FnOnce(&Sandbox, &Value)) {
    let sandbox = Sandbox::new();
    let puppet = Puppet::start(&sandbox, "a");
    let mut window = Window::open(&sandbox, &["attach", "a"]).ready();
    let daemons = [sandbox.control_pid(), sandbox.host_pid()];
    misbehave(&sandbox, &puppet.session);
    window.press("typed");
    assert_eq!(puppet.input_until("typed"), "typed");
    puppet.print("printed");
    window.expect("printed");
    assert_eq!([sandbox.control_pid(), sandbox.host_pid()], daemons);
    assert!(daemons.iter().all(|&pid| memory(pid, "VmHWM") < 96 << 10));
    window.detach();
}

fn frame(length: u32, kind: u16, payload: &[u8]) -> Vec<u8> {
    [&length.to_le_bytes()[..], &kind.to_le_bytes(), payload].concat()
}

fn hello(role: Role) -> Vec<u8> {
    let mut bytes = Vec::new();
    Hello::new(role).encode(&mut bytes);
    bytes
}

#[test]
fn a_bad_line_to_control_gets_an_error_and_the_connection_goes_on() {
    beside_a_session(|sandbox, _| {
        let socket = sockets(sandbox).0;
        let mut unfinished = connect(&socket);
        unfinished.write_all(&LIST.as_bytes()[..20]).unwrap();
        let deep = "[".repeat(100_000);
        let mut caller = connect(&socket);
        let mut answers = std::io::BufRead::lines(std::io::BufReader::new(caller.try_clone().unwrap()));
        let mut ask = |line: &[u8]| -> Value {
            caller.write_all(&[line, b"\n"].concat()).unwrap();
            serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()
        };
        for line in [&b"not json"[..], b"\xff\xfe", deep.as_bytes()] {
            assert_eq!(ask(line)["error"]["code"], -32700);
        }
        for line in [&b"42"[..], b"[]", b"{\"id\":1}", b"{\"method\":7}", &vec![b'x'; 40 << 20]] {
            assert_eq!(ask(line)["error"]["code"], -32600);
        }
        assert_eq!(ask(LIST.trim().as_bytes())["result"][0]["liveness"], "live");
        // A request that is only wrong is answered, and the connection goes on.
        let wrong =
            "{\"id\":2,\"method\":\"nope\"}\n{\"id\":3,\"method\":\"session.get\",\"params\":{\"session\":5}}\n";
        unfinished.write_all(format!("{}{wrong}", &LIST[20..]).as_bytes()).unwrap();
        unfinished.shutdown(std::net::Shutdown::Write).unwrap();
        let mut answers = Vec::new();
        unfinished.read_to_end(&mut answers).unwrap();
        assert_eq!(["\"live\"", "-32601", "-32602"].map(|part| count(&answers, part)), [1; 3]);
    });
}

#[test]
fn a_caller_that_never_reads_holds_up_nobody() {
    beside_a_session(|sandbox, _| {
        sandbox.script("big", "seq 200000; sleep 600");
        sandbox.wait_for("big", "200000");
        let mut deaf = connect(&sockets(sandbox).0);
        let request = "{\"id\":1,\"method\":\"session.output\",\"params\":{\"session\":\"big\"}}\n";
        deaf.write_all(request.repeat(300).as_bytes()).unwrap();
        deaf.read_exact(&mut [0]).unwrap();
        assert_eq!(sandbox.list(&[]).len(), 2);
    });
}

#[test]
fn a_bad_frame_to_the_host_costs_that_connection() {
    beside_a_session(|sandbox, session| {
        let (socket, mut attached) = (sockets(sandbox).1, hello(Role::Client));
        let incarnation = session["incarnation"].as_str().unwrap().parse().unwrap();
        let (client, offset, inside, size) = (ClientId::random(), Offset(0), None, None);
        let viewer =
            Attach { incarnation, client, offset, inside, size, interactive: false, resume: false, hold: false };
        FromClient::Attach(viewer).encode(&mut attached);
        let mut typing = Vec::new();
        FromClient::Input { position: 0, typed: true, confirm: false, bytes: b"from a viewer" }.encode(&mut typing);
        let bad = [frame(u32::MAX, 17, b""), frame(0, 999, b""), frame(1, 16, b"x"), Random(7).bytes(4096), typing];
        let mut unfinished: Vec<UnixStream> = Vec::new();
        for start in [Vec::new(), hello(Role::Client), attached, hello(Role::Control)] {
            for bytes in &bad {
                hung_up_on(&socket, &[&start[..], bytes].concat());
            }
            cuts_off_endless(&socket, &start);
            unfinished.push(connect(&socket));
            unfinished.last().unwrap().write_all(&frame(100, 1, b"half")).unwrap();
        }
        crate::support::until("the session is live", || sandbox.show("a")["liveness"] == "live");
    });
}

#[test]
#[ignore = "needs root"]
fn another_user_is_refused_even_if_the_files_let_them_in() {
    beside_a_session(|sandbox, _| {
        let (control, host) = sockets(sandbox);
        for path in [sandbox.root(), &sandbox.dir, &control, &host] {
            fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
        }
        let script = "use IO::Socket::UNIX; $SIG{PIPE} = 'IGNORE'; my $s = IO::Socket::UNIX->new($ARGV[0]) or die $!;
                      syswrite $s, pack 'H*', $ARGV[1]; print 0 + sysread $s, my $answer, 1";
        for (socket, request) in [(&control, LIST.as_bytes().to_vec()), (&host, hello(Role::Client))] {
            let request: String = request.iter().map(|byte| format!("{byte:02x}")).collect();
            let answered = |user: u32| {
                let output = sandbox.program("perl").args(["-e", script]).arg(socket).arg(&request).uid(user).output();
                String::from_utf8(output.unwrap().stdout).unwrap()
            };
            assert_eq!([answered(0), answered(NOBODY)], ["1", "0"], "{socket:?}");
        }
    });
}
