//! Where sessions run.

pub mod podman;
