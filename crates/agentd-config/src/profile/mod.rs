//! `[[profiles]]`.

mod agent;
mod budget;
mod credential;
mod forge;
mod mail;
mod mounts;
mod network;
mod webhook;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agentd_core::admission::Overlap;
use agentd_core::agent::Settings;
use agentd_core::container::{AGENT_COMMAND, Limits, Mount, Resources};
use agentd_core::mail::Address;
use agentd_core::metering::Budget;
use agentd_core::names::{GitRef, ImageName, ProfileName, VariableName};
use agentd_core::network::Access;
use agentd_core::publish::Publish;
use agentd_core::repo::{Author, RepoUrl};
use agentd_core::report::Step;
use agentd_core::schedule::Schedule;
use agentd_core::secret::{MAX_VARIABLE_BYTES, check_variable_text};
use agentd_core::summary::Summary;
use agentd_core::units::{parse_duration, parse_timeout};
use agentd_core::webhook::Webhook;
use jiff::tz::TimeZone;

use crate::cross_checks::CrossChecks;
use crate::host::Host;
use crate::reader::{Table, argv, boolean, list_of, number, size_from, whole_number};
use crate::source::{Source, source_variable};
pub use credential::Credential;
use credential::{read_credentials, read_env};

const DEFAULT_TIMEOUT: Duration = Duration::from_hours(4);
const DEFAULT_PARK_AFTER: Duration = Duration::from_mins(10);
const DEFAULT_STALL: Duration = Duration::from_mins(30);

#[derive(Clone, Debug)]
pub struct Profile {
    pub name: ProfileName,
    pub base_image: ImageName,
    pub methodology_dir: Option<PathBuf>,
    pub command: Vec<String>,
    /// With this, `command` starts the built-in agent.
    pub agent: Option<Settings>,
    pub precheck: Option<Vec<String>>,
    pub verify: Option<Vec<String>>,
    pub verify_attempts: u32,
    /// The profiles that its sessions may start.
    pub spawn: Vec<ProfileName>,
    pub repo: Option<RepoUrl>,
    pub git_ref: Option<GitRef>,
    pub repo_token: Option<RepoToken>,
    pub submodules: bool,
    pub schedule: Option<Schedule>,
    pub webhook: Option<Webhook>,
    /// Those whose mail starts a task.
    pub mail_senders: Vec<Address>,
    pub overlap: Overlap,
    pub skip_unchanged: bool,
    pub max_sessions: Option<usize>,
    pub retries: u32,
    pub request: Option<String>,
    pub timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub stalled_after: Duration,
    pub publish: Publish,
    pub forge: Option<agentd_core::forge::Settings>,
    pub author: Option<Author>,
    pub limits: Limits,
    pub network: Access,
    pub budget: Budget,
    pub env: BTreeMap<VariableName, String>,
    pub credentials: Vec<Credential>,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug)]
pub struct RepoToken {
    pub source: VariableName,
    pub user: Option<String>,
}

