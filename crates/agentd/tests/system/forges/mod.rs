//! From an issue to a merged pull request, on a real Gitea and a scripted GitHub and GitLab.

/// Makes a test for each forge of every function named, which takes the forge's `Kind`.
macro_rules! on_every_forge {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use agentd_core::forge::Kind;

            #[test]
            fn gitea() {
                super::$test(Kind::Gitea);
            }

            #[test]
            fn github() {
                super::$test(Kind::GitHub);
            }

            #[test]
            fn gitlab() {
                super::$test(Kind::GitLab);
            }
        }
    )+};
}

mod adapters;
mod branch;
mod checks;
mod contract;
mod doctor;
mod guide;
mod looks;
mod mishaps;
mod outages;
mod questions;
mod runs;
mod scene;
mod secrets;
mod stand_ins;
mod starts;
mod stops;
mod whole_loop;
