//! What init is told to run.

use std::time::Duration;

use crate::config::Profile;
use crate::container::{self, Image};
use crate::link::Job;
use crate::secret::NamedSecret;
use crate::summary::Summary;

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// While no daemon is connected, init holds this much output before it makes writers wait.
const BACKLOG_BYTES: u64 = 64 << 20;

pub fn job(
    summary: &Summary,
    profile: &Profile,
    image: Image,
    credentials: Vec<NamedSecret>,
) -> Job {
    let Image { mut env, user, .. } = image;
    let name = profile.name.to_string();
    env.entry("PATH".into()).or_insert(DEFAULT_PATH.into());
    env.extend([("USER".into(), name.clone()), ("LOGNAME".into(), name.clone())]);
    env.extend(profile.env.iter().map(|(name, value)| (name.to_string(), value.clone())));
    let values = [
        Some(name),
        Some(summary.session_id.to_string()),
        summary.work_unit.clone(),
        summary.request.clone(),
        Some(container::home(&profile.name).display().to_string()),
    ];
    for (name, value) in container::OWN_VARIABLES.into_iter().zip(values) {
        match value {
            Some(value) => env.insert(name.into(), value),
            None => env.remove(name),
        };
    }
    Job {
        user,
        steps: profile.steps(),
        env,
        credentials,
        timeout: Duration::from_secs_f64(summary.timeout_seconds),
        // The backlog counts against the container's memory.
        backlog_bytes: profile
            .limits
            .resources
            .memory
            .map_or(BACKLOG_BYTES, |memory| BACKLOG_BYTES.min(memory / 4)),
    }
}
