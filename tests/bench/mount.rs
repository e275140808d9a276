//! A FUSE mount that can be made to hang.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, ensure};
use ptykeep_drill::rig::Installation;
use ptykeep_drill::rig::command::capture;
use ptykeep_drill::rig::process::is_stopped;

use crate::wait::{self, WAIT_TIMEOUT, ms};

/// Which of these is installed, and allowed, depends on the system and the user.
const UNMOUNTS: [[&str; 2]; 3] = [["fusermount3", "-uz"], ["fusermount", "-uz"], ["umount", "--lazy"]];

/// Served by `bindfs`, inside an installation's directory. It is unmounted when this is dropped.
pub struct FuseMount {
    installation: Installation,
    point: PathBuf,
    server: Child,
}

impl FuseMount {
    pub fn new(installation: &Installation) -> anyhow::Result<FuseMount> {
        let [source, point, log]: [PathBuf; 3] =
            ["source", "mount", "bindfs.log"].map(|name| installation.root().join(name));
        fs::create_dir_all(source.join("sub"))?;
        fs::create_dir(&point)?;
        let mut bindfs: Command = installation.program("bindfs");
        // Without the kernel's caches, each look at a path needs the server.
        bindfs.args(["-f", "--no-allow-other", "-o", "attr_timeout=0,entry_timeout=0"]).args([&source, &point]);
        let server: Child =
            bindfs.stdout(Stdio::null()).stderr(fs::File::create(&log)?).spawn().context("cannot run bindfs")?;
        let mut mount: FuseMount = FuseMount { installation: installation.clone(), point, server };
        wait::until("the mount", ms(2), || mount.folder().exists() || !matches!(mount.server.try_wait(), Ok(None)))?;
        ensure!(mount.folder().exists(), "bindfs says {:?}", fs::read_to_string(&log)?.trim());
        Ok(mount)
    }

    /// A folder inside the mount.
    pub fn folder(&self) -> PathBuf {
        self.point.join("sub")
    }

    /// Stops the server. From now on each call on a path in the mount hangs.
    pub fn hang(&self) -> anyhow::Result<()> {
        self.installation.signal(self.server.id(), libc::SIGSTOP).context("bindfs has ended")?;
        wait::until("bindfs to stop", ms(1), || is_stopped(self.server.id()))
    }
}

impl Drop for FuseMount {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
        for [program, flag] in UNMOUNTS {
            let said = capture(self.installation.program(program).arg(flag).arg(&self.point), WAIT_TIMEOUT);
            if said.is_ok_and(|said| said.status.success()) {
                break;
            }
        }
    }
}
