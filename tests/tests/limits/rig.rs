//! An installation whose daemons have a cap on memory, with a bystander in it, for a test that has a cap on time.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use ptykeep_api::limits::Limit;
use ptykeep_client::{Client, Dir, Event, Target, Terminal, api};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::support::{Sandbox, WAIT_TIMEOUT, until};

pub const MIB: usize = 1 << 20;
const TIME: Duration = Duration::from_secs(180);
const HOST_MEMORY: usize = 32 * MIB;

/// The result, or the error's `data`.
pub type Answer = Result<Value, Value>;

/// A connection to control, or a pair of pipes to `ptykeep api`.
pub struct Caller {
    reader: BufReader<Box<dyn std::io::Read>>,
    writer: Box<dyn Write>,
}

pub fn connect(path: &std::path::Path) -> UnixStream {
    let stream = UnixStream::connect(path).unwrap();
    stream.set_read_timeout(Some(TIME)).and_then(|()| stream.set_write_timeout(Some(TIME))).unwrap();
    stream
}

pub fn request(id: usize, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn answer_in(mut response: Value) -> Answer {
    if response.get("error").is_some() { Err(response["error"]["data"].take()) } else { Ok(response["result"].take()) }
}

impl Caller {
    pub fn over(reader: impl std::io::Read + 'static, writer: impl Write + 'static) -> Caller {
        Caller { reader: BufReader::new(Box::new(reader)), writer: Box::new(writer) }
    }

    pub fn say(&mut self, line: impl ToString) {
        self.writer.write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.reader.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the other side has hung up")
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Answer {
        self.say(request(1, method, params));
        answer_in(self.hear())
    }

    #[track_caller]
    pub fn ok(&mut self, method: &str, params: Value) -> Value {
        self.call(method, params).unwrap()
    }

    /// Makes requests in turn, which must all succeed.
    #[track_caller]
    pub fn all(&mut self, method: &str, params: impl Iterator<Item = Value>) {
        for some in params.map(|params| request(1, method, params)).collect::<Vec<_>>().chunks(100) {
            self.say(json!(some));
            self.hear().as_array_mut().unwrap().drain(..).for_each(|response| drop(answer_in(response).unwrap()));
        }
    }
}

#[track_caller]
pub fn assert_names(limit: Limit, message: &str) {
    assert!(
        message.contains(&limit.to_string()) && message.len() < 1000,
        "{limit} is not what refused: {message:.999}"
    );
}

#[track_caller]
pub fn assert_refused(limit: Limit, code: &str, answer: Answer) {
    let Err(error) = answer else { panic!("it got past {limit}") };
    assert_names(limit, error["message"].as_str().unwrap());
    assert_eq!(error["code"], code);
}

/// An attempt with as much as the limit allows succeeds, and one with one more is bad input.
#[track_caller]
pub fn assert_edge(limit: Limit, mut attempt: impl FnMut(usize) -> Answer) {
    attempt(limit.most).unwrap();
    assert_refused(limit, "bad-input", attempt(limit.most + 1));
}

pub fn text(length: usize) -> String {
    "x".repeat(length)
}

pub struct Setup {
    pub config: &'static str,
    /// Control's cap.
    pub memory: usize,
    /// The hard limit of open files, for the daemons and for the test itself: a freer client would get daemons of its own.
    pub descriptors: Option<usize>,
}

pub const USUAL: Setup = Setup { config: "", memory: 192 * MIB, descriptors: None };

pub struct Rig<'a> {
    pub sandbox: &'a Sandbox,
    pub dir: Dir,
    pub control: Caller,
    setup: Setup,
    daemons: [u32; 2],
    bystander: Terminal,
    /// All that the bystander has printed.
    echoed: String,
    /// Its history has to be whole from here on.
    kept_from: usize,
}

/// An allocation past this fails, which ends the daemon.
fn cap_memory(pid: u32, bytes: usize) {
    let limit = Rlimit { current: Some(bytes as u64), ..getrlimit(Resource::Data) };
    prlimit(Pid::from_raw(pid as i32), Resource::Data, limit).unwrap();
}

fn call_control(dir: &Dir) -> Caller {
    let stream = connect(&dir.control_socket());
    Caller::over(stream.try_clone().unwrap(), stream)
}

impl<'a> Rig<'a> {
    fn start(sandbox: &'a Sandbox, setup: Setup) -> Rig<'a> {
        sandbox.text(&["control", "start"]);
        let dir = Dir::at(&sandbox.dir).unwrap();
        let script = r#"stty -echo; echo ready; while read -r line; do echo "<$line>"; done"#;
        sandbox.script("bystander", script);
        sandbox.wait_for("bystander", "ready\n");
        let attach = api::Attach::to("bystander".parse::<Target>().unwrap());
        let bystander = Terminal::attach(Client::with_starter(dir.clone(), |_, _| Ok(())), &attach, true).unwrap();
        let (control, echoed) = (call_control(&dir), "ready\r\n".to_owned());
        let mut rig = Rig { sandbox, dir, control, setup, daemons: [0; 2], bystander, echoed, kept_from: 0 };
        rig.cap_daemons();
        rig.type_into_bystander();
        rig
    }

    fn cap_daemons(&mut self) {
        self.daemons = [self.sandbox.control_pid(), self.sandbox.host_pid()];
        cap_memory(self.daemons[0], self.setup.memory);
        cap_memory(self.daemons[1], HOST_MEMORY);
    }

    /// Also for a test to show that it works while a limit is reached.
    pub fn type_into_bystander(&mut self) {
        let (word, deadline, mut seen) = (self.echoed.len(), Instant::now() + WAIT_TIMEOUT, Vec::new());
        let echo = format!("<{word}>\r\n");
        self.bystander.write(format!("{word}\n").as_bytes(), true);
        while seen.len() < echo.len() && Instant::now() < deadline {
            let take = |event: Event<'_>| {
                if let Event::Output { bytes, .. } = event {
                    seen.extend(bytes.iter());
                }
            };
            self.bystander.turn(Some(deadline), take).unwrap();
        }
        assert_eq!(String::from_utf8_lossy(&seen), echo);
        self.echoed += &echo;
    }

    fn assert_unharmed(&mut self) {
        self.type_into_bystander();
        assert_eq!([self.sandbox.control_pid(), self.sandbox.host_pid()], self.daemons, "a daemon has ended");
        assert_eq!(
            self.sandbox.text(&["output", "bystander", "--since", &self.kept_from.to_string()]),
            self.echoed[self.kept_from..]
        );
        assert_eq!(self.sandbox.json(&["status"])["warnings"], json!([]));
    }

    /// For the one limit that may cost the bystander what it has printed so far.
    pub fn excuse_history(&mut self) {
        self.kept_from = self.echoed.len();
    }

    pub fn caller(&self) -> Caller {
        call_control(&self.dir)
    }

    pub fn without_control(&mut self, meanwhile: impl FnOnce(&mut Rig<'_>)) {
        assert_eq!([self.sandbox.control_pid(), self.sandbox.host_pid()], self.daemons, "a daemon has ended");
        self.sandbox.text(&["control", "stop"]);
        meanwhile(self);
        self.sandbox.text(&["control", "start"]);
        self.control = self.caller();
        let host = self.daemons[1];
        self.cap_daemons();
        assert_eq!(self.daemons[1], host, "the host has ended");
    }

    /// Starts a session that takes no input, and prints nothing.
    pub fn sleeper(&mut self, name: &str) -> Answer {
        self.control.call("session.new", json!({"name": name, "command": ["/bin/sleep", "600"]}))
    }

    /// Runs a script to its end, and gives its session.
    pub fn finished(&self, name: &str, script: &str) -> Value {
        self.sandbox.script(name, script);
        self.sandbox.wait_for_exit(name)
    }

    pub fn apply(&mut self, app: &str, workspaces: Value) -> Answer {
        let inventory = json!({"app": app, "complete": false, "workspaces": workspaces});
        self.control.call("workspace.apply", json!({"inventory": inventory}))
    }

    /// How many sockets control has open.
    pub fn control_sockets(&self) -> usize {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.daemons[0])).unwrap().flatten();
        let targets = entries.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }
}

