//! MCP tools that providers do not take as they are.

use std::fs;

use agentd_testkit::{Image, Turn};
use serde_json::{Value, json};

use super::{Script, ScriptedAgent, assert_has, in_order, results, tool_names};

/// It lists `tools.json`, and answers a call with a line of text and with the request as data.
const SERVER: &str = r#"while read -r line; do
    case $line in
        *'"initialize"'*)
            about='"capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}'
            result='{"protocolVersion":"2025-06-18",'$about'}';;
        *'"tools/list"'*)
            result=$(cat /agentd/methodology/tools.json);;
        *'"tools/call"'*)
            result='{"content":[{"type":"text","text":"Found one."}],"structuredContent":'$line'}';;
        *) continue;;
    esac
    id=$(echo "$line" | grep -o '"id":[0-9]*' | head -n 1)
    echo '{"jsonrpc":"2.0",'$id',"result":'"$result"'}'
done"#;

fn agent_with(tools: Vec<Value>, script: impl Script) -> ScriptedAgent {
    let settings = "mcp.s = [\"sh\", \"/agentd/methodology/server.sh\"]";
    let agent = ScriptedAgent::new(Image::Busybox, settings, script);
    let method = agent.rig.dir.join("method");
    fs::write(method.join("server.sh"), SERVER).unwrap();
    fs::write(method.join("tools.json"), json!({ "tools": tools }).to_string()).unwrap();
    agent
}

fn tool(name: &str, property: &str) -> Value {
    let schema = json!({ "type": "object", "properties": { property: { "type": "string" } } });
    json!({ "name": name, "description": format!("Does {name}"), "inputSchema": schema })
}

fn find_and_call(name: &str, arguments: Value) -> Turn {
    Turn::call("find_tools", json!({ "query": name }))
        .and("call_tool", json!({ "name": name, "arguments": arguments.to_string() }))
}

#[test]
fn structured_content_reaches_the_model_beside_the_text() {
    let turns = [Turn::call("s__search", json!({ "word": "needle" })), Turn::say("Done.")];
    let agent = agent_with(vec![tool("search", "word")], in_order(turns));
    agent.run().ended("success");

    let last = agent.last_request();
    assert_has(&results(&last)[0], &["Found one.\n", r#""word":"needle""#]);
    assert!(!tool_names(&last).contains(&"find_tools"));
}

#[test]
fn a_tool_with_a_property_that_providers_refuse_is_still_of_use() {
    let turns = [find_and_call("s__list", json!({ "filter[id]": "7" })), Turn::say("Done.")];
    let tools = vec![tool("list", "filter[id]"), tool("search", "word")];
    let agent = agent_with(tools, in_order(turns));
    agent.run().ended("success");

    let last = agent.last_request();
    assert!(!last["tools"].to_string().contains("filter[id]"));
    assert_has(&last["tools"], &["s__search", "They are: s__list"]);
    assert_has(&results(&last)[0], &["s__list: Does list", "filter[id]"]);
    assert_has(&results(&last)[1], &[r#""arguments":{"filter[id]":"7"}"#]);
}

#[test]
fn a_request_has_128_tools_at_most_and_the_rest_can_be_reached() {
    let tools = (100..300).map(|number| tool(&format!("tool{number}"), "word")).collect();
    let turns = [find_and_call("s__tool299", json!({})), Turn::say("Done.")];
    let agent = agent_with(tools, in_order(turns));
    agent.run().ended("success");

    let last = agent.last_request();
    assert_eq!(tool_names(&last).len(), 128);
    assert_has(&results(&last)[1], &[r#""name":"tool299""#]);
}

#[test]
fn a_schema_that_the_provider_refuses_does_not_end_the_session() {
    let turns = [
        Turn::fail(400, "", "Invalid schema for function 's__search'"),
        find_and_call("s__search", json!({})),
        Turn::say("Done."),
    ];
    let agent = agent_with(vec![tool("search", "word")], in_order(turns));
    agent.run().ended("success");

    let last = agent.last_request();
    assert!(!tool_names(&last).contains(&"s__search"));
    assert_has(&results(&last)[1], &["Found one."]);
}
