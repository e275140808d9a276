//! Real processes in real cgroups that are named as systemd names its units, with logind's real files.

use std::fs;

use crate::machine::{Cgroups, Mounts};
use crate::report::Report;
use crate::support::{Sandbox, pid_of};
use crate::user_manager::User;

const LOGIN: &str = "user.slice/user-0.slice/session-7.scope";
const APP: &str = "user.slice/user-0.slice/user@0.service/app.slice/ide.service";
const OWN: &str = "user.slice/user-0.slice/user@0.service/app.slice/ptykeep-host-h_1.scope";
const LINGER: &str = "mkdir /var/lib/systemd/linger; touch /var/lib/systemd/linger/root";

/// Control, the host and a session, on a machine that seems to have been booted by systemd.
fn booted(sandbox: &Sandbox) -> (Mounts<'_>, Cgroups, [u32; 3]) {
    let (mounts, cgroups) = (Mounts::new(sandbox), Cgroups::new(sandbox));
    mounts.sh("for top in /etc /usr /var/lib; do
                   mkdir -p /run/upper$top /run/work$top
                   mount -t overlay none -o lowerdir=$top,upperdir=/run/upper$top,workdir=/run/work$top $top
               done
               for folder in /etc/systemd /usr/lib/systemd /usr/local/lib/systemd /var/lib/systemd; do
                   mkdir -p $folder; mount -t tmpfs none $folder
               done
               mkdir -p /run/systemd/system");
    let session = pid_of(&sandbox.script("a", "exec sleep 600"));
    (mounts, cgroups, [sandbox.control_pid(), sandbox.host_pid(), session])
}

fn set(mounts: &Mounts, path: &str, settings: &str) {
    mounts.sh(&format!("mkdir -p $(dirname {path}); printf '[Login]\\n{settings}\\n' > {path}"));
}

#[test]
#[ignore = "needs root"]
pub fn daemons_in_an_apps_unit() {
    let sandbox = Sandbox::new();
    let (mounts, cgroups, pids) = booted(&sandbox);
    mounts.sh(LINGER);
    cgroups.put(APP, &pids);
    mounts.doctor().finds("in-other-unit", "danger", &["ide.service", "control", "the host h_", "the session a"]);

    cgroups.put(OWN, &pids[..2]);
    mounts.doctor().finds("in-other-unit", "danger", &["ends the session a,", "new sessions"]);
    cgroups.put(OWN, &pids);
    let report = mounts.doctor();
    for id in ["in-other-unit", "not-lingering", "killed-at-logout"] {
        report.lacks(id);
    }
    assert_eq!(report.unchecked("supervision"), None);
    cgroups.put("system.slice/web.service", &pids[..1]);
    mounts.doctor().finds("in-other-unit", "warning", &["web.service ends control,", "control restart"]);
    mounts.sh("rmdir /run/systemd/system");
    mounts.doctor().lacks("in-other-unit");
}

#[test]
#[ignore = "needs root"]
pub fn daemons_under_the_manager_of_a_user_who_does_not_linger() {
    let sandbox = Sandbox::new();
    let (mounts, cgroups, pids) = booted(&sandbox);
    cgroups.put(OWN, &pids);
    mounts.doctor().finds("not-lingering", "danger", &["root does not linger", "loginctl enable-linger"]);
    mounts.sh(LINGER);
    mounts.doctor().lacks("not-lingering");
}

#[test]
#[ignore = "needs root"]
pub fn daemons_in_a_login_that_logind_ends() {
    let sandbox = Sandbox::new();
    let (mounts, cgroups, pids) = booted(&sandbox);
    cgroups.put(LOGIN, &pids);
    let spared = || mounts.doctor().lacks("killed-at-logout");
    let killed = |cause: &str| mounts.doctor().finds("killed-at-logout", "danger", &["session-7.scope", cause]);

    set(&mounts, "/usr/lib/systemd/logind.conf", "KillExcludeUsers=");
    assert!(mounts.doctor().unchecked("supervision").unwrap().contains("default"));
    set(&mounts, "/etc/systemd/logind.conf", "KillUserProcesses=yes");
    spared();
    set(&mounts, "/usr/lib/systemd/logind.conf.d/50-all.conf", "KillExcludeUsers=nobody");
    killed("KillUserProcesses in /etc/systemd/logind.conf,");
    // Lingering does nothing for what is in a login already.
    mounts.sh(LINGER);
    set(&mounts, "/etc/systemd/logind.conf.d/10-off.conf.bak", "KillUserProcesses=no");
    killed("KillExcludeUsers");
    set(&mounts, "/etc/systemd/logind.conf.d/10-off.conf", "KillUserProcesses=no");
    spared();
    set(&mounts, "/run/systemd/logind.conf.d/20-some.conf", "KillOnlyUsers=root");
    killed("KillOnlyUsers in /run/systemd/logind.conf.d/20-some.conf");
    mounts.sh("ln -s /dev/null /etc/systemd/logind.conf.d/20-some.conf");
    spared();
    set(&mounts, "/etc/systemd/logind.conf.d/90-idle.conf", "StopIdleSessionSec=15min");
    killed("StopIdleSessionSec");
}

#[test]
#[ignore = "needs root"]
fn before_the_first_start_it_warns_of_where_the_daemons_would_be() {
    let sandbox = Sandbox::new();
    let (mounts, cgroups, _) = booted(&sandbox);
    sandbox.text(&["shutdown", "--kill"]);
    fs::remove_dir_all(&sandbox.dir).unwrap();
    set(&mounts, "/etc/systemd/logind.conf", "KillUserProcesses=yes\\nKillExcludeUsers=");
    let from = |group: &str| {
        let mut command = mounts.program("sh");
        command.args(["-c", r#"echo $$ > "$0" && exec "$@""#]).arg(cgroups.door(group)).arg(&sandbox.executable);
        Report::of(command)
    };
    from(LOGIN).finds("killed-at-logout", "warning", &["started from here"]);
    from(APP).finds("not-lingering", "warning", &["started from here"]);
    from("system.slice/web.service").finds("in-other-unit", "warning", &["web.service"]);
}

#[test]
#[ignore = "needs root and systemd"]
fn under_a_real_manager_the_usual_arrangements_have_no_findings() {
    let user = User::log_in();
    let is_safe = || {
        let report = user.sandbox.doctor();
        for id in ["in-other-unit", "not-lingering", "killed-at-logout"] {
            report.lacks(id);
        }
        assert_eq!((report.own_ids(), report.unchecked("supervision")), (vec![], None));
    };
    is_safe();
    user.launch_app();
    is_safe();
    user.sandbox.text(&["service", "install"]);
    is_safe();
    user.linger(false);
    user.sandbox.doctor().finds("not-lingering", "danger", &["the session app"]);
}

#[test]
#[ignore = "needs root and systemd"]
fn under_a_real_manager_it_foretells_whether_an_apps_restart_ends_terminals() {
    let user = User::log_in();
    // With another HOME, the daemons stay in the app's unit.
    let folder = user.sandbox.home.join(".config/systemd/user/app.service.d");
    let set = |mode: &str| {
        let settings = format!("[Service]\nEnvironment=HOME={}\nKillMode={mode}\n", user.sandbox.root().display());
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("set.conf"), settings)).unwrap();
        user.launch_app();
    };
    let incarnation = || user.sandbox.json(&["show", "app"])["incarnation"].take();
    set("process");
    let first = incarnation();
    user.sandbox.doctor().lacks("in-other-unit");
    user.systemctl(&["restart", "app"]);
    assert_eq!(incarnation(), first);
    set("control-group");
    user.sandbox.doctor().finds("in-other-unit", "danger", &["app.service"]);
    user.systemctl(&["restart", "app"]);
    assert_ne!(incarnation(), first);
}
