//! `ptykeep link`: the far end, on standard input and output. It keeps nothing, so it can be lost at any moment.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use ptykeep_client::Need;
use ptykeep_client::api::{Code, Error};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::socket;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::greeting::Greeting;
use super::login::Login;
use super::mux::{Channel, Mux};
use super::purpose::{Purpose, refusal};
use super::run;
use super::runtime::block_on;

/// A client that has gone must not stay a session's driver. A mere command's caller may be stopped for as long as it likes.
const CLIENT_SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// For the daemons to take a client's last words.
const PARTING: Duration = Duration::from_secs(2);

struct Far {
    dir: Dir,
    /// Many channels may find control down, and one of them starts it.
    starting: Mutex<()>,
}

fn connect(path: &std::path::Path) -> io::Result<UnixStream> {
    UnixStream::from_std(socket::connect(path)?)
}

impl Far {
    /// Gives nothing if control is not there now.
    async fn dial(&self, need: Need) -> Result<Option<UnixStream>, Error> {
        let _turn = self.starting.lock().await;
        let (dir, path) = (self.dir.clone(), self.dir.control_socket());
        match connect(&path) {
            Ok(socket) if need == Need::Reconnect => return Ok(Some(socket)),
            Ok(socket) => {
                // The other end cannot start a host with this login's context.
                let asked = dir.clone();
                if !tokio::task::spawn_blocking(move || crate::installation::lacks_host(&asked)).await.unwrap_or(false)
                {
                    return Ok(Some(socket));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(Code::Failed.error(format!("cannot use {}: {error}", path.display())));
            }
            Err(_) if need == Need::Reconnect && !dir.path().exists() => {
                return Err(Code::Unverifiable.error(format!("{} has been removed", dir.path().display())));
            }
            Err(_) if need == Need::Reconnect && dir.stopped_mark().exists() => return Ok(None),
            Err(_) => {}
        }
        match tokio::task::spawn_blocking(move || crate::installation::start_control(&dir, need)).await {
            Ok(Err(error)) if need == Need::Command => Err(error),
            _ => Ok(connect(&path).ok()),
        }
    }

    async fn control(&self, channel: Channel, need: Need) {
        match self.dial(need).await {
            Ok(Some(socket)) => {
                let mut login = Login::default();
                channel.splice(socket, |bytes| login.edit(bytes)).await;
            }
            Ok(None) => {}
            Err(error) => drop(channel.send(&refusal(&error, false)).await),
        }
    }
}

fn without_blocking(file: impl AsFd) -> io::Result<File> {
    rustix::io::ioctl_fionbio(&file, true)?;
    Ok(file.as_fd().try_clone_to_owned()?.into())
}

async fn carry() -> anyhow::Result<()> {
    let input = pipe::Receiver::from_file_unchecked(without_blocking(io::stdin())?)?;
    let mut output = pipe::Sender::from_file_unchecked(without_blocking(io::stdout())?)?;
    let agent = std::env::var_os("SSH_AUTH_SOCK").filter(|agent| !agent.is_empty()).map(Bytes::from);
    output.write_all(&Greeting::new(None, agent.iter().cloned().collect()).line()).await?;
    let mut input = BufReader::with_capacity(64 << 10, input);
    let Some(greeting) = Greeting::read(&mut input).await? else { return Ok(()) };
    let dir = greeting.dir.as_ref().map_or_else(Dir::from_env, |dir| Dir::at(dir.as_os_str()))?;
    if let Some(agent) = agent {
        crate::ssh_agent::repoint(&dir, &greeting.agents, &agent);
    }
    let (far, (mux, _)) = (Rc::new(Far { dir, starting: Mutex::new(()) }), Mux::new(output));
    let (mut clients, mut commands): (JoinSet<()>, JoinSet<()>) = Default::default();
    let opened = |channel: Channel, purpose: &[u8]| {
        while clients.try_join_next().or_else(|| commands.try_join_next()).is_some() {}
        // A purpose from a later release is refused by closing its channel.
        let (far, Ok(purpose)) = (Rc::clone(&far), serde_json::from_slice(purpose)) else { return };
        if !matches!(purpose, Purpose::Command(_)) {
            mux.set_silence_limit(CLIENT_SILENCE_TIMEOUT);
        }
        match purpose {
            Purpose::Command(command) => {
                commands.spawn_local(async move { run::serve(channel, &far.dir, command).await })
            }
            Purpose::Control { reconnect } => clients.spawn_local(async move {
                far.control(channel, if reconnect { Need::Reconnect } else { Need::Command }).await;
            }),
            Purpose::Host { host } => clients.spawn_local(async move {
                if let Ok(socket) = connect(&far.dir.host_socket(host)) {
                    channel.splice(socket, |bytes| bytes).await;
                }
            }),
        };
    };
    mux.run(input, opened).await;
    mux.end();
    let _ = tokio::join!(tokio::time::timeout(PARTING, clients.join_all()), commands.join_all());
    Ok(())
}

pub fn serve() -> anyhow::Result<()> {
    if io::stdin().is_terminal() || io::stdout().is_terminal() {
        anyhow::bail!(Code::BadInput.error("`ptykeep link` is run by `ptykeep --ssh DEST`, and takes no terminal"));
    }
    block_on(carry())?
}
