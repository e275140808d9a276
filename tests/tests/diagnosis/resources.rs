//! Limits that are near, and a kernel that lacks what the daemons need.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::machine::Mounts;
use crate::report::Report;
use crate::support::Sandbox;

#[test]
pub fn a_low_limit_of_open_files_before_the_first_start() {
    let sandbox = Sandbox::new();
    let under = |limit: &str| {
        let mut command = sandbox.program("prlimit");
        command.arg(format!("--nofile={limit}")).arg(&sandbox.executable);
        Report::of(command)
    };
    under("256:256").finds("descriptor-limit", "warning", &["256 files", "52 sessions", "ulimit -Hn"]);
    // The daemons raise their soft limit.
    under("256:1024").is_clean();
}

/// Fills daemons that may open 60 files, and gives the remedy for the host.
fn fill_daemons(sandbox: &Sandbox) -> String {
    let start = |name: &str| {
        let mut start = sandbox.program("prlimit");
        start.arg("--nofile=60:60").arg(&sandbox.executable).args(["new", name, "--", "sleep", "600"]);
        start.output().unwrap().status.code().unwrap()
    };
    assert_eq!(start("a"), 0);
    sandbox.doctor().finds("descriptor-limit", "warning", &["control has", "60 files", "allows 3 sessions"]);
    assert_eq!(["b", "c", "d"].map(start), [0, 0, 1]);
    sandbox.follow(&sandbox.doctor().finds("descriptor-limit", "danger", &["there are 3"]), "ptykeep control restart");
    sandbox.doctor().finds("descriptor-limit", "danger", &["the host h_", "prlimit --pid"])
}

#[test]
fn daemons_that_are_at_their_limit_of_open_files() {
    assert!(fill_daemons(&Sandbox::new()).contains("ptykeep upgrade"));
}

#[test]
#[ignore = "needs CAP_SYS_RESOURCE"]
fn the_remedy_raises_a_hosts_hard_limit() {
    let sandbox = Sandbox::new();
    let remedy = fill_daemons(&sandbox);
    for command in ["prlimit", "ptykeep upgrade"] {
        sandbox.follow(&remedy, command);
    }
    sandbox.script("d", "exec sleep 600");
    sandbox.doctor().is_clean();
}

#[test]
#[ignore = "needs a hard limit of 16,384 open files"]
fn a_host_whose_limit_was_lowered_while_it_ran() {
    let (sandbox, usual) = (Sandbox::with_a_session(), getrlimit(Resource::Nofile));
    let host = sandbox.host_pid();
    let open = std::fs::read_dir(format!("/proc/{host}/fd")).unwrap().count() as u64;
    prlimit(Pid::from_raw(host as i32), Resource::Nofile, Rlimit { current: Some(open + 2), ..usual }).unwrap();
    let remedy = sandbox.doctor().finds("descriptor-limit", "danger", &[&format!("has {open} of its {}", open + 2)]);
    for command in ["prlimit", "ptykeep upgrade"] {
        sandbox.follow(&remedy, command);
    }
    sandbox.doctor().is_clean();
}

#[test]
#[ignore = "needs root"]
pub fn pseudo_terminals_that_run_out() {
    let sandbox = Sandbox::new();
    let mounts = Mounts::new(&sandbox);
    mounts.sh("mount -t devpts -o newinstance,max=2,ptmxmode=666 none /dev/pts; mount --bind /dev/pts/ptmx /dev/ptmx");
    mounts.sh(r#""$0" new a -- sleep 600"#);
    mounts.doctor().finds("pty-limit", "warning", &["1 of 2"]);
    mounts.sh(r#""$0" new b -- sleep 600; ! "$0" new c"#);
    let report = mounts.doctor();
    assert_eq!(report.own_ids(), ["pty-limit"]);
    mounts.sh(report.finds("pty-limit", "danger", &["2 of 2"]).split('`').nth(1).unwrap());
    mounts.sh(r#""$0" new c -- sleep 600"#);
    mounts.doctor().is_clean();
}

#[test]
#[ignore = "needs root"]
fn a_kernel_that_has_few_pseudo_terminals_left() {
    let sandbox = Sandbox::new();
    let mounts = Mounts::new(&sandbox);
    // The real numbers are the whole machine's, so this test has its own.
    mounts.sh("mount -t tmpfs none /proc/sys/kernel/pty; cd /proc/sys/kernel/pty; echo 1000 > max; echo 0 > reserve");
    let with = |used: u32| {
        mounts.sh(&format!("echo {used} > /proc/sys/kernel/pty/nr"));
        mounts.doctor()
    };
    with(899).is_clean();
    with(900).finds("pty-limit", "warning", &["900 of 1000", "sysctl kernel.pty.max="]);
}

/// As on a kernel that does not have this system call.
#[allow(unsafe_code)]
fn without_call(sandbox: &Sandbox, call: libc::c_long) -> Report {
    let step = |code: u32, jf: u8, k: u32| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let mut command = sandbox.command(&[]);
    // SAFETY: the closure makes two async-signal-safe calls, with a filter that it owns.
    unsafe {
        command.pre_exec(move || {
            let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_ptr().cast_mut() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
            let failed = libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &filter) != 0;
            if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
        });
    }
    Report::of(command)
}

#[test]
pub fn a_kernel_that_lacks_a_system_call() {
    let sandbox = Sandbox::new();
    for (call, what) in [
        (libc::SYS_pidfd_open, "(pidfd)"),
        (libc::SYS_pidfd_send_signal, "(pidfd)"),
        (libc::SYS_waitid, "(pidfd)"),
        (libc::SYS_memfd_create, "(memfd)"),
        (libc::SYS_fallocate, "(memfd)"),
    ] {
        without_call(&sandbox, call).finds("kernel-feature", "danger", &[what, "Linux 5.4"]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_machine_without_devpts_or_proc() {
    let sandbox = Sandbox::new();
    for (folder, what) in [("/dev/pts", "need pseudo-terminals"), ("/proc", "need /proc")] {
        let mounts = Mounts::new(&sandbox);
        mounts.sh(&format!("mount -t tmpfs none {folder}"));
        let report = mounts.doctor();
        report.finds("kernel-feature", "danger", &[what]);
        assert_eq!(report.unchecked("ptys").is_some(), folder == "/proc");
    }
}
