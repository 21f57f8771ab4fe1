//! A read-only shell, enforced by the kernel.

use std::path::Path;

use agentd_host::child::Child;
use anyhow::{Context, Result};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;

/// The first that covers `truncate`, in Linux 6.2.
const OLDEST_ABI: ABI = ABI::V3;

/// What Landlock leaves open: a file's mode, which git counts as a change and which an access
/// control list sets too, and asking a server to write. The numbers are `fchmodat2` and
/// `setxattrat`, the same everywhere.
const REFUSED_CALLS: &[i64] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_socket,
    libc::SYS_io_uring_setup,
    452,
    463,
];

pub struct Confinement {
    scratch: TempDir,
    rules: RulesetCreated,
    filter: BpfProgram,
}

impl Confinement {
    pub fn new() -> Result<Self> {
        let scratch = TempDir::with_prefix("agentd-scratch-")?;

        let writing = AccessFs::from_write(OLDEST_ABI);
        let rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(writing)
            .context("a read-only shell needs Landlock, as in Linux 6.2 or later")?
            .set_compatibility(CompatLevel::BestEffort)
            .scope(Scope::Signal)?
            .create()?
            .add_rules(path_beneath_rules([scratch.path(), Path::new("/dev/null")], writing))?;

        let filter = SeccompFilter::new(
            REFUSED_CALLS.iter().map(|call| (*call, Vec::new())).collect(),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::EPERM as u32),
            std::env::consts::ARCH.try_into()?,
        )?;
        Ok(Self { scratch, rules, filter: filter.try_into()? })
    }

    /// Both kinds of rules bind one thread for good, and whatever that starts.
    pub fn spawn(&self, command: &mut tokio::process::Command) -> Result<Child> {
        command.env("TMPDIR", self.scratch.path()).env("GIT_OPTIONAL_LOCKS", "0");

        let runtime = tokio::runtime::Handle::current();
        let rules = self.rules.try_clone()?;
        let confined = || {
            let _runtime = runtime.enter();
            anyhow::ensure!(rules.restrict_self()?.ruleset != landlock::RulesetStatus::NotEnforced);
            seccompiler::apply_filter(&self.filter)?;
            Ok(Child::spawn(command)?)
        };
        std::thread::scope(|scope| scope.spawn(confined).join().expect("it does not panic"))
    }
}
