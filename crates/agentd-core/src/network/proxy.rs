//! The variables by which tools decide what goes past the proxy.

use std::collections::BTreeMap;

pub const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// Has tools connect to `host` by themselves, and not through the gateway's proxy.
pub fn bypass_proxy(env: &mut BTreeMap<String, String>, host: &str) {
    for name in NO_PROXY_VARIABLES {
        let hosts = env.entry(name.into()).or_default();
        match hosts.trim() {
            // It means every host only while it stands alone.
            "*" => {}
            "" => *hosts = host.into(),
            others => *hosts = format!("{others},{host}"),
        }
    }
}
