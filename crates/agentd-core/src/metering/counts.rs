//! The `usage` of a reply, in the words of any of the APIs.

use serde::Deserialize;

use super::usage::Tokens;

#[derive(Deserialize)]
pub struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<Lifetimes>,
    input_tokens_details: Option<Details>,
    prompt_tokens_details: Option<Details>,
    iterations: Option<Vec<Counts>>,
    /// Only an iteration has these two.
    #[serde(rename = "type")]
    kind: Option<String>,
    model: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    cache_write_tokens_details: Option<Lifetimes>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Lifetimes {
    ephemeral_1h_input_tokens: Option<u64>,
    ttl_12h_tokens: Option<u64>,
}

/// Those of the cache writes that cost more, because they are kept longer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LongWrites {
    pub for_1h: u64,
    pub for_12h: u64,
}

/// One run of a model within a call to Anthropic: a turn, a compaction, an advisor or a fallback.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Iteration {
    pub model: Option<String>,
    pub tokens: Tokens,
    pub long_writes: LongWrites,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Turn,
    /// A turn of the model that took over from the one that was asked for.
    Fallback,
    /// A compaction or an advisor, which the reply's own counts never include.
    Aside,
}

/// Counts are totals so far, and a later event may leave some out, or give them as zero.
fn latest(count: Option<u64>, earlier: u64) -> u64 {
    count.filter(|count| *count > 0).unwrap_or(earlier)
}

impl Counts {
    /// `None` if there is no count at all.
    pub fn tokens(&self, earlier: Tokens) -> Option<Tokens> {
        let input = self.input_tokens.or(self.prompt_tokens);
        let output = self.output_tokens.or(self.completion_tokens);
        input.or(output)?;

        // OpenAI counts the cache's tokens within the input, and Anthropic beside it.
        let Details { cached_tokens: read, cache_write_tokens: written, .. } = self.details();
        let within = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
        let prompt = Tokens {
            input_tokens: match input {
                Some(input @ 1..) => input.saturating_sub(within),
                _ => earlier.input_tokens,
            },
            cache_read_tokens: latest(
                self.cache_read_input_tokens.max(read),
                earlier.cache_read_tokens,
            ),
            cache_write_tokens: latest(
                self.cache_creation_input_tokens.max(written),
                earlier.cache_write_tokens,
            ),
            output_tokens: 0,
        };

        // Gemini and xAI count thinking in the total alone.
        let beyond_prompt = self.total_tokens.map(|total| total.saturating_sub(prompt.total()));
        Some(Tokens {
            output_tokens: latest(output.max(beyond_prompt), earlier.output_tokens),
            ..prompt
        })
    }

    pub fn long_writes(&self, earlier: LongWrites) -> LongWrites {
        let lifetimes =
            self.cache_creation.or(self.details().cache_write_tokens_details).unwrap_or_default();
        LongWrites {
            for_1h: latest(lifetimes.ephemeral_1h_input_tokens, earlier.for_1h),
            for_12h: latest(lifetimes.ttl_12h_tokens, earlier.for_12h),
        }
    }

    pub fn iterations(&self) -> Vec<Iteration> {
        let read = |counts: &Self| Iteration {
            model: counts.model.as_deref().map(|model| crate::text::shorten(model, 200).into()),
            tokens: counts.tokens(Tokens::default()).unwrap_or_default(),
            long_writes: counts.long_writes(LongWrites::default()),
            role: match counts.kind.as_deref() {
                Some("message") => Role::Turn,
                Some("fallback_message") => Role::Fallback,
                _ => Role::Aside,
            },
        };
        self.iterations.iter().flatten().map(read).collect()
    }

    fn details(&self) -> Details {
        self.input_tokens_details.or(self.prompt_tokens_details).unwrap_or_default()
    }
}
