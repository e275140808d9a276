//! A directory that is open to others, on the wrong filesystem, or full.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::machine::Mounts;
use crate::support::{Sandbox, eventually};

#[test]
pub fn a_directory_that_others_can_enter() {
    let sandbox = Sandbox::with_a_session();
    let with_mode = |mode: u32| {
        fs::set_permissions(&sandbox.dir, Permissions::from_mode(mode)).unwrap();
        sandbox.doctor()
    };
    with_mode(0o1777).finds("directory-not-private", "danger", &["is shared"]);
    with_mode(0o770).finds("directory-not-private", "danger", &["770"]);
    sandbox.follow(&with_mode(0o755).finds("directory-not-private", "warning", &["755"]), "chmod");
    sandbox.doctor().is_clean();
}

#[test]
#[ignore = "needs root"]
fn a_directory_of_another_user() {
    let sandbox = Sandbox::with_a_session();
    std::os::unix::fs::chown(&sandbox.dir, Some(65534), None).unwrap();
    let report = sandbox.doctor();
    report.finds("directory-not-private", "danger", &["another user"]);
    assert!(["daemons", "store", "config"].iter().all(|check| report.unchecked(check).is_some()), "{report:?}");
    assert!(sandbox.fails(1, &["status", "--metrics"]).contains("another user"));
}

#[test]
pub fn a_file_in_place_of_the_directory() {
    let sandbox = Sandbox::new();
    fs::remove_dir(&sandbox.dir).and_then(|()| fs::write(&sandbox.dir, "")).unwrap();
    sandbox.doctor().finds("directory-unusable", "danger", &["not a directory"]);
}

#[test]
#[ignore = "needs root"]
fn a_filesystem_that_takes_no_writes_or_runs_no_programs() {
    let sandbox = Sandbox::new();
    let mounts = Mounts::new(&sandbox);
    mounts.sh("mount --bind $PTYKEEP_DIR $PTYKEEP_DIR");
    mounts.doctor().lacks("directory-unusable");
    for (options, phrase) in [("ro", "Read-only"), ("rw,noexec", "noexec")] {
        mounts.sh(&format!("mount -o remount,bind,{options} $PTYKEEP_DIR; ! \"$0\" new a"));
        mounts.doctor().finds("directory-unusable", "danger", &[phrase]);
    }
}

#[test]
#[ignore = "needs root"]
pub fn a_directory_that_does_not_last() {
    let mut sandbox = Sandbox::new();
    for (path, phrase) in [("/run/state", "a reboot"), ("/run/user/0/state", "a logout"), ("/var/tmp/x/y", "reboot")] {
        sandbox.dir = path.into();
        let mounts = Mounts::new(&sandbox);
        mounts.sh("mkdir -p /run/user/0; mount -t tmpfs none /var/tmp");
        mounts.doctor().finds("directory-volatile", "warning", &[phrase, "PTYKEEP_DIR"]);
    }
}

#[test]
#[ignore = "needs root, and a target directory on a disk"]
fn a_directory_that_systemd_cleans_up() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = "/var/tmp/state".into();
    let mounts = Mounts::new(&sandbox);
    mounts.sh(concat!("mount --bind '", env!("CARGO_TARGET_TMPDIR"), "' /var/tmp"));
    mounts.doctor().lacks("directory-volatile");
    mounts.sh("mkdir -p /run/systemd/system");
    mounts.doctor().finds("directory-volatile", "warning", &["systemd cleans"]);
}

#[test]
pub fn an_installation_that_has_outgrown_its_limit() {
    let sandbox = Sandbox::with_config("disk_size = \"256MiB\"");
    fs::write(sandbox.dir.join("store.damaged-1"), vec![1; 257 << 20]).unwrap();
    sandbox.fails(1, &["new", "a"]);
    let report = sandbox.doctor();
    report.finds("disk-space", "danger", &["the installation is full", "raise the limit"]);
    report.lacks("control-warning");
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_fills() {
    let sandbox = Sandbox::new();
    let mounts = Mounts::new(&sandbox);
    mounts.sh("mount -t tmpfs -o size=300M,mode=700 none $PTYKEEP_DIR");
    mounts.doctor().lacks("disk-space");
    mounts.sh("mount -o remount,size=2M $PTYKEEP_DIR");
    mounts.doctor().finds("disk-space", "warning", &["2.00 MiB"]);
    mounts.sh("! cat /dev/zero > $PTYKEEP_DIR/filler");
    mounts.doctor().finds("disk-space", "danger", &["0 B"]);
    mounts.sh("rm $PTYKEEP_DIR/filler; mount -o remount,size=300M,nr_inodes=4 $PTYKEEP_DIR");
    mounts.doctor().finds("disk-space", "danger", &["3 more files"]);
}

#[test]
#[ignore = "needs root and bindfs"]
pub fn a_filesystem_that_a_process_serves_and_stops_serving() {
    let sandbox = Sandbox::new();
    let mounts = Mounts::new(&sandbox);
    let mut server = mounts.program("bindfs").arg("-f").args([&sandbox.home, &sandbox.dir]).spawn().unwrap();
    let report =
        eventually("it is mounted", || Some(mounts.doctor()).filter(|it| it.finding("directory-remote").is_some()));
    report.finds("directory-remote", "warning", &["FUSE", "local disk"]);
    sandbox.stop(server.id());
    let report = mounts.doctor();
    server.kill().and_then(|()| server.wait()).unwrap();
    report.finds("directory-hangs", "danger", &["does not answer"]);
    assert!(report.unchecked("daemons").is_some() && report.unchecked("kernel").is_none(), "{report:?}");
}
