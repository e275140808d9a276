//! What the system, and `status`, say about a sandbox's daemons.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Sandbox, eventually, pid_of, until};

#[track_caller]
pub fn assert_says(message: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message:?} lacks one of {phrases:?}");
}

/// Waits until a process has come to the crash point that [`Sandbox::fault`] has set.
#[track_caller]
pub fn assert_reached(sandbox: &Sandbox, step: &str) {
    until(&format!("{step} is reached"), || !sandbox.dir.join("faults").join(step).exists());
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = names_in(folder).into_iter().map(|name| folder.join(name));
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Sandbox {
    /// The processes that run a private copy: daemons, and commands that are starting one.
    pub fn daemons(&self) -> Vec<u32> {
        let is_copy = |pid: &u32| {
            let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            String::from_utf8_lossy(&words).contains(self.dir.join("bin").to_str().unwrap())
        };
        let mut daemons: Vec<u32> = self.processes().into_iter().filter(is_copy).collect();
        daemons.sort();
        daemons
    }

    /// A status in which control and exactly one host answer. It starts nothing.
    #[track_caller]
    pub fn settled(&self) -> Value {
        eventually("control and one host answer", || {
            let status = self.json(&["status"]);
            let hosts = status["hosts"].as_array().unwrap();
            let answer = status["control"]["answering"] == true && hosts.len() == 1 && hosts[0]["answering"] == true;
            (answer && status["protected"] == true).then_some(status)
        })
    }

    /// Of control and the host.
    #[track_caller]
    pub fn pids(&self) -> [u32; 2] {
        let status = self.settled();
        [pid_of(&status["control"]), pid_of(&status["hosts"][0])]
    }

    /// Of control and the host.
    #[track_caller]
    pub fn versions(&self) -> [String; 2] {
        let status = self.settled();
        [&status["control"], &status["hosts"][0]].map(|daemon| daemon["version"].as_str().unwrap().to_owned())
    }

    pub fn warnings(&self) -> String {
        self.json(&["status"])["warnings"].to_string()
    }

    pub fn sessions(&self) -> Vec<Value> {
        serde_json::from_value(self.json(&["ls", "--all"])).unwrap()
    }

    /// The folder of the private copies in use.
    pub fn current(&self) -> PathBuf {
        self.dir.join("bin/current").canonicalize().unwrap()
    }

    /// The folder of the store in use.
    pub fn store(&self) -> PathBuf {
        self.dir.join("store").join(self.current().file_name().unwrap())
    }

    /// Waits until the backup has this text.
    pub fn await_backup(&self, text: &str) {
        let has_it = |name| fs::read_to_string(self.dir.join(name)).is_ok_and(|it| it.replace('\\', "").contains(text));
        until("the store is backed up", || has_it("store.backup") || has_it("store.backup.log"));
    }

    /// One control, one host, and no process or file of any other.
    #[track_caller]
    pub fn assert_tidy(&self) {
        until("only the two daemons are left", || {
            let mut pids = self.pids();
            pids.sort();
            self.daemons() == pids
        });
        let host = self.settled()["hosts"][0]["incarnation"].as_str().unwrap().to_owned();
        until("no file is left over", || {
            let is_left = |name: &String| name.ends_with(".draft") || (name.starts_with("h_") && !name.contains(&host));
            !names_in(&self.dir).iter().any(is_left)
        });
        assert!(names_in(&self.dir).contains(&format!("{host}.sock")) && host.starts_with("h_"));
        until("there is one store", || names_in(&self.dir.join("store")).len() == 1);
        let generations = names_in(&self.dir.join("bin"));
        assert!(generations.len() <= 3, "more than the link, the current and the previous: {generations:?}");
    }
}
