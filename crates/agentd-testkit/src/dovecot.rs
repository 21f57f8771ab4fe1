//! A real IMAP server on loopback, with one mailbox. It runs as the test's user.

use std::cell::Cell;
use std::fs::{self, File};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Authority, Process, free_port, sh, until};

pub struct Dovecot {
    pub port: u16,
    pub tls_port: u16,
    /// More lines for its config.
    pub settings: String,
    dir: TempDir,
    delivered: Cell<u32>,
    master: Option<Process>,
}

impl Dovecot {
    pub const USER: &str = "bot@agentd.test";
    pub const PASSWORD: &str = "imap\"pass\\word";

    pub fn new(authority: &Authority) -> Self {
        let dir = tempfile::Builder::new().prefix("agentd-dovecot-").tempdir().unwrap();
        sh(dir.path(), "mkdir -p mail/cur mail/new mail/tmp").exits(0);

        let account = format!("{}:{{PLAIN}}{}\n", Self::USER, Self::PASSWORD);
        fs::write(dir.path().join("users"), account).unwrap();
        let (certificate, key) = authority.issue();
        fs::write(dir.path().join("certificate.pem"), certificate.pem()).unwrap();
        fs::write(dir.path().join("key.pem"), key.serialize_pem()).unwrap();
        Self {
            port: free_port(),
            tls_port: free_port(),
            settings: String::new(),
            dir,
            delivered: Cell::new(0),
            master: None,
        }
    }

    pub fn start(&mut self) {
        let config = self.dir.path().join("dovecot.conf");
        fs::write(&config, self.config()).unwrap();

        let mut master = Process::spawn(Command::new("/usr/sbin/dovecot").arg("-Fc").arg(config));
        until("Dovecot to listen", || {
            assert!(master.0.try_wait().unwrap().is_none(), "Dovecot exited: {}", self.log());
            self.is_listening()
        });
        self.master = Some(master);
    }

    /// Kills it, with its connections.
    pub fn stop(&mut self) {
        self.kill();
        until("Dovecot to be gone", || !self.is_listening());
        fs::remove_dir_all(self.dir.path().join("run")).unwrap();
    }

    /// While it is stopped: makes it forget its numbers, so that it picks another UIDVALIDITY.
    pub fn renumber(&self) {
        sh(self.dir.path(), "rm mail/dovecot-uidlist mail/dovecot*index*").exits(0);
    }

    pub fn deliver(&self, mail: &str) {
        self.file(mail, "new", "", Duration::ZERO);
    }

    /// As a mail that has arrived so long ago, and that a person has read.
    pub fn deliver_read(&self, mail: &str, age: Duration) {
        self.file(mail, "cur", ":2,S", age);
    }

    /// One for each mail. A name ends with the mail's flags.
    pub fn file_names(&self) -> Vec<String> {
        let names = sh(self.dir.path(), "find mail/cur mail/new -type f -printf '%f\\n'").text();
        names.lines().map(str::to_owned).collect()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap_or_default()
    }

    fn file(&self, mail: &str, folder: &str, flags: &str, age: Duration) {
        // Dovecot numbers new files in the order of their names.
        let name = format!("{}.test", 1000 + self.delivered.replace(self.delivered.get() + 1));
        let draft = self.maildir().join("tmp").join(&name);
        fs::write(&draft, mail).unwrap();
        File::open(&draft).unwrap().set_modified(SystemTime::now() - age).unwrap();
        fs::rename(draft, self.maildir().join(folder).join(name + flags)).unwrap();
    }

    fn maildir(&self) -> PathBuf {
        self.dir.path().join("mail")
    }

    fn is_listening(&self) -> bool {
        [self.port, self.tls_port]
            .iter()
            .any(|port| TcpStream::connect(("127.0.0.1", *port)).is_ok())
    }

    fn kill(&mut self) {
        if let Some(master) = self.master.take() {
            let _ = killpg(Pid::from_raw(master.0.id() as i32), Signal::SIGKILL);
        }
    }

    /// For Dovecot 2.3.
    fn config(&self) -> String {
        let Self { port, tls_port, settings, .. } = self;
        let dir = self.dir.path().display();
        let [user, group, uid, gid] =
            ["-un", "-gn", "-u", "-g"].map(|it| sh(self.dir.path(), &format!("id {it}")).text());

        format!(
            "base_dir = {dir}/run
            state_dir = {dir}/run
            log_path = {dir}/log
            default_internal_user = {user}
            default_internal_group = {group}
            default_login_user = {user}
            first_valid_uid = 1
            protocols = imap
            listen = 127.0.0.1
            ssl_cert = <{dir}/certificate.pem
            ssl_key = <{dir}/key.pem
            auth_failure_delay = 0
            mail_location = maildir:{dir}/mail
            passdb {{
                driver = passwd-file
                args = {dir}/users
            }}
            userdb {{
                driver = static
                args = uid={uid} gid={gid} home={dir}
            }}
            service anvil {{
                chroot =
                unix_listener anvil-auth-penalty {{
                    mode = 0
                }}
            }}
            service imap-login {{
                chroot =
                inet_listener imap {{
                    port = {port}
                }}
                inet_listener imaps {{
                    port = {tls_port}
                }}
            }}
            {settings}
            "
        )
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        self.kill();
    }
}
