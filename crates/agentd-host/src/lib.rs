//! Linux plumbing that knows nothing of sessions.

#[cfg(not(target_os = "linux"))]
compile_error!("agentd runs on Linux only: it needs user namespaces and rootless Podman.");

pub mod child;
pub mod confined;
pub mod escrow;
pub mod file;
pub mod memory;
pub mod mounts;
pub mod net;
pub mod overlay;
pub mod selinux;
pub mod tree;

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Runs file work on a thread that may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
