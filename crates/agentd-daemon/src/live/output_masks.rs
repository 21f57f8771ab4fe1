//! The values that init is asked to mask in the output while the job runs.

use agentd_core::secret::NamedSecret;
use tokio::sync::watch;

#[derive(Default)]
pub struct OutputMasks {
    /// It only grows, so a count says how far init has come.
    wanted: watch::Sender<Vec<NamedSecret>>,
    confirmed: watch::Sender<usize>,
}

impl OutputMasks {
    /// Returns once init masks these.
    pub async fn add(&self, secrets: Vec<NamedSecret>) {
        let mut count = 0;
        self.wanted.send_modify(|wanted| {
            for secret in secrets {
                if !wanted.contains(&secret) {
                    wanted.push(secret);
                }
            }
            count = wanted.len();
        });
        let _ = self.confirmed.subscribe().wait_for(|confirmed| *confirmed >= count).await;
    }

    /// Returns all that are wanted, once they are more than `count`.
    pub async fn more_than(&self, count: usize) -> Vec<NamedSecret> {
        let mut wanted = self.wanted.subscribe();
        wanted.wait_for(|all| all.len() > count).await.expect("the sender is here").clone()
    }

    pub fn confirm(&self, count: usize) {
        self.confirmed.send_replace(count);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use agentd_core::secret::Secret;
    use futures_util::FutureExt;

    use super::*;

    fn key(value: &str) -> NamedSecret {
        NamedSecret { name: "KEY".parse().unwrap(), value: Secret::new(value.into()).unwrap() }
    }

    #[test]
    fn adding_waits_until_init_has_confirmed_that_very_value() {
        let masks = OutputMasks::default();
        assert!(masks.add(Vec::new()).now_or_never().is_some());
        assert!(masks.add(vec![key("one")]).now_or_never().is_none());

        let mut second = pin!(masks.add(vec![key("one"), key("two")]));
        masks.confirm(1);
        assert!(second.as_mut().now_or_never().is_none());
        assert_eq!(masks.more_than(1).now_or_never(), Some(vec![key("one"), key("two")]));

        masks.confirm(2);
        assert!(second.now_or_never().is_some());
        assert!(masks.more_than(2).now_or_never().is_none());
    }
}
