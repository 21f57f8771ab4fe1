//! The answers to a request that was not carried out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ErrorBody {
    pub error: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

/// A genuine delivery that starts no run, and why.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ignored {
    pub ignored: String,
}
