use std::path::Path;
use std::time::Duration;

use agentd_core::names::VariableName;
use proptest::prelude::*;

use super::*;

const PROFILE: &str =
    "[[profiles]]\nname = \"dev\"\nbase_image = \"localhost/a\"\ncommand = [\"true\"]\n";

/// A machine where `/link` points at `/state`, and everything exists but what is called `missing`.
fn host() -> Host {
    Host {
        folder: "/etc/agentd".into(),
        home: "/home/me".into(),
        state_home: "/state".into(),
        runtime_dir: "/run/user/7".into(),
        real_path: |path| match path.strip_prefix("/link") {
            Ok(rest) => Some(Path::new("/state").join(rest)),
            Err(_) => (!path.ends_with("missing")).then(|| path.to_owned()),
        },
        is_folder: |path| !path.ends_with("missing"),
    }
}

fn parse(text: &str) -> Config {
    Config::parse(text, &host()).unwrap()
}

fn problems(text: &str) -> Vec<String> {
    Config::parse(text, &host()).err().unwrap_or_default().iter().map(Problem::to_string).collect()
}

fn mount(source: &str, target: &str) -> String {
    format!("[[profiles.mounts]]\nsource = \"{source}\"\ntarget = \"{target}\"\n")
}

#[test]
fn three_keys_make_a_profile_with_safe_defaults() {
    let config = parse(&format!("{PROFILE}{}", mount("~/data", "/data")));
    let profile = config.profile("dev").unwrap();
    assert_eq!(profile.timeout, Duration::from_secs(4 * 3600));
    assert_eq!(profile.mounts[0].source, Path::new("/home/me/data"));
    assert!(profile.mounts[0].read_only);
    assert_eq!(config.daemon.socket_path, Path::new("/run/user/7/agentd/agentd.sock"));
    assert_eq!(config.daemon.audit_root, Path::new("/state/tesserine/audit"));
    assert!(config.profile("dve2").unwrap_err().contains("dev"));
}

#[test]
fn another_audit_root_gets_another_state_folder() {
    let state = |root: &str| parse(&format!("[daemon]\naudit_root = \"{root}\"")).daemon.state_dir;
    assert_ne!(state("/a"), state("/b"));
    assert_eq!(state("/link/a/"), state("/state/a"));
    assert!(state("/a").starts_with("/state/agentd"));
}

#[test]
fn every_problem_is_reported_with_its_line_and_value() {
    let text = "[daemon]\nmax_sessions = 0\n\n[[profiles]]\nname = \"Dev\"\ncommand = \
                \"make\"\ntiemout = \"2h\"\ntimezone = \"Mars/Base\"\nschedule = \"61 * * * \
                *\"\nmethodology_dir = \"missing\"\nlimits = { memory = \"lots\", cpu = 1 }\n";
    let expected = [
        "line 2: max_sessions = 0: expected a whole number from 1",
        "line 4: [[profiles]] needs the key base_image",
        "line 5: name = \"Dev\": ",
        "line 6: command: expected a list",
        "line 7: unknown key tiemout in [[profiles]]; did you mean timeout?",
        "line 8: timezone = \"Mars/Base\": ",
        "line 9: schedule = \"61 * * * *\": a schedule needs repo",
        "line 9: schedule = \"61 * * * *\": ",
        "line 10: methodology_dir = \"missing\": there is no folder at /etc/agentd/missing",
        "line 11: memory = \"lots\": ",
        "line 11: unknown key cpu in limits; did you mean cpus?",
    ];
    let found = problems(text);
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (problem, start) in found.iter().zip(expected) {
        assert!(problem.starts_with(start), "{problem}");
    }
}

