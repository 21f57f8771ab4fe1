//! Checks records against their seals, and the seals against the chain.

mod files;
mod verifier;

pub use verifier::{Fault, Verifier, faults_in, faults_of, require_intact};
