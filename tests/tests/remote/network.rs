//! A desk and the machines that it reaches. Each connection gets an sshd of its own, behind a wire that the test can cut.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::build::write_script;
use crate::support::{Sandbox, built};

/// A sandbox whose `ptykeep` uses an ssh that knows this test's machines, and can reach nothing else.
pub struct Desk(Sandbox);

struct Connection {
    client: TcpStream,
    server: UnixStream,
    is_deaf: AtomicBool,
    is_mute: AtomicBool,
}

#[derive(Default)]
struct Wire {
    connections: Mutex<Vec<Arc<Connection>>>,
    is_down: AtomicBool,
    logins: AtomicUsize,
}

pub struct Machine {
    sandbox: Sandbox,
    wire: Arc<Wire>,
}

impl Deref for Desk {
    type Target = Sandbox;
    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Deref for Machine {
    type Target = Sandbox;
    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

fn pass(mut from: impl Read, mut to: impl Write, drops: &AtomicBool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !drops.load(SeqCst) && to.write_all(&buffer[..count]).is_err() {
            return;
        }
    }
}

impl Connection {
    fn cut(&self) {
        let _ = (self.client.shutdown(Shutdown::Both), self.server.shutdown(Shutdown::Both));
    }
}

impl Wire {
    fn serve(&self, client: TcpStream, sshd: &mut Command) {
        let mut connections = self.connections.lock().unwrap();
        if self.is_down.load(SeqCst) {
            return;
        }
        client.set_nodelay(true).unwrap();
        let (server, theirs) = UnixStream::pair().unwrap();
        let end = || OwnedFd::from(theirs.try_clone().unwrap());
        let mut child = sshd.stdin(end()).stdout(end()).spawn().expect("these tests need openssh-server");
        sshd.stdin(Stdio::null()).stdout(Stdio::null());
        let up = Arc::new(Connection { client, server, is_deaf: false.into(), is_mute: false.into() });
        let down = Arc::clone(&up);
        connections.push(Arc::clone(&up));
        self.logins.fetch_add(1, SeqCst);
        std::thread::spawn(move || {
            pass(&up.client, &up.server, &up.is_deaf);
            if !up.is_deaf.load(SeqCst) {
                up.cut();
            }
        });
        std::thread::spawn(move || {
            pass(&down.server, &down.client, &down.is_mute);
            down.cut();
            child.wait()
        });
    }
}

impl Desk {
    pub fn new() -> Desk {
        let mut sandbox = Sandbox::new();
        let home = sandbox.home.display().to_string();
        let keygen = sandbox.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", "key"]).status();
        assert!(keygen.expect("these tests need openssh-client").success());
        let key = fs::read_to_string(sandbox.home.join("key.pub")).unwrap();
        fs::write(sandbox.home.join("known_hosts"), format!("* {key}[127.0.0.1]:* {key}")).unwrap();
        fs::copy(sandbox.home.join("key"), sandbox.home.join("identity")).unwrap();
        let config = format!(
            "Host *\nProxyCommand false\nIdentityFile {home}/identity\nIdentitiesOnly yes\nUserKnownHostsFile {home}/known_hosts\n\
             GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\nForwardAgent yes\nRequestTTY force\n"
        );
        fs::write(sandbox.home.join("ssh_config"), config).unwrap();
        write_script(&sandbox.home.join("ssh"), &format!(r#"exec ssh -F '{home}/ssh_config' "$@""#));
        let script = format!(
            r#"PTYKEEP_SSH='{home}/ssh' TMPDIR='{home}' HOME='{home}' exec '{}' "$@""#,
            sandbox.executable.display()
        );
        sandbox.executable = sandbox.home.join("ptykeep");
        write_script(&sandbox.executable, &script);
        Desk(sandbox)
    }

    pub fn machine(&self, name: &str) -> Machine {
        self.machine_with_shell(name, "sh")
    }

    /// `shell` stands for the account's. Each login prints a message of the day, as careless profiles do.
    pub fn machine_with_shell(&self, name: &str, shell: &str) -> Machine {
        let (sandbox, wire, listener) =
            (Sandbox::new(), Arc::<Wire>::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (desk, home, dir) = (self.home.display(), sandbox.home.display(), sandbox.dir.display());
        fs::create_dir_all(sandbox.home.join(".local")).unwrap();
        std::os::unix::fs::symlink(built(), sandbox.home.join(".local/bin")).unwrap();
        let login = format!(r#"cd && printf 'Welcome\nto {name}' && exec {shell} -c "$SSH_ORIGINAL_COMMAND""#);
        write_script(&sandbox.home.join("login"), &login);
        let config = format!(
            "HostKey {desk}/key\nAuthorizedKeysFile {desk}/key.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nForceCommand exec {home}/login\n\
             SetEnv HOME={home} PTYKEEP_DIR={dir} PATH=/usr/bin:/bin SHELL=/bin/sh MACHINE={name}\n"
        );
        fs::write(sandbox.home.join("sshd_config"), config).unwrap();
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let (port, known) = (listener.local_addr().unwrap().port(), self.home.join("ssh_config"));
        let entry = format!("Host {name}\nHostName 127.0.0.1\nPort {port}\nProxyCommand none\n");
        fs::write(&known, entry + &fs::read_to_string(&known).unwrap()).unwrap();
        let (mut sshd, served) = (sandbox.program("/usr/sbin/sshd"), Arc::clone(&wire));
        sshd.args(["-i", "-f", &format!("{home}/sshd_config"), "-E", &format!("{home}/sshd.log")]);
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| served.serve(client, &mut sshd)));
        Machine { sandbox, wire }
    }
}

impl Machine {
    /// Breaks its connections.
    pub fn cut(&self) {
        self.wire.connections.lock().unwrap().drain(..).for_each(|connection| connection.cut());
    }

    /// Ends its connections, and takes no others until [`Machine::plug_in`].
    pub fn unplug(&self) {
        self.wire.is_down.store(true, SeqCst);
        self.cut();
    }

    pub fn plug_in(&self) {
        self.wire.is_down.store(false, SeqCst);
    }

    /// What it says on its present connections is lost, and neither end is told.
    pub fn mute(&self) {
        self.wire.connections.lock().unwrap().iter().for_each(|connection| connection.is_mute.store(true, SeqCst));
    }

    /// Its connections stay open, and drop what is said to it.
    pub fn deafen(&self) {
        self.wire.connections.lock().unwrap().iter().for_each(|connection| connection.is_deaf.store(true, SeqCst));
    }

    pub fn logins(&self) -> usize {
        self.wire.logins.load(SeqCst)
    }

    /// Has `ptykeep` there be the one in this folder.
    pub fn install(&self, folder: &std::path::Path) {
        let link = self.home.join(".local/bin");
        fs::remove_file(&link).and_then(|()| std::os::unix::fs::symlink(folder, link)).unwrap();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.unplug();
    }
}
