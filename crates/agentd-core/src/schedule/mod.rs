//! When schedules fire.

mod cron;
mod timetable;

pub use cron::Schedule;
pub use timetable::Timetable;
