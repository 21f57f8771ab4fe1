//! Pushes to a branch that others push to as well, and its conflicts with the base.

use anyhow::Result;

use super::world::{BRANCH, World};
use crate::{Away, Overtaken};

/// A commit on top of `parent` that only a bundle has.
fn work(world: &World, parent: &str, script: &str) -> String {
    world.person(&format!(
        "git checkout -q --detach {parent}; {script}; commit ours
         git bundle create -q ../$(git rev-parse HEAD) main..HEAD; git rev-parse HEAD"
    ))
}

async fn publish(world: &World, commit: &str) -> Result<()> {
    world.lease().publish(&world.path(commit), None, commit, BRANCH).await
}

#[tokio::test]
async fn a_push_adds_to_the_branch_and_never_takes_from_it() {
    let world = World::new();
    let first = work(&world, "main", "echo 1 >a");
    let second = work(&world, &first, "echo 2 >a");
    publish(&world, &first).await.unwrap();
    publish(&world, &second).await.unwrap();
    assert_eq!(world.head(), second);

    let theirs = world.push_to(BRANCH, "echo 3 >b");
    publish(&world, &second).await.unwrap();
    let third = work(&world, &second, "echo 3 >a");

    assert!(publish(&world, &third).await.unwrap_err().is::<Overtaken>());
    assert_eq!(world.head(), theirs);
}

#[tokio::test]
async fn a_refusal_counts_as_overtaken_only_if_the_branch_has_moved() {
    let world = World::new();
    let ours = work(&world, "main", "echo 1 >a");
    let theirs = world.push_to("main", "echo 2 >b");
    let set_hook = |script: &str| {
        let hook = "hooks/pre-receive";
        world.remote(&format!("printf '#!/bin/sh\\n{script}' >{hook}; chmod +x {hook}"));
    };

    set_hook("echo protected; exit 1");
    let refusal = publish(&world, &ours).await.unwrap_err();
    assert!(!refusal.is::<Overtaken>() && refusal.to_string().contains("protected"), "{refusal}");

    set_hook(&format!("env -u GIT_QUARANTINE_PATH git branch {BRANCH} main"));
    assert!(publish(&world, &ours).await.unwrap_err().is::<Overtaken>());
    assert_eq!(world.head(), theirs);
}

#[tokio::test]
async fn conflicts_are_those_of_the_remote_as_it_is_now() {
    let world = World::new();
    world.remote(&format!("git branch {BRANCH} main; git branch clean main"));
    world.push_to(BRANCH, "echo ours >a; echo ours >'c ü'");
    world.push_to("clean", "echo ours >b");
    assert!(world.lease().conflicts(BRANCH, "main").await.unwrap().is_empty());

    world.push_to("main", "echo theirs >a; echo theirs >'c ü'");
    let found = world.lease().conflicts_of(&["clean", BRANCH, "gone"], "main").await.unwrap();
    assert_eq!(found, [vec![], vec!["a", "c ü"], vec![]]);
    assert!(world.lease().conflicts(BRANCH, "gone").await.unwrap().is_empty());

    std::fs::remove_dir_all(world.path("remote")).unwrap();
    assert!(world.lease().conflicts(BRANCH, "main").await.unwrap_err().is::<Away>());
}
