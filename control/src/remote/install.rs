//! Copies this build's executables to another machine, in a login of its own.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};

use anyhow::{Context, bail};
use ptykeep_client::api::Code;

use super::near::{Destination, Prompts, SSH_FAILED, far_path, ssh_command};
use crate::installation::compare_versions;
use crate::quoting::printable;

/// It keeps to the same rules as the link's command. It reads the executable's name, and answers with the system and the version that is
/// there. If a line follows, so does a tar archive. Nothing gets its name until both executables have run.
const SCRIPT: &str = concat!(
    r#"exec sh -c 'IFS= read -r p; f=$(PATH=$PATH:$HOME/.local/bin:$HOME/.cargo/bin; command -v "$p"); echo; "#,
    r#"echo "ptykeep-install $(uname -sm):$([ -z "$f" ] || "$f" --version 2> /dev/null < /dev/null || echo broken)"; "#,
    r#"read -r go || exit; p=${f:-$p}; case $p in */*) d=${p%/*}/;; *) d=$HOME/.local/bin/;; esac; "#,
    r#"if [ -d "${d}ptykeep" ]; then echo "${d}ptykeep is a folder" >&2; exit 1; fi; "#,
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
    ReplaceUnlessNewer,
    Replace,
}

fn send_executables(input: &mut ChildStdin, files: [File; 2]) -> io::Result<()> {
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
    let _ = input.write_all(&[bin.as_os_str().as_bytes(), b"\n"].concat());
    let mut lines = BufReader::new(output.take(MOST_NOISE)).split(b'\n').map_while(Result::ok);
    let answer: Option<String> =
        lines.find_map(|line| Some(printable(String::from_utf8_lossy(&line).strip_prefix(MARK)?)));
    let (theirs, version): (&str, &str) = answer.as_deref().and_then(|it| it.split_once(':')).unwrap_or_default();
    let is_kept: bool = match if_present {
        IfPresent::Keep => !version.is_empty(),
        IfPresent::ReplaceUnlessNewer => {
            compare_versions(version.trim_start_matches("ptykeep "), crate::version()).is_gt()
        }
        IfPresent::Replace => false,
    };
    // If this fails, the other end has stopped reading, and says why.
    let is_sent: bool = !is_kept && theirs == ours && send_executables(&mut input, files).is_ok();
    drop(input);
    let ended: std::process::Output = ssh.wait_with_output()?;
    let said: String =
        String::from_utf8_lossy(&ended.stderr).lines().map(printable).collect::<Vec<String>>().join("\n");
    let name: &str = &to.name;
    match ended.status.code() {
        _ if answer.is_none() => bail!(Code::Unverifiable.error(format!("cannot reach {name}: {said}"))),
        _ if is_kept => Ok(false),
        _ if theirs != ours => bail!(Code::Failed.error(format!(
            "nothing was installed: {name} is {theirs}, and this ptykeep is for {ours}. Install a build for that machine there"
        ))),
        Some(0) if is_sent => Ok(true),
        Some(SSH_FAILED) => {
            bail!(Code::OutcomeUnknown.error(format!("the link to {name} broke while ptykeep was copied: repeat this. {said}")))
        }
        _ => bail!(Code::Failed.error(format!("nothing was installed on {name}: {said}\n--remote-bin can name another place"))),
    }
}
