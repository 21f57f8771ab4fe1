//! The built-in agent, in real sessions, with a scripted model.

mod context;
mod models;
mod subagents;
mod tools;

use std::sync::{Arc, Mutex};

use agentd_testkit::{Image, Rig, Server, Session, Turn, model};
use serde_json::Value;

const KEY: &str = "sk-real-4Hq8Zt1Vb6Nc3Xd5";
const APIS: [&str; 3] = ["chat", "responses", "messages"];

struct Stage {
    rig: Rig,
    server: Server,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Stage {
    /// The model takes its turns in order.
    fn playing(settings: &str, turns: impl IntoIterator<Item = Turn>) -> Self {
        let turns = Mutex::new(Vec::from_iter(turns).into_iter());
        Self::new(Image::Busybox, settings, move |_| {
            turns.lock().unwrap().next().unwrap_or(Turn::fail(400, "", "the script has ended"))
        })
    }

    /// `settings` are further lines of `[profiles.agent]`. The methodology is the folder `method`.
    fn new(
        image: Image,
        settings: &str,
        script: impl Fn(&Value) -> Turn + Send + Sync + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let seen = Arc::clone(&requests);
        let routes = model(move |request| {
            seen.lock().unwrap().push(request.clone());
            script(request)
        });
        let (mut rig, server) = (Rig::default(), Server::start(routes, None));
        let agent = format!(
            "methodology_dir = \"method\"\nnetwork.mode = \"allowlist\"\nbudget.tokens = 9000000\n[profiles.agent]\n\
             base_url = \"http://localhost:{}/v1\"\nmodel = \"m\"\n{settings}",
            server.port
        );
        rig.sh("mkdir method").exits(0);
        rig.env.insert("KEY", KEY.into());
        rig.profile("dev", image, &agent).start();
        Self { rig, server, requests }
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

/// What the tools returned, in a request of Chat Completions.
fn results(request: &Value) -> Vec<String> {
    let messages = request["messages"].as_array().unwrap().iter();
    let of_tools = messages.filter(|message| message["role"] == "tool");
    of_tools.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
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
