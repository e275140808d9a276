//! The near end of a link: the user's `ssh`, and what it says when it fails.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use ptykeep_client::api::{Code, Error};
use ptykeep_shared::bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::greeting::Greeting;
use super::mux::{Channel, Mux};
use super::purpose::Purpose;
use crate::quoting::printable;

/// All that the account's shell ever parses. sh, fish and csh agree on single quotes without `\` or `!` in them.
/// The executable's name comes as the first line of input. A command run by ssh seldom has the user's own `PATH`.
const REMOTE_COMMAND: &str = r#"exec sh -c 'IFS= read -r p; p=$(PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin; command -v "$p") || exit 127; exec "$p" link'"#;
/// The `field` of the error for a machine that has no ptykeep.
pub const NOT_INSTALLED: &str = "remote_bin";
const NOT_FOUND: i32 = 127;
pub(super) const SSH_FAILED: i32 = 255;
/// For a login. A person gets as long as sshd gives them.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(20);
const INTERACTIVE_LOGIN_TIMEOUT: Duration = Duration::from_secs(120);
/// For ssh to end and say why. A proxy that it has left running may hold its standard error open.
const LAST_WORDS: Duration = Duration::from_millis(300);
const LINES_KEPT: usize = 20;

/// An installation on another machine.
#[derive(Clone, Debug)]
pub struct Destination {
    /// As ssh takes it.
    pub name: String,
    pub bin: Option<PathBuf>,
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompts {
    /// ssh may ask for a password, or about a host's key.
    Allowed,
    /// The keyboard is a session's, or several logins are under way.
    Never,
}

/// What a link takes over from the one that it replaces.
#[derive(Default)]
pub struct Succession {
    agents: Vec<Bytes>,
    /// It fell silent. If it went through a shared connection, that is dead too and does not know it yet.
    was_silent: bool,
    /// The last attempt to replace it failed because a key or a password was refused.
    pub(super) was_refused: bool,
}

struct Ssh {
    child: Option<Child>,
    /// It has last words to deliver, and ends with its input.
    may_finish: bool,
    /// The last lines of its standard error that the user has not seen.
    said: Rc<RefCell<Vec<String>>>,
    listener: JoinHandle<()>,
}

pub struct SshLink {
    ssh: Ssh,
    input: BufReader<OwnedReadHalf>,
    mux: Rc<Mux>,
    writer: JoinHandle<()>,
    pub(super) name: String,
}

/// The far end starts in the account's home.
pub(super) fn far_path(path: &std::path::Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| PathBuf::from(".").join(rest))
}

