//! Starts Gitea with as little as it can do, and no traffic to anywhere else.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use crate::forges::site::MAINTAINER;
use crate::{Output, Process, until};

/// Every account's.
pub const PASSWORD: &str = "password-for-tests";

const SETTINGS: &str = "
[database]
DB_TYPE = sqlite3
PATH = gitea.db
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$16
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

/// It listens on `port`, and writes `public_url` in its links.
pub fn start(dir: &Path, port: u16, public_url: &str) -> Process {
    fs::write(dir.join("gitea.db"), &*DATABASE).unwrap();
    let addresses = format!(
        "HTTP_PORT = {port}\nROOT_URL = {public_url}/\nLOCAL_ROOT_URL = http://127.0.0.1:{port}/\n"
    );
    write_settings(dir, &addresses);

    let log = File::create(dir.join("log")).unwrap();
    let mut process =
        Process::spawn(gitea(dir).arg("web").stdout(log.try_clone().unwrap()).stderr(log));
    until("Gitea to listen", || {
        let log = || fs::read_to_string(dir.join("log")).unwrap();
        assert!(process.0.try_wait().unwrap().is_none(), "Gitea exited: {}", log());
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    process
}

fn write_settings(dir: &Path, server_keys: &str) {
    let settings = format!("WORK_PATH = {}{SETTINGS}{server_keys}", dir.display());
    fs::write(dir.join("gitea.ini"), settings).unwrap();
}

fn gitea(dir: &Path) -> Command {
    let programs = std::env::var("AGENTD_TEST_SERVICES").expect("the scripts install Gitea");
    let mut command = Command::new(format!("{programs}/gitea"));
    command.current_dir(dir).arg("--config").arg(dir.join("gitea.ini"));
    command
}
