//! Podman's own filter of system calls, less the x32 ABI.
//!
//! Next to nothing is built for x32, and most kernels have it switched off. But runc compiles the
//! filter at each start, and spends a tenth of a short session on that part.

use std::fs;
use std::path::Path;

use agentd_host::file;
use serde_json::Value;

use crate::podman::Podman;

const X32: &str = "SCMP_ARCH_X32";

impl Podman {
    /// With `None`, Podman applies its filter as it is, or says what is wrong with it.
    pub(super) async fn seccomp_profile(&self) -> Option<&Path> {
        // Read each time, so that an edit or an upgrade holds for the very next session.
        let original = fs::read(self.info().await.ok()?.seccomp_profile()).ok()?;
        let narrowed = without_x32(serde_json::from_slice(&original).ok()?).to_string();
        let copy = &self.settings.seccomp_copy;
        if !fs::read(copy).is_ok_and(|stored| stored == narrowed.as_bytes()) {
            let _only_writer = self.creating.lock().await;
            file::replace(copy, narrowed.as_bytes()).ok()?;
        }
        Some(copy)
    }
}

fn without_x32(mut profile: Value) -> Value {
    let families = profile.get_mut("archMap").and_then(Value::as_array_mut).into_iter().flatten();
    for abis in families.filter_map(|family| family.get_mut("subArchitectures")?.as_array_mut()) {
        abis.retain(|abi| abi != X32);
    }
    profile
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_but_x32_is_taken_out() {
        let profile = |abis: &[&str]| {
            json!({
                "defaultAction": "SCMP_ACT_ERRNO",
                "archMap": [
                    { "architecture": "SCMP_ARCH_X86_64", "subArchitectures": abis },
                    { "architecture": "SCMP_ARCH_RISCV64", "subArchitectures": null },
                ],
                "syscalls": [{ "names": ["personality"], "args": [{ "value": u64::MAX }] }],
            })
        };
        assert_eq!(without_x32(profile(&["SCMP_ARCH_X86", X32])), profile(&["SCMP_ARCH_X86"]));
        for other in [json!({ "defaultAction": "SCMP_ACT_LOG" }), json!([]), json!(null)] {
            assert_eq!(without_x32(other.clone()), other);
        }
    }
}
