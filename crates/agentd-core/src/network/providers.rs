//! The providers of models whose keys and hosts agentd knows.

use super::target::{Host, Target};
use crate::names::VariableName;

#[derive(Debug, PartialEq, Eq)]
pub struct Provider {
    /// The variables in which tools look for its key.
    keys: &'static [&'static str],
    hosts: &'static [&'static str],
    /// How the variables start that send its clients to another server.
    prefixes: &'static [&'static str],
    /// How the paths start that cost nothing here, besides those that cost nothing anywhere.
    pub free_paths: &'static [&'static str],
}

const PROVIDERS: &[Provider] = &[
    Provider {
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        hosts: &["api.anthropic.com"],
        prefixes: &["ANTHROPIC_"],
        free_paths: &["/api/event_logging/", "/api/eval/", "/api/claude_code/metrics/"],
    },
    Provider {
        keys: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        hosts: &["api.openai.com"],
        prefixes: &["OPENAI_", "CODEX_"],
        free_paths: &["/v1/conversations/", "/v1/uploads/"],
    },
    Provider {
        keys: &["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
        hosts: &["generativelanguage.googleapis.com"],
        prefixes: &["GEMINI_", "GOOGLE_GEMINI_", "GOOGLE_GENERATIVE_AI_"],
        free_paths: &[],
    },
    Provider {
        keys: &["CEREBRAS_API_KEY"],
        hosts: &["api.cerebras.ai"],
        prefixes: &["CEREBRAS_"],
        free_paths: &[],
    },
    Provider {
        keys: &["DEEPSEEK_API_KEY"],
        hosts: &["api.deepseek.com"],
        prefixes: &["DEEPSEEK_"],
        free_paths: &[],
    },
    Provider {
        keys: &["FIREWORKS_API_KEY"],
        hosts: &["api.fireworks.ai"],
        prefixes: &["FIREWORKS_"],
        free_paths: &[],
    },
    Provider {
        keys: &["GROQ_API_KEY"],
        hosts: &["api.groq.com"],
        prefixes: &["GROQ_"],
        free_paths: &[],
    },
    Provider {
        keys: &["MISTRAL_API_KEY"],
        hosts: &["api.mistral.ai"],
        prefixes: &["MISTRAL_"],
        free_paths: &[],
    },
    Provider {
        keys: &["MOONSHOT_API_KEY"],
        hosts: &["api.moonshot.ai", "api.moonshot.cn"],
        prefixes: &["MOONSHOT_"],
        free_paths: &[],
    },
    Provider {
        keys: &["OPENROUTER_API_KEY"],
        hosts: &["openrouter.ai"],
        prefixes: &["OPENROUTER_"],
        free_paths: &[],
    },
    Provider {
        keys: &["TOGETHER_API_KEY"],
        hosts: &["api.together.ai", "api.together.xyz"],
        prefixes: &["TOGETHER_"],
        free_paths: &[],
    },
    Provider { keys: &["XAI_API_KEY"], hosts: &["api.x.ai"], prefixes: &["XAI_"], free_paths: &[] },
];

impl Provider {
    pub fn of_key(name: &VariableName) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.keys.contains(&name.as_str()))
    }

    /// Regions have subdomains, such as `eu.api.openai.com`.
    pub fn at(host: &Host) -> Option<&'static Self> {
        let covers = |own: &&str| {
            let before = host.as_str().strip_suffix(own);
            before.is_some_and(|before| before.is_empty() || before.ends_with('.'))
        };
        PROVIDERS.iter().find(|provider| provider.hosts.iter().any(covers))
    }

    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.hosts.iter().map(|host| host.parse().expect("the table holds only hosts"))
    }

    /// Whether `variable` says where this provider's clients send their key. Any other URL, such as
    /// that of the application under test, must not get it.
    pub fn is_base_url(&self, variable: &VariableName) -> bool {
        let name = variable.as_str();
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            && (name.ends_with("_BASE_URL") || name.ends_with("_API_BASE"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_is_found_by_each_of_its_keys_and_hosts() {
        for provider in PROVIDERS {
            for key in provider.keys {
                assert_eq!(Provider::of_key(&key.parse().unwrap()), Some(provider));
            }
            for target in provider.targets() {
                assert_eq!(Provider::at(&target.host), Some(provider));
            }
        }
    }

    #[test]
    fn a_region_is_the_providers_and_a_similar_name_is_not() {
        let is_known = |host: &str| Provider::at(&host.parse().unwrap()).is_some();
        assert!(is_known("eu.api.openai.com"));
        assert!(!is_known("myopenrouter.ai"));
        assert!(!is_known("api.openai.com.example.org"));
    }
}
