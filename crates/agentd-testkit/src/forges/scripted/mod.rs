//! What the scripted GitHub and GitLab share: their state, their git, and the plumbing of an API.

mod call;
mod item;
mod repository;
mod routes;
mod server;
mod site;
mod words;
mod world;

pub use call::{Answer, Call};
pub use item::{Deed, Entry, Item};
pub use routes::{Handler, arguments};
pub use server::serve;
pub use site::Scripted;
pub use world::{Check, World, user_id};