impl Profile {
    /// Every key is read before any `?`, so that one problem does not hide the next.
    pub(crate) fn read(table: &mut Table, host: &Host, checks: &mut CrossChecks) -> Option<Self> {
        table.require(&["name", "base_image"]);
        let name = read_name(table, checks);
        let base_image = table.word("base_image");
        let (command, agent) = read_command(table, host, checks);
        let methodology_dir = read_methodology(table, host, checks);

        let repo = table.text("repo", |text| RepoUrl::parse(text, |path| host.absolute(path)));
        let git_ref = table.word("ref");
        let repo_token = read_repo_token(table, repo.as_ref());
        let submodules = table.get("submodules", boolean);

        let schedule = read_schedule(table);
        let webhook = webhook::read(table, checks.has_port);
        let mail_senders = mail::read(table, checks.inbox);
        let overlap = table.choice("overlap", "write allow, skip or queue");
        let skip_unchanged = table.get("skip_unchanged", boolean);
        let max_sessions = table.get("max_sessions", whole_number(1..=10_000));
        let retries = table.get("retries", whole_number(0..=100));

        let precheck = table.get("precheck", argv);
        let verify = table.get("verify", argv);
        let verify_attempts = table.get("verify_attempts", whole_number(1..=100));
        let park_after = table.text("park_after", parse_duration).unwrap_or(DEFAULT_PARK_AFTER);
        let spawn = read_spawn(table, checks);
        let request = table.text("request", request_text);
        let timeout = table.text("timeout", parse_timeout);
        let idle_timeout = table.text("idle_timeout", parse_timeout);
        let stalled_after = table.text("stalled_after", parse_timeout).unwrap_or(DEFAULT_STALL);
        let publish = table.choice("publish", "write never, branch, pull-request or approve");
        let forge = forge::read(table, repo.as_ref(), publish, checks);
        let author = table.word("author");
        let limits = table.table("limits", "limits", read_limits);

        let env = read_env(table);
        let mut credentials = read_credentials(table, &env, host, checks);
        credentials.all.extend(agent.as_ref().and_then(|agent| agent.key.clone()));
        let endpoint = agent.as_ref().map(|agent| agent.endpoint.clone());
        let agent = agent.map(|agent| Settings {
            park_after_ms: Some(park_after.as_millis() as u64),
            spawn: spawn.clone(),
            ..agent.settings
        });
        let verify_attempts = verify_attempts.unwrap_or(if agent.is_some() { 3 } else { 1 });

        let network = network::read(table, repo.as_ref(), &credentials, endpoint);
        let budget = budget::read(table, &credentials.all, &checks.prices, agent.as_ref());
        let mounts = mounts::read(table, name.as_ref(), host, checks);

        Some(Self {
            name: name?,
            base_image: base_image?,
            methodology_dir,
            command: command?,
            agent,
            precheck,
            verify,
            verify_attempts,
            spawn,
            repo,
            git_ref,
            repo_token,
            submodules: submodules.unwrap_or(true),
            schedule,
            webhook,
            mail_senders,
            overlap: overlap.unwrap_or_default(),
            skip_unchanged: skip_unchanged.unwrap_or(false),
            max_sessions: max_sessions.map(|limit| limit as usize),
            retries: retries.unwrap_or(0),
            request,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            idle_timeout,
            stalled_after,
            publish: publish.unwrap_or_default(),
            forge,
            author,
            limits: limits.unwrap_or_default(),
            network,
            budget,
            env,
            credentials: credentials.all,
            mounts,
        })
    }

    /// A run can wait through a restart, and then uses its profile as it is afterwards.
    pub fn apply_to(&self, summary: &mut Summary) {
        summary.command = self.command.clone();
        summary.agent = self.agent.clone();
        summary.image = self.base_image.clone();
        summary.credentials = self.credential_names();
        summary.limits = self.limits;
        summary.network = self.network.clone();
        summary.budget = self.budget;
        summary.publish = self.publish;
        if self.forge.is_none() {
            summary.task.pull_branch = None;
        }
    }

    pub fn steps(&self) -> Vec<(Step, Vec<String>)> {
        let mut steps = Vec::new();
        if let Some(precheck) = &self.precheck {
            steps.push((Step::Precheck, precheck.clone()));
        }
        steps.push((Step::Command, self.command.clone()));
        if let Some(verify) = &self.verify {
            steps.push((Step::Verify, verify.clone()));
        }
        steps
    }

    pub fn credential_names(&self) -> Vec<VariableName> {
        self.credentials.iter().map(|credential| credential.name.clone()).collect()
    }

    /// The daemon's variables that hold this profile's secrets.
    pub fn secret_variables(&self) -> impl Iterator<Item = &VariableName> {
        let of_credentials =
            self.credentials.iter().filter_map(|credential| match &credential.source {
                Source::Variable(name) => Some(name),
                _ => None,
            });
        of_credentials
            .chain(self.repo_token.as_ref().map(|token| &token.source))
            .chain(self.webhook.as_ref().map(|webhook| &webhook.secret_source))
    }
}

