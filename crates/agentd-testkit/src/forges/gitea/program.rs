//! Starts Gitea with as little as it can do, and no traffic to anywhere else.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::forges::site::MAINTAINER;
use crate::{Output, Process, until};

/// Every account's.
pub const PASSWORD: &str = "password-for-tests";

const SETTINGS: &str = "
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
[git.config]
receive.autogc = false
core.fsync = none
[oauth2]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Warn
[server]
HTTP_ADDR = 127.0.0.1
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = gitea.db
SQLITE_TIMEOUT = 60000
";

/// One that has the tables and the maintainer. Making it takes longer than a start.
static DATABASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap();
    write_settings(dir.path(), "");
    Output::of(gitea(dir.path()).arg("migrate")).exits(0);
    let create = format!(
        "admin user create --admin --username {MAINTAINER} --password {PASSWORD} \
         --email {MAINTAINER}@agentd.invalid --must-change-password=false"
    );
    Output::of(gitea(dir.path()).args(create.split(' '))).exits(0);
    fs::read(dir.path().join("gitea.db")).unwrap()
});

pub struct Program {
    process: Process,
    dir: TempDir,
}

impl Program {
    /// It listens on `port`, and writes `public_url` in its links.
    pub fn start(port: u16, public_url: &str) -> Self {
        let dir = tempfile::Builder::new().prefix("agentd-gitea-").tempdir().unwrap();
        fs::write(dir.path().join("gitea.db"), &*DATABASE).unwrap();
        // Every request writes when its token was last used, and WAL spares those writes their syncs.
        let more = format!(
            "SQLITE_JOURNAL_MODE = WAL
            [server]
            HTTP_PORT = {port}
            ROOT_URL = {public_url}/
            LOCAL_ROOT_URL = http://127.0.0.1:{port}/"
        );
        write_settings(dir.path(), &more);

        let log = File::create(dir.path().join("gitea.log")).unwrap();
        let mut web = gitea(dir.path());
        web.arg("web").stdout(log.try_clone().unwrap()).stderr(log);
        let mut program = Self { process: Process::spawn(&mut web), dir };
        until("Gitea to listen", || {
            assert!(program.process.0.try_wait().unwrap().is_none(), "Gitea has exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        program
    }

    /// Each hook starts Gitea once more for every push. These two only guard protected refs.
    pub fn remove_guarding_hooks(&self, repository: &str) {
        for hook in ["pre-receive", "update"] {
            let path = format!("data/gitea-repositories/{repository}.git/hooks/{hook}");
            fs::remove_file(self.dir.path().join(path)).unwrap();
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("gitea.log"));
            eprintln!("{}", log.unwrap_or_default());
        }
    }
}

fn write_settings(dir: &Path, more: &str) {
    let settings = format!("WORK_PATH = {}{SETTINGS}{more}", dir.display());
    fs::write(dir.join("gitea.ini"), settings).unwrap();
}

fn gitea(dir: &Path) -> Command {
    let programs = std::env::var("AGENTD_TEST_SERVICES").expect("the scripts install Gitea");
    let mut command = Command::new(format!("{programs}/gitea"));
    command.current_dir(dir).arg("--config").arg(dir.join("gitea.ini"));
    // Else it would rewrite the user's own ~/.ssh/authorized_keys.
    command.env("HOME", dir);
    // Its starts cost less with less collecting of garbage.
    command.env("GOGC", "400");
    command
}
