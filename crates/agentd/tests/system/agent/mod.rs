//! The built-in agent, in real sessions, with a scripted model.

mod children;
mod context;
mod endings;
mod mcp;
mod models;
mod servers;
mod subagents;
mod tools;
mod waking;
mod worktrees;

use std::sync::{Arc, Mutex};

use agentd_testkit::{Image, Rig, Server, Session, Turn, model, until};
use axum::Router;
use serde_json::Value;

const KEY: &str = "sk-real-4Hq8Zt1Vb6Nc3Xd5";
const APIS: [&str; 3] = ["chat", "responses", "messages"];

/// A daemon whose profile `dev` runs the built-in agent, and the model that it talks to.
struct ScriptedAgent {
    rig: Rig,
    server: Server,
    requests: Requests,
}

type Requests = Arc<Mutex<Vec<Value>>>;

trait Script: Fn(&Value) -> Turn + Send + Sync + 'static {}
impl<T: Fn(&Value) -> Turn + Send + Sync + 'static> Script for T {}

impl ScriptedAgent {
    /// The model takes its turns in order.
    fn with_turns(settings: &str, turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::new(Image::Busybox, settings, in_order(turns))
    }

    /// `settings` are further lines of `[profiles.agent]`. The methodology is the folder `method`.
    fn new(image: Image, settings: &str, script: impl Script) -> Self {
        Self::with_routes(Router::new(), image, settings, script)
    }

    /// The server has `routes` too. Asked for the outcome of a plain reply, the model says
    /// `success`, and the script does not hear of that.
    fn with_routes(routes: Router, image: Image, settings: &str, script: impl Script) -> Self {
        let (requests, script) = recording(script);
        let model = model(move |request| {
            if asks_for_outcome(request) {
                Turn::end("success", "As I said.")
            } else {
                script(request)
            }
        });
        Self::serving(routes.merge(model), requests, image, settings)
    }

    /// Like [`Self::with_turns`], but the question about the outcome takes a turn too.
    fn with_every_turn(settings: &str, turns: impl IntoIterator<Item = Turn>) -> Self {
        let (requests, script) = recording(in_order(turns));
        Self::serving(model(script), requests, Image::Busybox, settings)
    }

    fn serving(routes: Router, requests: Requests, image: Image, settings: &str) -> Self {
        let mut rig = Rig::default();
        let server = Server::start(routes, None);
        let profile = format!(
            r#"methodology_dir = "method"
            network.mode = "allowlist"
            budget.tokens = 9000000
            [profiles.agent]
            base_url = "http://localhost:{}/v1"
            model = "m"
            {settings}"#,
            server.port
        );
        rig.sh("mkdir method").exits(0);
        rig.env.insert("KEY", KEY.into());
        rig.profile("dev", image, &profile).start();
        Self { rig, server, requests }
    }

    /// Changes a part of the config.
    fn reconfigure(&mut self, old: &str, new: &str) {
        assert_has(&self.rig.profiles, &[old]);
        self.rig.profiles = self.rig.profiles.replace(old, new);
        self.rig.write_config();
        self.rig.cli(&["reload"]).exits(0);
    }

    /// Adds lines to the profile itself.
    fn set(&mut self, keys: &str) {
        self.reconfigure("[profiles.agent]", &format!("{keys}\n[profiles.agent]"));
    }

    fn task(&self, id: &str) -> Value {
        let tasks = self.rig.cli(&["tasks", "--all", "--json"]).json();
        tasks.as_array().unwrap().iter().find(|task| task["task_id"] == id).unwrap().clone()
    }

    /// Returns once the task waits for `kind`, after `sessions` of its sessions have been parked.
    fn until_parked(&self, id: &str, sessions: usize, kind: &str) {
        until("the task to be parked", || {
            let is_parked =
                |session: &&Value| session["task_id"] == id && session["outcome"] == "parked";
            let parked = self.rig.sessions().iter().filter(is_parked).count();
            parked == sessions && self.task(id)["waits_for"]["kind"] == kind
        });
    }

    fn run(&self) -> Session {
        self.rig.session(&["run", "dev", "--timeout", "80s", "--request", "Do the task"])
    }

    fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    fn last_request(&self) -> Value {
        self.requests().pop().unwrap()
    }
}

fn in_order(turns: impl IntoIterator<Item = Turn>) -> impl Script {
    let turns = Mutex::new(Vec::from_iter(turns).into_iter());
    move |_: &Value| {
        turns.lock().unwrap().next().unwrap_or(Turn::fail(400, "", "the script has ended"))
    }
}

fn recording(script: impl Script) -> (Requests, impl Script) {
    let requests = Requests::default();
    let seen = Arc::clone(&requests);
    let script = move |request: &Value| {
        seen.lock().unwrap().push(request.clone());
        script(request)
    };
    (requests, script)
}

/// As JSON, in any of the APIs.
fn last_message(request: &Value) -> String {
    let messages = request.get("messages").unwrap_or(&request["input"]);
    messages.as_array().unwrap().last().unwrap().to_string()
}

fn asks_for_outcome(request: &Value) -> bool {
    let message = last_message(request);
    // The request for a summary quotes earlier questions.
    message.contains("Which outcome was that?") && !message.contains("[you]")
}

/// What the tools returned, in a request of Chat Completions.
fn results(request: &Value) -> Vec<String> {
    let messages = request["messages"].as_array().unwrap().iter();
    let of_tools = messages.filter(|message| message["role"] == "tool");
    of_tools.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

/// The first thing that the agent or subagent was told, in a request of Chat Completions.
fn task(request: &Value) -> &str {
    request["messages"][1]["content"].as_str().unwrap()
}

fn tool_names(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_has(whole: impl ToString, parts: &[&str]) {
    let whole = whole.to_string();
    for part in parts {
        assert!(whole.contains(part), "no {part:?} in {whole}");
    }
}

/// The id in "Started job ID." or in the note on a cut output.
fn id_in(text: &str) -> &str {
    &text.split_once("job ").or(text.split_once("with id ")).unwrap().1[..6]
}
