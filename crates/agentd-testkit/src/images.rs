//! Images made from the machine's own programs, so that no registry is needed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use crate::{podman, sh};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    Busybox,
    /// bash, git and glibc, with a user `dev` of uid 1234, a filled home, variables and an
    /// entrypoint.
    Glibc,
    /// One static program, `/id`, and nothing else.
    Bare,
    /// Empty but for links into `/usr`. With [`Image::HOST_MOUNTS`] it has all of the machine's
    /// tools.
    Host,
}

const BUSYBOX: &str = r#"
    mkdir bin
    cp "$(command -v busybox)" bin/
    for name in $(busybox --list); do
        [ -e bin/$name ] || ln -s busybox bin/$name
    done"#;

/// Follows [`BUSYBOX`].
const GLIBC: &str = "
    rm bin/sh
    cp /bin/bash bin/sh
    mkdir -p usr/bin etc home/dev/.config home/other
    cp /usr/bin/git /usr/bin/id usr/bin/
    for library in $(ldd bin/sh usr/bin/* | grep -o '[[:space:]]/[^ ]*'); do
        cp -L --parents $library .
    done

    echo root:x:0:0::/root:/bin/sh > etc/passwd
    echo node:x:1000:1000::/home/node:/bin/sh >> etc/passwd
    echo dev:x:1234:1234::/home/dev:/bin/sh >> etc/passwd
    for name in dev other; do
        echo from the image > home/$name/.profile
        chmod 600 home/$name/.profile
    done";

impl Image {
    pub const HOST_MOUNTS: &str = r#"[[profiles.mounts]]
        source = "/usr"
        target = "/usr"
        [[profiles.mounts]]
        source = "/etc/alternatives"
        target = "/etc/alternatives"
        "#;

    /// Imports the image on first use.
    pub fn name(self) -> String {
        static PRESENT: Mutex<Vec<Image>> = Mutex::new(Vec::new());
        let (recipe, changes): (String, &[&str]) = match self {
            Self::Busybox => (BUSYBOX.into(), &[]),
            Self::Glibc => (
                BUSYBOX.to_owned() + GLIBC,
                &["--change=ENV FROM_IMAGE=yes", "--change=ENTRYPOINT [\"/bin/false\"]"],
            ),
            Self::Host => {
                ("for name in bin sbin lib lib64; do ln -s usr/$name $name; done".into(), &[])
            }
            Self::Bare => ("cp \"$(command -v busybox)\" id".into(), &[]),
        };

        let mut hasher = DefaultHasher::new();
        (&recipe, changes).hash(&mut hasher);
        let name = format!("localhost/agentd-test-{self:?}:{:x}", hasher.finish()).to_lowercase();

        let mut present = PRESENT.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if !present.contains(&self) && podman(&["image", "exists", &name]).code != 0 {
            import(&name, &recipe, changes);
        }
        present.push(self);
        name
    }
}

/// Makes an image of what `recipe` leaves in an empty folder.
fn import(name: &str, recipe: &str, changes: &[&str]) {
    let scratch = tempfile::tempdir().unwrap();
    let build = format!(
        "umask 022
        mkdir root
        cd root
        {recipe}
        tar --owner=0 --group=0 -cf ../root.tar ."
    );
    sh(scratch.path(), &build).exits(0);

    let archive = scratch.path().join("root.tar");
    podman(&[&["import"], changes, &[archive.to_str().unwrap(), name]].concat()).exits(0);
}
