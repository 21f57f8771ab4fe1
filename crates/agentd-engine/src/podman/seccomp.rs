//! Podman's own filter of system calls, less the x32 ABI.
//!
//! Next to nothing is built for x32, and most kernels have it switched off. But runc compiles the
//! filter at each start, and spends a tenth of a short session on that part.

use std::path::Path;
use std::sync::Mutex;
use std::{fs, io};

use agentd_host::file;
use serde_json::Value;

const X32: &str = "SCMP_ARCH_X32";

/// Call this for each session, so that an edit or an upgrade of the original holds at once.
pub fn update_copy(original: &Path, copy: &Path) -> io::Result<()> {
    static WRITING: Mutex<()> = Mutex::new(());

    let narrowed = without_x32(serde_json::from_slice(&fs::read(original)?)?).to_string();
    if fs::read(copy).is_ok_and(|stored| stored == narrowed.as_bytes()) {
        return Ok(());
    }
    let _only_writer = WRITING.lock().unwrap();
    file::replace(copy, narrowed.as_bytes())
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
