//! Keeps tokens, passwords and keys out of the files that people pass around.

use std::env;

use rdmasim_replay::Host;

/// Any word of a name that ends in one of these makes it a secret's.
const WORD_ENDINGS: [&str; 9] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIAL",
    "CREDENTIALS",
    "APIKEY",
];
/// So does a last word among these. `KEY_SIZE` and `UCX_IB_PKEY` are no secrets.
const LAST_WORDS: [&str; 12] = [
    "KEY",
    "ACCESSKEY",
    "AUTHKEY",
    "PRIVATEKEY",
    "SECRETKEY",
    "PASS",
    "PWD",
    "PAT",
    "PSK",
    "AUTH",
    "COOKIE",
    "JWT",
];
/// A shorter value would be found in all kinds of text.
const SHORTEST_RECOGNISED: usize = 6;

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words = || name.split(['_', '-', '.']).map(|it| it.trim_end_matches(char::is_numeric));
    let has_password = |(_, rest): (&str, &str)| {
        let authority = rest.split('/').next().unwrap_or(rest);
        authority.split_once('@').is_some_and(|(account, _)| account.contains(':'))
    };
    words().any(|word| WORD_ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || words().rfind(|word| !word.is_empty()).is_some_and(|last| LAST_WORDS.contains(&last))
        || ["ACCESS_KEY", "API_KEY", "PRIVATE_KEY"].iter().any(|part| name.contains(part))
        || value.contains("PRIVATE KEY-----")
        || value.split_once("://").is_some_and(has_password)
}

fn values(host: &Host) -> impl Iterator<Item = &String> {
    let secrets = host.env.iter().filter(|(name, value)| is_secret(name, value));
    secrets.map(|(_, value)| value).filter(|value| value.len() >= SHORTEST_RECOGNISED)
}

/// Moves them, and the variables that quote one, from `env` to `secrets`.
pub(in crate::subject) fn withhold(host: &mut Host) {
    let known = Vec::from_iter(values(host).cloned());
    host.env.retain(|name, value| {
        let stays = !is_secret(name, value)
            && !host.secrets.contains_key(name)
            && !known.iter().any(|secret| value.contains(secret));
        if !stays {
            host.secrets.insert(name.clone(), value.len().try_into().unwrap_or(u16::MAX));
        }
        stays
    });
}

/// Takes the user's own, or else a filler that leaves the guest's memory laid out as it was.
pub(in crate::subject) fn restore(host: &mut Host) {
    for (name, &length) in &host.secrets {
        let value = env::var(name).unwrap_or_else(|_| "x".repeat(length.into()));
        host.env.insert(name.clone(), value);
    }
}

/// Those for which [`restore`] takes a filler.
pub(in crate::subject) fn missing(host: &Host) -> impl Iterator<Item = &String> {
    host.secrets.keys().filter(|name| env::var(name).is_err())
}

pub(in crate::subject) fn blot_out(host: &Host, text: &mut String) {
    values(host).for_each(|secret| *text = text.replace(secret, "[secret]"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        let secrets = "CI_TOKEN PGPASSWORD db_password API_KEY AWS_ACCESS_KEY_ID MYSQL_PWD KEY_2";
        assert_eq!(secrets.split(' ').find(|name| !is_secret(name, "1")), None);
        let settings = "UCX_IB_PKEY KEY_SIZE NUM_KEYS MAX_TOKENS PASSES RKEY AUTHOR VERIFY";
        assert_eq!(settings.split(' ').find(|name| is_secret(name, "1")), None);
        assert!(is_secret("STORE", "postgres://me:hunter2@db/x"));
        assert!(!is_secret("STORE", "ofi+verbs://host1:7471/a@b"));
    }

    #[test]
    fn a_variable_that_quotes_a_secret_is_withheld_too() {
        let variables = [("A_TOKEN", "hunter2"), ("FLAGS", "-t hunter2"), ("MODE", "fast")];
        let env = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let mut host = Host { env, ..Host::running(Vec::new()) };
        withhold(&mut host);
        assert_eq!(Vec::from_iter(host.env.keys()), ["MODE"]);
        assert_eq!(host.secrets, [("A_TOKEN".into(), 7), ("FLAGS".into(), 10)].into());
    }
}