fn read_name(table: &mut Table, checks: &mut CrossChecks) -> Option<ProfileName> {
    let name: ProfileName = table.word("name")?;
    if let Some(line) = checks.names.insert(name.clone(), table.location("name").line) {
        table.refuse("name", &format!("the profile on line {line} has this name too; rename one"));
    }
    Some(name)
}

fn read_command(
    table: &mut Table,
    host: &Host,
    checks: &mut CrossChecks,
) -> (Option<Vec<String>>, Option<agent::Agent>) {
    let command = table.get("command", argv);
    let agent = agent::read(table, host, checks);

    match (table.has("command"), table.has("agent")) {
        (false, false) => table.require(&["command"]),
        (true, true) => table.refuse("agent", "this takes the place of command; remove one"),
        _ => {}
    }
    let has_task = table.has("request") || table.has("methodology_dir");
    if table.has("agent") && table.has("schedule") && !has_task {
        table.refuse("schedule", "a fire would give the agent no task; add request");
    }

    if command.is_none() && agent.is_some() {
        return (Some(vec![AGENT_COMMAND.into()]), agent);
    }
    (command, agent)
}

fn read_spawn(table: &mut Table, checks: &mut CrossChecks) -> Vec<ProfileName> {
    let names: Vec<ProfileName> = table.get("spawn", list_of).unwrap_or_default();
    for name in &names {
        checks.spawned.push((table.location("spawn"), name.clone()));
    }
    names
}

fn read_methodology(table: &mut Table, host: &Host, checks: &mut CrossChecks) -> Option<PathBuf> {
    let folder = table.text("methodology_dir", |text| {
        let path = host.path(text)?;
        if !(host.is_folder)(&path) {
            let path = path.display();
            return Err(format!("there is no folder at {path}; create it, or correct the path"));
        }
        Ok(path)
    })?;
    checks.shared_paths.push((table.location("methodology_dir"), folder.clone()));
    Some(folder)
}

fn read_repo_token(table: &mut Table, repo: Option<&RepoUrl>) -> Option<RepoToken> {
    let source = table.text("repo_token_source", source_variable);
    let user = table.text("repo_token_user", |text| match text.trim() {
        user if user.is_empty() || user.contains(':') => {
            Err("write a user name alone, without a colon".into())
        }
        user => Ok(user.to_owned()),
    });

    if user.is_some() && !table.has("repo_token_source") {
        table.refuse("repo_token_user", "this needs repo_token_source");
    }
    if source.is_some() && repo.is_some_and(RepoUrl::is_cleartext) {
        table.refuse("repo", "the token of repo_token_source would travel unencrypted; use https");
    }
    Some(RepoToken { source: source?, user })
}

fn read_schedule(table: &mut Table) -> Option<Schedule> {
    let zone = table.text("timezone", time_zone);
    if table.has("schedule") && !table.has("repo") {
        table.refuse("schedule", "a schedule needs repo, because a fire has no REPO argument");
    }
    table.text("schedule", |text| Schedule::parse(text, zone))
}

fn read_limits(table: &mut Table) -> Limits {
    let defaults = Limits::default();
    Limits {
        resources: Resources {
            memory: table.get("memory", size_from(8 << 20)),
            cpus: table.get("cpus", number(0.01..=4096.0)),
            // Init takes one, and the runtime's threads a few more while the container starts.
            pids: table.get("pids", whole_number(8..=4_194_304)),
        },
        output: table.get("output", size_from(1 << 10)).unwrap_or(defaults.output),
        record: table.get("record", size_from(1 << 10)).unwrap_or(defaults.record),
    }
}

fn request_text(text: &str) -> Result<String, String> {
    check_variable_text(text, MAX_VARIABLE_BYTES).map_err(|problem| format!("this {problem}"))?;
    Ok(text.to_owned())
}

fn time_zone(text: &str) -> Result<TimeZone, String> {
    match TimeZone::get(text.trim()) {
        Ok(zone) if !zone.is_unknown() => Ok(zone),
        _ => Err("write an IANA time zone, such as Europe/Berlin or UTC".into()),
    }
}