/// Whether ssh's words say that it, or the server, has refused the other's key. ssh ends with 255 whatever went
/// wrong, so only its words tell.
fn is_refusal(said: &str) -> bool {
    ["Permission denied", "Host key verification"].iter().any(|words| said.contains(words))
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// The user's ssh, with our options and as yet no destination.
pub(super) fn ssh_command(prompts: Prompts) -> Command {
    let program = std::env::var_os("PTYKEEP_SSH").filter(|it| !it.is_empty()).unwrap_or_else(|| "ssh".into());
    let mut command = Command::new(program);
    // As a master it could not be ended without the user's other logins.
    // The user's forwarded ports can be had by only one login, and are not for ours.
    command.args(["-T", "-oRemoteCommand=none", "-oControlMaster=no", "-oClearAllForwardings=yes"]);
    if prompts == Prompts::Never {
        // A jump host's ssh does not get the option, but without a terminal it cannot ask either.
        ptykeep_shared::sys::isolate(command.arg("-oBatchMode=yes"));
        if let Ok(here) = std::env::current_dir() {
            command.current_dir(here);
        }
    }
    command
}

impl Ssh {
    fn start(name: &str, prompts: Prompts, was_silent: bool) -> io::Result<(Ssh, UnixStream)> {
        let ((link, theirs), (errors, their_errors)) = (socket_pair()?, socket_pair()?);
        let mut command: Command = ssh_command(prompts);
        let program: OsString = command.get_program().to_owned();
        command.args(was_silent.then_some("-oControlPath=none"));
        command.args(["--", name, REMOTE_COMMAND]);
        let child = command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::from(their_errors)).spawn();
        let child = child.map_err(|error| io::Error::other(format!("cannot run {}: {error}", program.display())))?;
        let said: Rc<RefCell<Vec<String>>> = Rc::default();
        let (lines, mut errors) = (Rc::clone(&said), BufReader::new(errors));
        let listener = spawn_local(async move {
            let mut line: Vec<u8> = Vec::new();
            while let Ok(1..) = (&mut errors).take(1024).read_until(b'\n', &mut line).await {
                let (text, mut lines) = (printable(String::from_utf8_lossy(&line).trim()), lines.borrow_mut());
                lines.extend(Some(text).filter(|text| !text.is_empty()));
                let excess = lines.len().saturating_sub(LINES_KEPT);
                lines.drain(..excess);
                line.clear();
            }
        });
        Ok((Ssh { child: Some(child), may_finish: false, said, listener }, link))
    }

    /// Shows what it says while a login takes its time, since that may be a request to touch a key or open a page.
    async fn echo(&self) -> ! {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.show();
        }
    }

    fn show(&self) {
        for line in self.said.take().iter() {
            _ = writeln!(io::stderr(), "{line}");
        }
    }

    /// Once its output has ended: its status, and what it said.
    async fn last_words(&mut self) -> (Option<i32>, String) {
        let _ = timeout(LAST_WORDS, &mut self.listener).await;
        let ended = async {
            loop {
                match self.child.as_mut()?.try_wait().ok()? {
                    Some(status) => return status.code(),
                    None => sleep(Duration::from_millis(2)).await,
                }
            }
        };
        (timeout(LAST_WORDS, ended).await.ok().flatten(), self.said.take().join("\n"))
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.listener.abort();
        if let Some(mut child) = self.child.take() {
            // Until it is reaped the pid is its own. At a prompt, it has the terminal's settings to put back.
            if !self.may_finish && child.try_wait().is_ok_and(|status| status.is_none()) {
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            }
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}

impl SshLink {
    pub async fn open(to: &Destination, prompts: Prompts) -> Result<SshLink, Error> {
        SshLink::succeed(to, prompts, &mut Succession::default()).await
    }

    pub(super) async fn succeed(to: &Destination, prompts: Prompts, last: &mut Succession) -> Result<SshLink, Error> {
        let failed = |why: &dyn std::fmt::Display| Code::Unverifiable.error(format!("cannot reach {}: {why}", to.name));
        let (mut ssh, socket) = Ssh::start(&to.name, prompts, last.was_silent).map_err(|it| failed(&it))?;
        let ((input, mut output), bin) = (socket.into_split(), to.bin.as_deref().map_or("ptykeep".into(), far_path));
        let mut input = BufReader::with_capacity(64 << 10, input);
        let _ = output.write_all(&[bin.as_os_str().as_bytes(), b"\n"].concat()).await;
        let can_ask = prompts == Prompts::Allowed && std::fs::File::open("/dev/tty").is_ok();
        let limit = if can_ask { INTERACTIVE_LOGIN_TIMEOUT } else { LOGIN_TIMEOUT };
        let greeting = tokio::select! {
            greeting = timeout(limit, Greeting::read(&mut input)) => greeting,
            never = ssh.echo(), if prompts == Prompts::Allowed => never,
        };
        let greeting = match greeting {
            Ok(Ok(Some(greeting))) => greeting,
            Ok(_) => {
                let why = match ssh.last_words().await {
                    (Some(NOT_FOUND), said) if said.is_empty() => {
                        let why = format!(
                            "it has no {}: add --install to copy it there, or name it with --remote-bin",
                            bin.display()
                        );
                        return Err(Error { field: Some(NOT_INSTALLED.to_owned()), ..failed(&why) });
                    }
                    (Some(SSH_FAILED), said) if !said.is_empty() => said,
                    (_, said) if said.is_empty() => format!("its {} did not start", bin.display()),
                    (_, said) => format!("its {} did not start: {said}", bin.display()),
                };
                last.was_refused = is_refusal(&why);
                // Perhaps only a shared connection can get in.
                last.was_silent &= !last.was_refused;
                return Err(failed(&why));
            }
            Err(_) => {
                last.was_silent = true;
                return Err(failed(&format!("no answer in {} s", limit.as_secs())));
            }
        };
        greeting.mismatch().map_or(Ok(()), |why| Err(failed(&why)))?;
        if prompts == Prompts::Allowed {
            ssh.show()
        } else {
            drop(ssh.said.take())
        }
        let ours = Greeting::new(to.dir.as_deref().map(far_path).map(Bytes::from), last.agents.clone());
        let _ = output.write_all(&ours.line()).await;
        // The far end may not have heard the last greeting or two.
        last.agents.splice(..0, greeting.agents);
        last.agents.truncate(8);
        let (mux, writer) = Mux::new(output);
        Ok(SshLink { ssh, input, mux, writer, name: to.name.clone() })
    }

    pub(super) fn opener(&self) -> impl Fn(&Purpose) -> Channel + use<> {
        let mux = Rc::clone(&self.mux);
        move |purpose| mux.open(&serde_json::to_vec(purpose).expect("a purpose is plain data"))
    }

    /// Carries the channels until the link breaks, or has been silent for `silence_limit`. Dropping it midway ends the link.
    pub(super) async fn carry(&mut self, silence_limit: Duration) -> io::Error {
        self.mux.set_silence_limit(silence_limit);
        self.mux.run(&mut self.input, |_, _| ()).await
    }

    /// Words a break. The channels learn of it only from [`SshLink::abandon`].
    pub(super) async fn explain(&mut self, error: &io::Error) -> String {
        let why = match error.kind() {
            io::ErrorKind::TimedOut => "it has fallen silent".to_owned(),
            io::ErrorKind::InvalidData => error.to_string(),
            _ => self.ssh.last_words().await.1.lines().last().unwrap_or("it was closed").to_owned(),
        };
        format!("the link to {} is broken: {}", self.name, why.trim_end_matches('.'))
    }

    pub(super) fn abandon(self, error: &io::Error, next: &mut Succession) {
        next.was_silent |= error.kind() == io::ErrorKind::TimedOut;
        self.mux.end();
        self.writer.abort();
    }

    /// Gives ssh what is still to be sent, and then the end of its input.
    pub(super) async fn close(self, within: Duration) {
        let SshLink { mux, writer, mut ssh, input: _input, .. } = self;
        ssh.may_finish = true;
        drop(mux);
        let _ = timeout(within, writer).await;
    }
}
