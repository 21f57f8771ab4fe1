//! A real Chromium, over WebDriver.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Process, eventually, free_port, http, until};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

/// It can look up no name, and so reaches nothing but the loopback's address.
const OPTIONS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// In the window, in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub x: i64,
    pub y: i64,
}

pub struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    pub fn at(url: &str) -> Self {
        let port = free_port();
        let mut driver = Command::new("chromedriver");
        let driver = Process::spawn(
            driver.arg(format!("--port={port}")).stdout(Stdio::null()).stderr(Stdio::null()),
        );
        until("chromedriver", || TcpStream::connect(("127.0.0.1", port)).is_ok());

        let wanted = json!({
            "goog:chromeOptions": { "args": OPTIONS },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let body = json!({ "capabilities": { "alwaysMatch": wanted } });
        let made = http(&format!("POST {sessions}"), &[], &body.to_string()).is(200).json();
        let browser = Self {
            session: format!("{sessions}/{}", made["value"]["sessionId"].as_str().unwrap()),
            _driver: driver,
        };
        browser.emulate(1280, "light");
        browser.open(url);
        browser
    }

    fn try_command(&self, path: &str, body: &Value) -> Result<Value, String> {
        let reply = http(&format!("POST {}/{path}", self.session), &[], &body.to_string());
        if reply.status == 200 { Ok(reply.json()["value"].take()) } else { Err(reply.body) }
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.try_command(path, &body).unwrap()
    }

    #[track_caller]
    fn devtools(&self, method: &str, params: Value) {
        self.command("goog/cdp/execute", json!({ "cmd": method, "params": params }));
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        let media = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        self.devtools("Emulation.setEmulatedMedia", media);
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command(
            "execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().into()
    }

    /// Waits until the page shows `text`.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        until(&format!("the page to show {text:?}"), || self.text().contains(text));
        self
    }

    /// Clicks the last button, link or option that says `label`, which is a dialog's if one is
    /// open.
    #[track_caller]
    pub fn click(&self, label: &str) -> &Self {
        let kinds = "self::button or self::a or self::option or self::summary";
        self.act(
            &format!("(//*[{kinds}][normalize-space()='{label}'])[last()]"),
            "click",
            json!({}),
        )
    }

    /// The middle of an element, once there is one.
    #[track_caller]
    pub fn position_of(&self, xpath: &str) -> Position {
        let first = format!("document.evaluate({}, document).iterateNext()", json!(xpath));
        eventually(xpath, || {
            let area = self.evaluate(&format!("{first}?.getBoundingClientRect()"));
            let middle = |start: &str, length: &str| {
                Some((area[start].as_f64()? + area[length].as_f64()? / 2.0) as i64)
            };
            Some(Position { x: middle("x", "width")?, y: middle("y", "height")? })
        })
    }

    /// Clicks whatever is there. `number` is 2 for the second half of a double click.
    pub fn click_at(&self, Position { x, y }: Position, number: u32) {
        for kind in ["mousePressed", "mouseReleased"] {
            let click =
                json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": number });
            self.devtools("Input.dispatchMouseEvent", click);
        }
    }

    pub fn save_downloads_in(&self, folder: &Path) {
        let behavior = json!({ "behavior": "allow", "downloadPath": folder });
        self.devtools("Browser.setDownloadBehavior", behavior);
    }

    #[track_caller]
    pub fn type_into(&self, xpath: &str, text: &str) -> &Self {
        self.act(xpath, "value", json!({ "text": text }))
    }

    /// Presses each key of `keys`, wherever the focus is.
    pub fn press(&self, keys: &str) -> &Self {
        let actions = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keys", "actions": actions.collect::<Value>() });
        self.command("actions", json!({ "actions": [keyboard] }));
        self
    }

    /// What the console has shown since the last call.
    pub fn complaints(&self) -> Vec<String> {
        let entries = self.command("se/log", json!({ "type": "browser" }));
        entries
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["message"].as_str().unwrap().into())
            .collect()
    }

    /// The page may replace the element at any time, so this tries again.
    #[track_caller]
    fn act(&self, xpath: &str, action: &str, body: Value) -> &Self {
        eventually(xpath, || {
            let found =
                self.try_command("element", &json!({ "using": "xpath", "value": xpath })).ok()?;
            let element = found.as_object()?.values().next()?.as_str()?;
            self.try_command(&format!("element/{element}/{action}"), &body).ok()
        });
        self
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let page = json!({ "script": "return document.body.innerText", "args": [] });
            eprintln!("{:?}", self.try_command("execute/sync", &page));
            eprintln!("{:?}", self.try_command("se/log", &json!({ "type": "browser" })));
        }
        http(&format!("DELETE {}", self.session), &[], "");
    }
}