#[test]
fn no_problem_prints_a_secret() {
    for line in [
        "repo = \"https://me:hunter2@example.com/a\"",
        "repo = \"https://me:hunter2@example.com/a",
        "repo = https://me:hunter2@example.com/a",
        "repo = [\"https://me:hunter2@example.com/a\"]",
        "repos = \"https://me:hunter2@example.com/a\"",
        "ref = \"https://me:hunter2@example.com/a\"",
        "repo_token_user = \"me:hunter2\"",
        "repo_token_source = \"sk-hunter2\"",
        "repo_token = \"hunter2\"",
        "env = { HOME = \"hunter2\" }",
        "env = \"KEY=hunter2\"",
        "env = { \"KEY=hunter2\" = \"\" }",
        "credentials = [\"hunter2\"]",
        "credentials = [{ name = \"KEY=hunter2\", source = \"A\" }]",
        "credentials = [{ name = \"A\", value = \"hunter2\" }]",
        "credentials = [{ name = \"A\", command = \"echo hunter2\" }]",
    ] {
        let found = problems(&format!("{PROFILE}{line}\n")).join("\n");
        assert!(found.contains("line 5") && !found.contains("hunter2"), "{line} gave {found}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean =
        format!("{PROFILE}timeout = \"2h\"\nrequest = \"\"\"\na\nb\"\"\"\noverlap = \"skip\"\n");
    let saved = format!(
        "\u{feff}{}",
        clean.replace("2h", " 2H ").replace("skip", "Skip").replace('\n', " \r\n")
    );
    let saved = saved.replace("\"\"\" \r\na ", "\"\"\"\r\na");
    assert_eq!(format!("{:?}", parse(&saved)), format!("{:?}", parse(&clean)));
}

#[test]
fn names_variables_and_sources_must_be_unambiguous() {
    for (more, expected) in [
        (PROFILE, "the profile on line 2 has this name too"),
        ("env = { A = \"1\" }\ncredentials = [{ name = \"A\", source = \"B\" }]", "already sets"),
        ("credentials = [{ name = \"A\", source = \"B\", file = \"c\" }]", "exactly one of"),
        ("credentials = [{ name = \"PROFILE_NAME\", source = \"B\" }]", "agentd sets this"),
        ("repo = \"http://example.com/a\"\nrepo_token_source = \"T\"", "unencrypted"),
        (&format!("[daemon]\nsocket_path = \"/{}\"", "s".repeat(107)), "allows a socket 107"),
    ] {
        let found = problems(&format!("{PROFILE}{more}"));
        assert!(found.len() == 1 && found[0].contains(expected), "{more} gave {found:?}");
    }
}

#[test]
fn reserved_and_overlapping_targets_are_refused() {
    let refused = |target: &str| {
        !problems(&format!("{PROFILE}{}{}", mount("/a", "/data/x"), mount("/b", target))).is_empty()
    };
    for target in [
        "/",
        "/home",
        "/home/dev/",
        "/home/dev/repo/a",
        "/home/dev/.agentd",
        "/agentd/x",
        "//agentd",
        "/x/../agentd",
        "x",
        "/data",
        "/data/x",
        "/data/x/y",
    ] {
        assert!(refused(target), "{target}");
    }
    for target in ["/home/dev/.claude", "/home/dev/repos", "/agentdx", "/data/xy"] {
        assert!(!refused(target), "{target}");
    }
}

#[test]
fn sources_that_expose_agentds_own_things_are_refused() {
    let other =
        PROFILE.replace("dev", "other") + "credentials = [{ name = \"A\", file = \"/keys/a\" }]\n";
    for (source, expected) in [
        ("/state/agentd", "state folder"),
        ("/link/tesserine/audit/dev", "audit root"),
        ("/run/user/7/agentd/agentd.sock", "agentd's socket"),
        ("/run/user/7/podman", "Podman's socket"),
        ("/keys", "a credential's file"),
        ("/etc/agentd", "credentials.env"),
        ("/missing", "does not exist"),
    ] {
        let found = problems(&format!("{PROFILE}{}{other}", mount(source, "/data")));
        assert!(found.len() == 1 && found[0].contains(expected), "{source} gave {found:?}");
    }
    assert_eq!(problems(&format!("{PROFILE}methodology_dir = \"/\"")).len(), 1);
    assert_eq!(problems(&format!("{PROFILE}{}{other}", mount("/keys-not", "/data"))), [""; 0]);
}

#[test]
fn clients_read_the_daemon_table_past_a_broken_profile() {
    let text =
        "[[profiles]]\nname = \"\"\"open\n[daemon]\nsocket_path = \"a.sock\"\n[[profiles]]\nx =\n";
    assert_eq!(
        DaemonConfig::parse(text, &host()).unwrap().socket_path,
        Path::new("/etc/agentd/a.sock")
    );
    assert_eq!(DaemonConfig::parse("\n[daemon]\nsocket = 1", &host()).unwrap_err()[0].line, 3);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_damage_is_read_or_reported_within_the_file(at in 0usize..150, damage in "[\\[\\]\"'=,{}é\n\\\\.a1 ]{1,3}") {
        let mut text = format!("{PROFILE}limits = {{ cpus = 1.5 }}\n{}", mount("/a", "/b"));
        text.insert_str(at.min(text.len()), &damage);
        for problem in Config::parse(&text, &host()).err().unwrap_or_default() {
            prop_assert!((1..=text.lines().count() + 1).contains(&problem.line));
        }
    }
}

#[test]
fn a_budget_or_a_broker_that_could_not_work_is_an_error() {
    const BROKERED: &str =
        "credentials = [{ name = \"A\", source = \"B\", hosts = [\"API.test\"] }]\n";
    for (more, expected) in [
        ("budget = { tokens = 5 }".into(), "only calls to a brokered host are metered"),
        (
            BROKERED.replace("}]", "}, { name = \"OPENAI_API_KEY\", source = \"C\", hosts = [] }]")
                + "budget = { tokens = 5 }",
            "give the model's credential hosts",
        ),
        (format!("{BROKERED}budget = {{ daily_usd = 5 }}"), "without prices"),
        (format!("{BROKERED}network = {{ mode = \"direct\" }}"), "needs the gateway"),
        ("network = { mode = \"none\", allow = [\"a.test\"] }".into(), "would have no effect"),
        ("network = { allow = [\"https://a.test/\"] }".into(), "\"https://a.test/\": write a host"),
        ("[prices]\nm = { input = 1 }".into(), "needs the key output"),
    ] {
        let found = problems(&format!("{PROFILE}{more}"));
        assert!(found.len() == 1 && found[0].contains(expected), "{more} gave {found:?}");
    }
    let config = parse(&format!(
        "{PROFILE}{BROKERED}budget = {{ usd = 0.5, tokens = 2_000_000 }}\n[prices]\n\"m-1.5\" = \
         {{ input = 4, output = 8.5 }}"
    ));
    assert_eq!(config.prices.find("m-1.5").unwrap().cache_write, 5.0);
    assert_eq!(config.profiles[0].budget.tokens, Some(2_000_000));
    assert_eq!(
        config.profiles[0].network.credentials_for(&"api.test:443".parse().unwrap()).count(),
        1
    );
}

#[test]
fn a_receiver_has_one_channel_and_its_secrets_are_never_shown() {
    for (keys, expected) in [
        ("on = [\"failure\"]", "exactly one of"),
        ("webhook = \"hooks.example/hunter2\"", "https://"),
        ("command = [\"a\"]\non = [\"fail\"]", "\"fail\": write failure"),
        ("email = { to = \"a@b\", smtp = \"smtp://me:hunter2@b\" }", "password_source"),
        ("email = { to = \"a@b\\nBcc: c@d\" }", "one address"),
    ] {
        let found = problems(&format!("[[notify]]\n{keys}"));
        assert!(
            found.len() == 1 && found[0].contains(expected) && !found[0].contains("hunter2"),
            "{keys} gave {found:?}"
        );
    }
    let config = parse("[[notify]]\nemail = { to = \"a@b\", smtp = \"smtp://mail.example\" }");
    assert!(matches!(
        &config.notify[0].channel,
        Channel::Email(Email { port: 587, encryption: Encryption::StartTls, .. })
    ));
}

#[test]
fn a_budget_in_dollars_needs_the_price_of_the_agents_own_model() {
    let config = |model: &str| {
        format!(
            "prices.m = {{ input = 1, output = 1 }}\n[[profiles]]\nname = \"a\"\nbase_image = \"b\"\n\
             budget.usd = 1\nagent = {{ base_url = \"https://model.test\", model = \"{model}\" }}"
        )
    };
    assert_eq!(problems(&config("m")), [""; 0]);
    assert!(problems(&config("other"))[0].contains("add the model under [prices]"));
}

#[test]
fn every_variable_that_holds_a_secret_is_known_as_one() {
    let config = parse(
        r#"daemon.listen = "127.0.0.1:1"
        notify = [{ email = { to = "a@b", smtp = "smtp://b", user = "a", password_source = "MAIL" } }]
        [[profiles]]
        name = "a"
        base_image = "b"
        repo = "https://forge.test/a.git"
        repo_token_source = "REPO"
        agent = { base_url = "https://model.test", model = "m", api_key_source = "MODEL" }
        credentials = [{ name = "KEY", source = "OWN" }]
        webhook = { secret_source = "HOOK", senders = ["a"] }"#,
    );
    let mut names = Vec::from_iter(config.secret_variables().map(VariableName::as_str));
    names.sort();
    assert_eq!(names, ["HOOK", "MAIL", "MODEL", "OWN", "REPO"]);
}

#[test]
fn an_agents_endpoint_is_allowed_and_its_key_brokered_with_no_more_said() {
    let with = |agent: &str, more: &str| {
        PROFILE.replace(
            "command = [\"true\"]",
            &format!("agent = {{ model = \"m\", {agent} }}\n{more}"),
        )
    };
    let keyed = "base_url = \"https://a.test/v1\", api_key_source = \"KEY\"";
    let local = "base_url = \"http://192.168.1.5:11434/v1\"";
    for (agent, endpoint, keys) in [(keyed, "a.test:443", 1), (local, "192.168.1.5:11434", 0)] {
        let config = parse(&with(agent, "network.mode = \"allowlist\"\nbudget.tokens = 9"));
        let access = &config.profiles[0].network;
        let endpoint = endpoint.parse().unwrap();
        assert_eq!(access.standing(&endpoint), agentd_core::network::Standing::Named);
        assert!(access.intercepts(&endpoint));
        assert_eq!(access.credentials_for(&endpoint).count(), keys);
    }
    let secret = "sk-4eC39HqLyjWDarjtT1zdp7dc";
    for (agent, more, expected) in [
        (&keyed.replace("https", "http")[..], "", "unencrypted"),
        (&keyed.replace("KEY", secret), "", "not the secret itself"),
        (&format!("{local}, api_key = \"{secret}\""), "", "unknown key api_key"),
        (&format!("{local}, mcp.files = \"server {secret}\""), "", "a program and its arguments"),
        (local, "network.mode = \"none\"", "agent needs the gateway"),
        (local, "command = [\"true\"]", "the place of command"),
        (local, "repo = \"/a\"\nschedule = \"@daily\"", "no task"),
    ] {
        let found = problems(&with(agent, more)).join("\n");
        assert!(found.contains(expected) && !found.contains(secret), "{found}");
    }
}

#[test]
fn a_webhook_needs_senders_a_repo_and_a_port() {
    let port = "[daemon]\nlisten = \" LocalHost:8766\"\n";
    let repo = "repo = \"/a\"\n";
    let hook = |more: &str| format!("webhook = {{ secret_source = \"S\"{more} }}\n");
    let whole = hook(", senders = [\" @me\"]");
    let config = parse(&format!("{port}{PROFILE}{repo}{whole}"));
    assert_eq!(config.profiles[0].webhook.as_ref().unwrap().senders, ["me"]);
    for (text, expected) in [
        (format!("{port}{PROFILE}{repo}{}", hook("")), "anyone can open an issue"),
        (format!("{port}{PROFILE}{repo}{}", hook(", senders = []")), "empty list"),
        (format!("{port}{PROFILE}{whole}"), "needs repo"),
        (format!("{PROFILE}{repo}{whole}"), "set listen"),
        ("[daemon]\nlisten = \"8766\"".into(), "an address and a port"),
        (format!("{port}public_url = \"https://me:word@a.test\""), "that browsers use"),
    ] {
        assert!(
            matches!(&problems(&text)[..], [only] if only.contains(expected)),
            "{:?}",
            problems(&text)
        );
    }
}

/// Notices that wait in the outbox name their receiver by this.
#[test]
fn a_receivers_identity_is_what_the_first_release_stored() {
    let identity = |keys: &str| parse(&format!("[[notify]]\n{keys}")).notify[0].identity();
    assert_eq!(identity("webhook = 'https://a.test/b'\nformat = 'json'"), "d9fdda4950c49116");
    assert_eq!(identity("webhook = 'https://a.test/b'\nformat = 'slack'"), "a028db1cac2a51d2");
    assert_eq!(identity("webhook = 'https://a.test/b'\nformat = 'ntfy'"), "824534e4acbce041");
    assert_eq!(identity("email = { to = 'a@b' }"), "b3670e6627f88c82");
    assert_eq!(identity("email = { to = 'a@b', smtp = 'smtp://c.test' }"), "f67d7add1f8d7ee8");
    assert_eq!(
        identity(
            "email = { to = 'a@b', smtp = 'smtps://c.test', user = 'd', password_source = 'E' }"
        ),
        "cc746d2adb944ba8"
    );

    let on = |interests: &str| identity(&format!("command = ['a', 'b']\non = [{interests}]"));
    let occasions = "'failure', 'stalled', 'question', 'note', 'approval', 'published', \
                     'publish_failed'";
    let outcomes = "'success', 'generic_failure', 'usage_error', 'blocked', \
                    'nothing_ready', 'work_failed', 'infrastructure_failure', \
                    'command_not_executable', 'command_not_found', \
                    'terminated_by_signal', 'timed_out', 'cancelled', 'interrupted', \
                    'budget_exceeded'";
    assert_eq!(on(occasions), "82c291aa52466731");
    assert_eq!(on(outcomes), "6e87d57d365fa61f");
}

#[test]
fn a_mounts_source_is_shown_and_an_mcp_servers_command_is_not() {
    let found = problems(&format!("{PROFILE}{}", mount("/missing", "/data")));
    assert!(found[0].starts_with("line 6: source = \"/missing\": "), "{found:?}");

    let agent = "agent = { base_url = 'https://a.test', model = 'm', mcp.files = 'hunter2' }";
    let found = problems(&PROFILE.replace("command = [\"true\"]", agent));
    assert!(found[0].starts_with("line 4: files: expected a list"), "{found:?}");
}

const INBOX: &str = "[inbox]\nuser = 'Bot@a.test'\npassword_source = 'IMAP_PASSWORD'\n";

#[test]
fn an_inbox_is_encrypted_unless_it_is_on_loopback() {
    for (url, port, encryption) in [
        (" IMAPS://Mail.a.test/", 993, Encryption::Tls),
        ("imap://mail.a.test", 143, Encryption::StartTls),
        ("imap://localhost.a.test:1143", 1143, Encryption::StartTls),
        ("imap://[::1]", 143, Encryption::None),
    ] {
        let config = parse(&format!("{INBOX}imap = '{url}'"));
        assert!(config.secret_variables().any(|name| name.as_str() == "IMAP_PASSWORD"));

        let inbox = config.inbox.unwrap();
        assert_eq!((inbox.server.port, inbox.server.encryption), (port, encryption), "{url}");
        assert_eq!(inbox.address.unwrap().as_str(), "bot@a.test");
    }
    for url in ["a.test", "smtp://a.test", "imaps://me:hunter2@a.test", "imaps://a.test/Work"] {
        let [problem] = &problems(&format!("{INBOX}imap = '{url}'"))[..] else { panic!("{url}") };
        assert!(problem.contains("imaps://HOST") && !problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn mail_for_a_profile_names_each_piece_that_it_lacks() {
    let mail = "mail = { from = [' Me@a.test'] }\n";
    let repo = "repo = 'https://a.test/b'\n";
    let inbox = format!("{INBOX}imap = 'imaps://a.test'\n");
    let id = "authserv_id = 'MX.a.test;'\n";

    let config = parse(&[PROFILE, mail, repo, &inbox, id].concat());
    assert_eq!(config.profiles[0].mail_senders[0].as_str(), "me@a.test");
    assert_eq!(config.inbox.unwrap().authserv_id.unwrap(), "mx.a.test");

    for (pieces, expected) in [
        ([mail, repo, "", ""], "this needs [inbox]"),
        ([mail, repo, &inbox, ""], "this needs authserv_id"),
        ([mail, "", &inbox, id], "this needs repo"),
        ([mail, repo, INBOX, id], "[inbox] needs the key imap"),
        (["mail = { from = ['*@a.test'] }\n", repo, &inbox, id], "no patterns"),
        (["mail = { from = ['Me <me@a.test>'] }\n", repo, &inbox, id], "write one address"),
    ] {
        let found = problems(&format!("{PROFILE}{}", pieces.concat()));
        assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
    }
}

const ON_FORGE: &str = "repo = \"https://github.com/a/b\"\nrepo_token_source = \"TOKEN\"\n\
                        publish = \"Pull-Request\"\n";

#[test]
fn a_forge_needs_only_its_senders() {
    let config = parse(&format!("{PROFILE}{ON_FORGE}forge = {{ senders = [\" @Me \"] }}"));
    let forge = config.profiles[0].forge.as_ref().unwrap();

    assert!(forge.senders.include("me") && !forge.senders.include("mel"));
    assert_eq!(forge.location.api_url, "https://api.github.com");
    assert_eq!((forge.label.as_deref(), forge.poll), (None, Duration::from_secs(60)));
    assert_eq!((forge.max_followups, forge.max_open, forge.draft), (10, 5, false));
}

#[test]
fn a_forge_that_cannot_work_is_one_problem_with_its_remedy() {
    let forge = |more: &str| format!("{PROFILE}{ON_FORGE}forge = {{ senders = [\"me\"]{more} }}\n");
    let labelled = forge(", label = \"agent\"");

    for (text, expected) in [
        (format!("{PROFILE}{ON_FORGE}"), "add forge = { senders"),
        (format!("{PROFILE}{ON_FORGE}forge = {{}}"), "anyone can write"),
        (forge("").replace("\"me\"", "\"*\""), "no patterns"),
        (forge("").replace("\"me\"", "\"me, you\""), "quotes of its own"),
        (forge("").replace("Pull-Request", "branch"), "needs publish = \"pull-request\""),
        (forge("").replace("Pull-Request", "pr"), "write never, branch, pull-request or approve"),
        (forge("").replace("repo_token_source", "request"), "needs repo_token_source"),
        (forge("").replace("github.com", "git.example"), "add kind"),
        (forge(", kind = \"gitea\""), "repo is on GitHub"),
        (forge(", poll = \"500ms\""), "the least is 1s"),
        (forge(", label = \"a,b\""), "one label"),
        (forge(", api_url = \"http://git.example\""), "unencrypted"),
        (forge("") + "author = \"Site Bot\"", "a name and an address"),
        (labelled.clone() + &labelled.replace("dev", "two").replace("agent", "Agent"), "line 8"),
    ] {
        let found = problems(&text);
        assert!(matches!(&found[..], [only] if only.contains(expected)), "{text}\n{found:?}");
    }
}
