//! A session's place among `max_sessions`, which it gives up while it only waits.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SlotState {
    #[default]
    Held,
    Released,
    /// What the session waited for has come, and it is told once the queue has a place for it.
    Wanted,
}

#[derive(Default)]
pub struct Slot {
    /// How many of the session's processes wait for an answer or for children.
    waiters: watch::Sender<usize>,
    state: watch::Sender<SlotState>,
}

/// Counts as a waiter until it is dropped.
pub struct Waiter<'a>(&'a Slot);

impl Slot {
    pub fn begin_waiting(&self) -> Waiter<'_> {
        self.waiters.send_modify(|waiters| *waiters += 1);
        Waiter(self)
    }

    pub fn waiters(&self) -> watch::Receiver<usize> {
        self.waiters.subscribe()
    }

    pub fn state(&self) -> watch::Receiver<SlotState> {
        self.state.subscribe()
    }

    /// Does nothing unless the session has a waiter.
    pub fn release(&self) {
        if *self.waiters.borrow() > 0 {
            self.change(SlotState::Held, SlotState::Released);
        }
    }

    /// For the queue when it has a place, and for a session that is at work again without asking.
    pub fn hold(&self) {
        self.state.send_if_modified(|state| std::mem::take(state) != SlotState::Held);
    }

    fn change(&self, from: SlotState, to: SlotState) {
        self.state.send_if_modified(|state| {
            let applies = *state == from;
            if applies {
                *state = to;
            }
            applies
        });
    }
}

impl Waiter<'_> {
    /// Returns once the session has a place again.
    pub async fn finish(self) {
        let mut state = self.0.state();
        while *state.borrow_and_update() != SlotState::Held {
            self.0.change(SlotState::Released, SlotState::Wanted);
            let _ = state.wait_for(|state| *state != SlotState::Wanted).await;
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiters.send_modify(|waiters| *waiters -= 1);
        if *self.0.waiters.borrow() == 0 {
            self.0.hold();
        }
    }
}
