//! The text of the unit files.

use ptykeep_api::{Code, Error};
use ptykeep_shared::dir::Dir;

/// What the units take from whoever installs them: where programs and config.toml are.
const KEPT: [&str; 3] = ["PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME"];

/// The first half of a restart marks control as stopped on purpose. If the second half fails, that has to be taken back,
/// or nothing would start control. A mark with a reason in it ends the attempts, and stays.
const FAILED_START: &str = r#"# After a start that failed, control is still wanted.
ExecStartPre=-/bin/sh -c ': > "$$XDG_RUNTIME_DIR/%n.starting"'
ExecStartPost=-/bin/sh -c 'rm -f "$$XDG_RUNTIME_DIR/%n.starting"'
ExecStopPost=-/bin/sh -c 'mark="$$PTYKEEP_DIR/control.stopped"; \
  if rm "$$XDG_RUNTIME_DIR/%n.starting" 2>/dev/null && [ "$$SERVICE_RESULT" != success ] && [ ! -s "$$mark" ]; \
  then rm -f "$$mark"; fi'
"#;

/// The current executable may be what fails. That of any generation starts it, or brings the previous one back.
const REVIVE: &str = r#"ExecStart=/bin/sh -c 'for generation in "$$PTYKEEP_DIR"/bin/current "$$PTYKEEP_DIR"/bin/[0-9]*; \
  do "$$generation/ptykeep" control start --unless-stopped && exit; done'
"#;

/// What the units of one installation have in common.
pub struct Units {
    /// Control's unit, without `.service`.
    name: String,
    mark: String,
    /// With `%` doubled.
    dir: String,
    conditions: String,
    environment: String,
}

fn can_be_written(text: &str) -> bool {
    !text.contains(|letter: char| letter.is_control() || letter as u32 & 0xfffe == 0xfffe)
}

/// `$` means nothing in an assignment.
fn assignment(name: &str, value: &str) -> String {
    format!("Environment=\"{name}={}\"\n", value.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

/// systemd refuses a program whose path has a quote or a backslash, so a shell takes the path from the environment.
fn command(arguments: &str) -> String {
    format!("ExecStart=/bin/sh -c 'exec \"$$PTYKEEP_DIR/bin/current/ptykeep\" {arguments}'\n")
}

impl Units {
    pub fn new(dir: &Dir, name: &str, mark: String) -> Result<Units, Error> {
        let path: &str = dir.path().to_str().filter(|path| can_be_written(path)).ok_or_else(|| {
            Code::BadInput
                .error(format!("a unit cannot name {:?}: it has a control character or is not UTF-8", dir.path()))
        })?;
        let mut environment = assignment("PTYKEEP_DIR", path);
        for name in KEPT {
            environment += &match std::env::var(name).ok().filter(|value| can_be_written(value)) {
                Some(value) => assignment(name, &value),
                None if name == "PATH" => String::new(),
                None => format!("UnsetEnvironment={name}\n"),
            };
        }
        let dir = path.replace('%', "%%");
        let mut conditions = format!("ConditionPathExists={dir}/bin/current/ptykeep\n");
        // Machines that share a home also share its units.
        let machine = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
        if machine.trim().len() == 32 {
            conditions += &format!("ConditionHost={}\n", machine.trim());
        }
        Ok(Units { name: name.to_owned(), mark, dir, conditions, environment })
    }

    fn unit(&self, what: &str, unit: &str, service: &str) -> String {
        let Units { mark, dir, conditions, environment, .. } = self;
        format!(
            "# Written by `ptykeep service install`. Change it with `systemctl --user edit`.\n\
             [Unit]\nDescription=ptykeep {what} ({dir})\n{mark}\n{conditions}{unit}\n\
             [Service]\n{environment}{service}"
        )
    }

    pub fn control(&self) -> String {
        let unit = format!(
            "# ptykeep counts failed starts itself, and goes back to the previous release.\n\
             StartLimitIntervalSec=0\nOnFailure={}-revive.service\n",
            self.name
        );
        let service = format!(
            "Type=notify\n{}{FAILED_START}\
             # A start waits for an upgrade that is under way.\nTimeoutStartSec=120\n\
             # Control puts off its end while it alone keeps terminals open.\n\
             KillMode=process\nSendSIGKILL=no\nTimeoutStopSec=15\nOOMPolicy=continue\nTasksMax=infinity\n\n\
             [Install]\nWantedBy=default.target\n",
            command("control serve")
        );
        self.unit("control", &unit, &service)
    }

    /// What a host runs when control has died, for when the host has died too.
    pub fn revive(&self) -> String {
        let service = format!("Type=oneshot\n{REVIVE}KillMode=process\n");
        self.unit("restart of control after a crash", "StartLimitIntervalSec=10\nStartLimitBurst=20\n", &service)
    }

    pub fn restore(&self) -> String {
        let service = format!(
            "# Restored programs get this environment.\n\
             UnsetEnvironment=INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MEMORY_PRESSURE_WATCH MEMORY_PRESSURE_WRITE\n\
             Type=oneshot\nRemainAfterExit=yes\n{}KillMode=process\n\n[Install]\nWantedBy=default.target\n",
            command("restore --all-apps")
        );
        self.unit("restore of lost sessions", &format!("After={}.service\n", self.name), &service)
    }
}
