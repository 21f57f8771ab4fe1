//! Both MCP servers, with rmcp's client on the host and bare JSON-RPC in a session.

use std::process::Stdio;

use agentd_testkit::{Image, Rig, Signal, until};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio::runtime::Runtime;

struct Client {
    service: RunningService<RoleClient, ()>,
    _server: Child,
    runtime: Runtime,
}

impl Client {
    fn of(rig: &Rig) -> Self {
        let runtime = Runtime::new().unwrap();
        let (service, server) = runtime.block_on(async {
            let mut command = Command::from(rig.command(&["mcp"]));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
            let mut server = command.spawn().unwrap();
            let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
            (().serve(pipes).await.unwrap(), server)
        });
        Self { service, _server: server, runtime }
    }

    /// An `Err` is a tool error.
    fn call(&self, tool: &'static str, arguments: Value) -> Result<String, String> {
        let arguments = serde_json::from_value(arguments).unwrap();
        let request = CallToolRequestParams::new(tool).with_arguments(arguments);
        let result = self.runtime.block_on(self.service.call_tool(request)).unwrap();

        let text = result.content[0].as_text().unwrap().text.clone();
        if result.is_error == Some(true) { Err(text) } else { Ok(text) }
    }

    #[track_caller]
    fn says(&self, tool: &'static str, arguments: Value, part: &str) -> String {
        let text = self.call(tool, arguments).unwrap();
        assert!(text.contains(part), "no {part:?} in {text}");
        text
    }

    #[track_caller]
    fn refuses(&self, tool: &'static str, arguments: Value, part: &str) {
        let text = self.call(tool, arguments).unwrap_err();
        assert!(text.contains(part), "no {part:?} in {text}");
    }

    fn run(&self, script: &str) -> String {
        self.call("run", json!({ "profile": "dev", "request": script, "title": "Paint" })).unwrap()
    }
}

#[test]
fn a_client_on_the_host_sees_a_task_through() {
    let mut rig = Rig::default();
    rig.profile("dev", Image::Busybox, "spawn = [\"dev\"]").write_config();
    let client = Client::of(&rig);

    let tools = client.runtime.block_on(client.service.list_all_tools()).unwrap();
    let names: Vec<_> = tools.iter().map(|tool| &tool.name).collect();
    assert_eq!(names, ["run", "tasks", "wait", "diff", "say"]);
    client.refuses("tasks", json!({}), "start one with agentd daemon");

    rig.start();
    client.refuses("run", json!({ "profile": "deb", "request": "true" }), "dev");
    client.refuses("run", json!({ "profil": "dev" }), "expected one of `profile`");
    client.refuses("wait", json!({ "id": "ffffffff" }), "ffffffff");

    let id = client.run(
        "agentd ask 'Which colour?' > colour
        seq 20000 > numbers
        agentd wait $(agentd spawn dev --request 'agentd ask Gloss; agentd ask Sure') > /dev/null
        echo painted",
    );
    client.says("wait", json!({ "id": id }), "asks: Which colour?");
    client.says("tasks", json!({}), &format!("{id} in dev (Paint)"));
    client.says("say", json!({ "id": id, "text": "teal" }), "Answered: Which colour?");

    // The parent leaves its child's questions to the operator.
    let stuck = client.says("wait", json!({ "id": id }), "asks: Gloss");
    let child = &stuck.split_once("Its child ").unwrap().1[..36];
    client.says("diff", json!({ "id": id }), "+teal");
    rig.end(Signal::SIGKILL);
    rig.start();
    client.says("wait", json!({ "id": child }), "asks: Gloss");
    client.says("say", json!({ "id": child, "text": "no" }), "Answered");
    client.says("wait", json!({ "id": id }), "asks: Sure");
    client.says("say", json!({ "id": child, "text": "yes" }), "Answered");

    let ended = client.says("wait", json!({ "id": id }), "Outcome: success");
    assert!(ended.contains("2 files changed") && ended.ends_with("painted"), "{ended}");
    let page = client.says("diff", json!({ "id": id }), "Call again with skip_lines");
    assert!(page.len() <= 32 << 10);
    client.says("diff", json!({ "id": id, "skip_lines": 20_000 }), "+20000\n");

    let slow = client.run("agentd park --until 1h");
    client.says("wait", json!({ "id": slow, "timeout_seconds": 1 }), "Call `wait` again");
}

#[test]
fn a_cancelled_call_in_a_session_withdraws_its_question() {
    let ask = |id, text| {
        let params = json!({ "name": "ask", "arguments": { "text": text } });
        json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
    };
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18", "capabilities": {},
        "clientInfo": { "name": "test", "version": "1" },
    }});
    let ready = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let cancel = json!({
        "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 },
    });
    let script = format!(
        "{{ printf '%s\\n' '{hello}' '{ready}' '{}'; pause; printf '%s\\n' '{cancel}' '{}'
           until grep -qs teal .runa/replies; do sleep 0.02; done
        }} | agentd mcp > .runa/replies",
        ask(1, "First"),
        ask(2, "Second"),
    );

    let rig = Rig::with(Image::Busybox, "");
    let session = rig.paused("dev", &script);
    let questions = || rig.session(&["show", &session.id]).json["questions"].clone();
    until("the first question", || questions() == json!(["First"]));
    rig.release(&session);
    until("only the second question", || questions() == json!(["Second"]));
    rig.cli(&["say", &session.id, "teal"]).exits(0);

    let replies = rig.wait(&session.id).ended("success").read("runa/replies");
    let replies: Vec<Value> =
        replies.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let answer = replies.iter().find(|reply| reply["id"] == 2).unwrap();
    assert_eq!(answer["result"]["content"][0]["text"], "teal");
}
