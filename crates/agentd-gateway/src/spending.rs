//! What each profile has spent on the last days, over all its sessions.

use std::collections::HashMap;
use std::sync::Mutex;

use agentd_core::names::ProfileName;
use chrono::NaiveDate;

const DAYS_KEPT: i64 = 2;

#[derive(Default)]
pub struct DailySpending(Mutex<HashMap<(ProfileName, NaiveDate), f64>>);

impl DailySpending {
    pub fn add(&self, profile: &ProfileName, day: NaiveDate, usd: f64) {
        let mut spending = self.0.lock().unwrap();
        spending.retain(|(_, earlier), _| (day - *earlier).num_days() < DAYS_KEPT);
        *spending.entry((profile.clone(), day)).or_default() += usd;
    }

    pub fn usd(&self, profile: &ProfileName, day: NaiveDate) -> f64 {
        let spending = self.0.lock().unwrap();
        spending.get(&(profile.clone(), day)).copied().unwrap_or_default()
    }
}
