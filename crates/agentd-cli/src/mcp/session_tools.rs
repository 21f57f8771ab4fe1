//! The tools for an agent that runs in a session.

use agentd_guest::talk::{self, Child, Patience};
use agentd_host::blocking;
use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

use super::server::{Access, Server};

const INSTRUCTIONS: &str = "You work unattended, as a task of agentd. Nobody reads your replies \
    while you work: these tools reach the operator, and start other tasks. `ask` and `wait` may \
    take hours, and cost nothing meanwhile, so do not poll.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Message {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Spawn {
    /// One of the profiles that this task may start.
    profile: String,
    /// The whole task. The child sees nothing of your conversation.
    request: String,
    /// A few words for the operator.
    title: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// The children's ids. By default, all of them.
    #[serde(default)]
    ids: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Say {
    /// The child's id.
    id: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// The child's id.
    id: String,
}

pub async fn serve_session() -> Result<()> {
    let mut server = Server::new(INSTRUCTIONS);
    server.add("tell", Access::Writes, "Send the operator a note that needs no answer.", tell);
    server.add(
        "ask",
        Access::Writes,
        "Ask the operator a question that you cannot settle yourself, and wait for the answer. \
         Give the context: they have not seen your work.",
        ask,
    );
    server.add(
        "spawn",
        Access::Writes,
        "Start a child task in a container of its own, and get its id. In the same repository, it \
         starts from your files as they are now. Then call `wait`.",
        spawn,
    );
    server.add(
        "wait",
        Access::Writes,
        "Wait until children have ended, or one asks a question, fails or stalls. Each child's \
         work becomes the git branch agentd/ID in your clone, for you to review and merge.",
        wait,
    );
    server.add(
        "say",
        Access::Writes,
        "Answer a child's question or leave it a message. This wakes a child that has ended.",
        say,
    );
    server.add("stop", Access::Writes, "Stop a child, and its own children.", stop);
    server.serve_stdio().await
}

async fn tell(Message { text }: Message) -> Result<String> {
    blocking(move || talk::tell(&text)).await?;
    Ok("Sent.".into())
}

async fn ask(Message { text }: Message) -> Result<String> {
    cancellable(move |patience| talk::ask(Uuid::new_v4(), &text, patience)).await
}

async fn spawn(Spawn { profile, request, title }: Spawn) -> Result<String> {
    let spawning = move || talk::spawn(Uuid::new_v4(), &profile, &request, title.as_deref());
    Ok(blocking(spawning).await?.to_string())
}

async fn wait(Wait { ids }: Wait) -> Result<String> {
    let children = cancellable(move |patience| talk::wait(&ids, true, patience)).await?;
    Ok(Child::describe_all(&children))
}

async fn say(Say { id, text }: Say) -> Result<String> {
    let lines = blocking(move || talk::say(Uuid::new_v4(), &id, &text)).await?;
    Ok(if lines.is_empty() { "Sent.".into() } else { lines.join("\n") })
}

async fn stop(Stop { id }: Stop) -> Result<String> {
    blocking(move || talk::stop(&id)).await?;
    Ok("It is being stopped.".into())
}

/// Dropping the future hangs up on the daemon, which withdraws a question.
async fn cancellable<T: Send + 'static>(
    call: impl FnOnce(&Patience) -> Result<T, talk::Error> + Send + 'static,
) -> Result<T> {
    let patience = Patience::default();
    let _hang_up = EndOnDrop(patience.clone());
    Ok(blocking(move || call(&patience)).await?)
}

struct EndOnDrop(Patience);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end();
    }
}
