//! A session's container, described for any engine.

use std::path::PathBuf;

use agentd_core::container::{Image, Resources};
use agentd_core::names::ImageName;

#[derive(Clone, Debug)]
pub struct Plan {
    pub image_name: ImageName,
    /// What that name was found to stand for.
    pub image: Image,
    pub mounts: Vec<VolumeMount>,
    pub resources: Resources,
    /// Otherwise the container has only a loopback.
    pub has_own_network: bool,
}

#[derive(Clone, Debug)]
pub struct VolumeMount {
    pub volume: Volume,
    /// In the container.
    pub target: PathBuf,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Volume {
    Clone,
    Runa,
    Input,
    /// Init's own, for its sockets and its notes on the clone.
    Link,
    Methodology,
    /// One of the profile's `mounts`, by its index.
    Mount(usize),
}