/// Runs a test. Afterwards the same daemons must serve, and the bystander must have lost nothing.
pub fn capped(setup: Setup, test: impl FnOnce(&mut Rig<'_>)) {
    if let Some(most) = setup.descriptors.filter(|&most| getrlimit(Resource::Nofile).maximum != Some(most as u64)) {
        let mut again = std::process::Command::new("prlimit");
        again.arg(format!("--nofile={most}")).arg(std::env::current_exe().unwrap());
        let output = again.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    ptykeep_shared::sys::raise_descriptor_limit();
    let (sandbox, (running, is_over)) = (&Sandbox::with_config(setup.config), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if is_over.recv_timeout(TIME) == Err(mpsc::RecvTimeoutError::Timeout) {
                // Whatever the test waits for then fails.
                until("all is ended", || {
                    let processes = sandbox.processes();
                    for signal in [libc::SIGSTOP, libc::SIGKILL] {
                        for &pid in processes.iter() {
                            _ = sandbox.signal(pid, signal);
                        }
                    }
                    processes.is_empty()
                });
                panic!("the test has taken more than {TIME:?}");
            }
        });
        let (mut rig, _running) = (Rig::start(sandbox, setup), running);
        test(&mut rig);
        rig.assert_unharmed();
    });
}

#[test]
#[should_panic]
fn a_control_that_passes_its_cap_on_memory_fails_the_test() {
    capped(Setup { memory: MIB, ..USUAL }, |rig| {
        drop(rig.control.call("session.list", json!({"app": text(15 * MIB)})))
    });
}

/// A command that prints so many bytes which do not compress, and which leave nothing on the screen.
pub fn noise(count: usize) -> String {
    format!(r"printf '\033_'; base64 -w 0 /dev/urandom | head -c {}; printf '\033\\'", count - 4)
}
