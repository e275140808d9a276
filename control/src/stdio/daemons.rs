//! The methods that work without control, or replace it.

use std::process::{Command, Stdio};

use ptykeep_client::api::{self, Code, Error};
use ptykeep_client::{Dir, Ssh};
use serde::Deserialize;

use super::forward::Forwarder;
use super::pipes::encode;
use crate::installation::{full_status, is_running, log_lines};
use crate::rpc::Request;

pub struct Daemons {
    /// This machine's installation, which is served unless `ssh` names another.
    dir: Dir,
    ssh: Option<Ssh>,
    control: Forwarder,
}

impl Daemons {
    pub fn new(dir: Dir, ssh: Option<Ssh>, control: Forwarder) -> Daemons {
        Daemons { dir, ssh, control }
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Dir) -> T + Send + 'static) -> Result<T, Error> {
        let dir = self.dir.clone();
        tokio::task::spawn_blocking(move || work(&dir)).await.map_err(|error| Code::Failed.error(error))
    }

    pub async fn status(&self) -> Result<String, Error> {
        if self.ssh.is_some() { self.run(&["status"]).await } else { Ok(encode(&self.blocking(full_status).await?)) }
    }

    pub async fn logs(&self, params: api::ListLogs) -> Result<String, Error> {
        if self.ssh.is_none() {
            return Ok(encode(&self.blocking(move |dir| log_lines(dir, params.lines)).await?));
        }
        let lines = self.run(&["logs", &format!("--lines={}", params.lines.unwrap_or(u32::MAX as usize))]).await?;
        Ok(format!("[{}]", lines.replace('\n', ",")))
    }

    /// Runs a command of this executable, and gives its JSON. In a process of its own, which ends, so that the daemons are
    /// not our children.
    pub async fn run(&self, words: &[&str]) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Failure {
            error: Error,
        }
        let mut command = Command::new(crate::sys::own_executable());
        command
            .arg("--json")
            .args(self.ssh.iter().flat_map(Ssh::flags))
            .args(words)
            .stdin(Stdio::null())
            .stderr(Stdio::inherit());
        let output = self.blocking(move |dir| command.env("PTYKEEP_DIR", dir.path()).output()).await?;
        let output = output.map_err(|error| Code::Failed.error(format!("cannot run ptykeep: {error}")))?;
        match serde_json::from_slice(&output.stdout) {
            _ if output.status.success() => Ok(String::from_utf8_lossy(output.stdout.trim_ascii()).into_owned()),
            Ok(Failure { error }) => Err(error),
            Err(_) => Err(Code::OutcomeUnknown.error(format!("`ptykeep {}` ended with {}", words[0], output.status))),
        }
    }

    pub async fn upgrade(&self, params: api::Upgrade) -> Result<String, Error> {
        let api::Upgrade { host, downgrade, rollback, dry_run } = params;
        let words = [(true, "upgrade"), (host, "--host"), (downgrade, "--downgrade"), (rollback, "--rollback")];
        let words = words.into_iter().chain([(dry_run, "--dry-run")]).filter_map(|(given, word)| given.then_some(word));
        self.run(&words.collect::<Vec<&str>>()).await
    }

    /// Control is not started only to be stopped.
    pub async fn stop(&self, _: api::Stop, request: &Request) -> Result<String, Error> {
        self.end(false, request).await
    }

    pub async fn shutdown(&self, _: api::Shutdown, request: &Request) -> Result<String, Error> {
        self.end(true, request).await
    }

    async fn end(&self, hosts_too: bool, request: &Request) -> Result<String, Error> {
        let runs = if self.ssh.is_some() {
            let status: api::Status =
                serde_json::from_str(&self.status().await?).map_err(|it| Code::Failed.error(it))?;
            status.control.is_some() || (hosts_too && !status.hosts.is_empty())
        } else {
            self.blocking(move |dir| is_running(dir) || (hosts_too && !ptykeep_client::status(dir).hosts.is_empty()))
                .await?
        };
        if runs { self.control.forward(request).await } else { Ok(encode(&api::Done {})) }
    }
}
