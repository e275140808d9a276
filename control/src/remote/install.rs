//! Copies this build's executables to another machine, in a login of its own.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};

use anyhow::{Context, bail};
use ptykeep_client::api::Code;

use super::near::{Destination, Prompts, far_path, ssh_command};
use crate::quoting::printable;

/// It keeps to the same rules as the link's command. Its input is the executable's name, a line that says whether to replace one,
/// and after its own first answer a line and a tar archive. Nothing gets its name until both executables have run.
const SCRIPT: &str = concat!(
    r#"exec sh -c 'IFS= read -r p; read -r replace; echo; "#,
    r#"if [ -z "$replace" ] && (PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin; command -v "$p" > /dev/null); "#,
    r#"then echo ptykeep-install present; exit; fi; "#,
    r#"echo ptykeep-install $(uname -sm); read -r go || exit; "#,
    r#"case $p in */*) d=${p%/*}/;; *) d=$HOME/.local/bin/;; esac; "#,
    r#"mkdir -p "$d" && t=$(mktemp -d "$d.ptykeep-XXXXXX") || exit; "#,
    r#"clean() { rm -rf "$t"; }; trap clean EXIT; trap exit HUP INT PIPE TERM; "#,
    r#"tar -xmf - -C "$t" && "$t/ptykeep" --version > /dev/null && "$t/ptykeep-host" probe > /dev/null && "#,
    r#"mv -f "$t/ptykeep-host" "$t/ptykeep" "$d"'"#
);
const MARK: &str = "ptykeep-install ";
const MOST_NOISE: u64 = 1 << 20;

/// What to do if the machine has a ptykeep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfPresent {
    Keep,
    Replace,
}

fn send_executables(mut input: ChildStdin, files: [File; 2]) -> io::Result<()> {
    input.write_all(b"\n")?;
    let mut archive = tar::Builder::new(io::BufWriter::new(input));
    for (name, file) in ["ptykeep", "ptykeep-host"].into_iter().zip(files) {
        let mut header = tar::Header::new_ustar();
        header.set_size(file.metadata()?.len());
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, name, file)?;
    }
    archive.into_inner()?.flush()
}

/// Gives whether it has copied them.
pub fn install(to: &Destination, prompts: Prompts, if_present: IfPresent) -> anyhow::Result<bool> {
    let bin: PathBuf = to.bin.as_deref().map_or("ptykeep".into(), far_path);
    if bin.file_name() != Some("ptykeep".as_ref()) {
        bail!(Code::BadInput.error("to be installed, --remote-bin has to end in /ptykeep"));
    }
    let open = |path: &Path| File::open(path).with_context(|| format!("cannot read {}", path.display()));
    let files: [File; 2] = [open(&crate::sys::own_executable())?, open(&crate::installation::host_beside_us()?)?];
    let ours: Vec<u8> = Command::new("uname").arg("-sm").output().context("cannot run uname")?.stdout;
    let ours: String = String::from_utf8_lossy(&ours).trim().to_owned();

    let mut command: Command = ssh_command(prompts);
    command.args(["-C", "-oConnectTimeout=20", "-oServerAliveInterval=10", "--", &to.name, SCRIPT]);
    let mut ssh: Child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run ssh")?;
    let (mut input, output) = ssh.stdin.take().zip(ssh.stdout.take()).context("ssh has no pipes")?;
    let replace: &[u8] = if if_present == IfPresent::Replace { b"\nyes\n" } else { b"\n\n" };
    let _ = input.write_all(&[bin.as_os_str().as_bytes(), replace].concat());
    let mut lines = BufReader::new(output.take(MOST_NOISE)).split(b'\n').map_while(Result::ok);
    let theirs: Option<String> =
        lines.find_map(|line| Some(String::from_utf8_lossy(&line).strip_prefix(MARK)?.to_owned()));
    // If this fails, the other end has stopped reading, and says why.
    let is_sent: bool =
        Some(input).filter(|_| theirs.as_ref() == Some(&ours)).is_some_and(|it| send_executables(it, files).is_ok());
    let ended: std::process::Output = ssh.wait_with_output()?;
    let said: String =
        String::from_utf8_lossy(&ended.stderr).lines().map(printable).collect::<Vec<String>>().join("\n");
    let name: &str = &to.name;
    match theirs.as_deref() {
        None => bail!(Code::Unverifiable.error(format!("cannot reach {name}: {said}"))),
        Some("present") => Ok(false),
        Some(theirs) if theirs != ours => bail!(Code::Failed.error(format!(
            "nothing was installed: {name} is {}, and this ptykeep is for {ours}. Install a build for that machine there",
            printable(theirs)
        ))),
        Some(_) if is_sent && ended.status.success() => Ok(true),
        Some(_) if ended.status.code() == Some(255) => {
            bail!(Code::OutcomeUnknown.error(format!("the link to {name} broke while ptykeep was copied: repeat this. {said}")))
        }
        Some(_) => bail!(Code::Failed.error(format!("nothing was installed on {name}: {said}"))),
    }
}
