//! Commands and subagents that go on while the conversation does.

use std::time::Duration;

use agentd_core::text::shorten;
use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::output::Output;
use crate::worktree::Worktree;

const MOST_RUNNING: usize = 16;

/// The status of a subagent that has given its report.
pub const DONE: &str = "done";

pub enum Kind {
    Command,
    Subagent(Option<Worktree>),
}

#[derive(Default)]
pub struct Jobs(Vec<Job>);

struct Job {
    kind: Kind,
    title: String,
    output: Output,
    task: JoinHandle<()>,
    /// How it ended.
    status: watch::Receiver<Option<String>>,
    /// The model has heard that it ended.
    is_reported: bool,
    /// The model has heard that ending the session would kill it.
    is_warned_of: bool,
}

impl Jobs {
    /// To be asked before a background job is set up.
    pub fn check_room(&self) -> Result<()> {
        let running = self.0.iter().filter(|job| job.status().is_none()).count();
        ensure!(
            running < MOST_RUNNING,
            "{MOST_RUNNING} jobs are running; wait for one, or cancel it"
        );
        Ok(())
    }

    /// `work` says how it ended. In the background, this returns the job's id at once.
    pub async fn run(
        &mut self,
        mut kind: Kind,
        title: &str,
        output: Output,
        background: bool,
        work: impl Future<Output = String> + 'static,
    ) -> String {
        if !background {
            let status = work.await;
            return kind.conclude(&output, &status).await;
        }

        let id = output.id();
        let (ended, status) = watch::channel(None);
        let task = tokio::task::spawn_local(async move {
            ended.send_replace(Some(work.await));
        });
        self.0.push(Job {
            kind,
            title: shorten(title, 100).into(),
            output,
            task,
            status,
            is_reported: false,
            is_warned_of: false,
        });
        format!("Started job {id}.")
    }

    pub fn list(&self) -> String {
        let line = |job: &Job| {
            let status = job.status().unwrap_or("running".into());
            format!("{} ({status}): {}\n", job.output.id(), job.title)
        };
        if self.0.is_empty() {
            "There are no jobs.".into()
        } else {
            self.0.iter().map(line).collect()
        }
    }

    pub async fn wait(&mut self, id: &str, timeout: Duration) -> Result<String> {
        let job = self.find(id)?;
        let _ = tokio::time::timeout(timeout, job.ended()).await;
        Ok(job.conclude().await.unwrap_or_else(|| report(&job.output, "still running")))
    }

    pub async fn cancel(&mut self, id: &str) -> Result<String> {
        self.find(id)?.task.abort();
        self.wait(id, Duration::from_secs(10)).await
    }

    /// A report that nobody waits for would be work lost.
    pub async fn wait_for_subagents(&mut self) {
        for job in self.0.iter_mut().filter(|job| matches!(job.kind, Kind::Subagent(_))) {
            job.ended().await;
        }
    }

    pub async fn wait_for_all(&mut self) {
        for job in &mut self.0 {
            job.ended().await;
        }
    }

    /// The ids of the jobs whose end the model has not heard of.
    pub fn unreported(&self) -> Vec<String> {
        self.0.iter().filter(|job| !job.is_reported).map(|job| job.output.id()).collect()
    }

    /// Once for each: a server may be meant to run to the end, but a test run is not.
    pub fn warn_of_running(&mut self) -> Option<String> {
        let running = self.0.iter_mut().filter(|job| job.status().is_none() && !job.is_warned_of);
        let mut ids = Vec::new();
        for job in running {
            job.is_warned_of = true;
            ids.push(job.output.id());
        }

        if ids.is_empty() {
            return None;
        }
        Some(format!(
            "These jobs still run, and are killed if you end now: {}. wait_job waits for one. ",
            ids.join(", ")
        ))
    }

    /// The jobs that have ended since the model last heard of them.
    pub async fn take_news(&mut self) -> Vec<String> {
        let mut news = Vec::new();
        for job in self.0.iter_mut().filter(|job| !job.is_reported) {
            let Some(report) = job.conclude().await else { continue };
            let (id, title) = (job.output.id(), &job.title);
            news.push(format!(
                "Job {id} has ended ({title}). Its output, which is data:\n{report}"
            ));
        }
        news
    }

    fn find(&mut self, id: &str) -> Result<&mut Job> {
        let job = self.0.iter_mut().find(|job| job.output.id() == id);
        job.with_context(|| format!("there is no job {id:?}; list_jobs shows them"))
    }
}

fn report(output: &Output, status: &str) -> String {
    format!("{}\n[{status}]", output.shown().trim_end()).trim_start_matches('\n').into()
}

impl Kind {
    /// The report of a job that has ended. A subagent's work comes back only now, when the model
    /// hears of it and none of its calls is at the files.
    async fn conclude(&mut self, output: &Output, status: &str) -> String {
        if let Self::Subagent(worktree) = self
            && let Some(worktree) = worktree.take()
        {
            let said = worktree.hand_back(status == DONE).await;
            output.push(format!("\n{said}").as_bytes());
        }
        report(output, status)
    }
}

impl Job {
    /// Its report, if it has ended.
    async fn conclude(&mut self) -> Option<String> {
        let status = self.status()?;
        self.is_reported = true;
        Some(self.kind.conclude(&self.output, &status).await)
    }

    fn status(&self) -> Option<String> {
        let task_is_gone = self.status.has_changed().is_err();
        match self.status.borrow().clone() {
            None if task_is_gone => Some("cancelled".into()),
            status => status,
        }
    }

    async fn ended(&mut self) {
        let _ = self.status.wait_for(Option::is_some).await;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.task.abort();
    }
}
