//! Finds credentials by their shape, or by the name that they are given.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// It means nothing to any format or shell.
pub const MARK: &str = "REDACTED";

/// A pattern that is compiled only for a text that holds one of its cues, as most reports hold none.
struct Pattern {
    cues: &'static [&'static str],
    regex: LazyLock<Regex>,
}

impl Pattern {
    fn if_cued(&self, lowercase: &str) -> Option<&Regex> {
        self.cues.iter().any(|cue| lowercase.contains(cue)).then(|| &*self.regex)
    }
}

pub(super) fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the tests run this pattern")
}

/// What stands between `://` and the last `@` before the host. A password may hold `@` or `/`.
static URL_LOGIN: Pattern = Pattern {
    cues: &["@"],
    regex: LazyLock::new(|| compile(r#"://([^\s/"]+|[^\s/:@"]+:[^\s/@"0-9][^\s@"]*)@"#)),
};

#[rustfmt::skip]
static KNOWN_SHAPE: Pattern = Pattern {
    cues: &[
        "hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "akia", "asia", "sk-",
        "nvapi-", "xox", "pypi-age", "aiza", "eyj", "wandb_v1_", "private key",
    ],
    regex: LazyLock::new(|| {
        compile(
            r"(?x) (?-u:\b) (?:
                (?:hf|gh[pousr])_[A-Za-z0-9]{16,}
              | (?:AKIA|ASIA)[A-Z0-9]{16}
              | (?:github_pat_|glpat-|nvapi-|xox[abprs]-|pypi-AgE|AIza|wandb_v1_)[A-Za-z0-9_-]{16,}
              | sk-(?:(?:proj|ant|or|svcacct|admin|live|test)-[A-Za-z0-9_-]{16,}|[A-Za-z0-9]{16}[A-Za-z0-9_-]*)
              | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*
            )
            | -----BEGIN[A-Z\x20]*PRIVATE\x20KEY-----(?s:.*?)(?:-----END[A-Z\x20]*-----|\z)",
        )
    }),
};

/// Where the text before says that a credential follows: HTTP headers, conda channels, curl and docker.
static ANNOUNCED: Pattern = Pattern {
    cues: &["bearer", "authorization", "/t/", "curl ", "login "],
    regex: LazyLock::new(|| {
        compile(
            r#"(?x)
              ((?i-u:authorization)["']?\s*[:=]\s*["']?(?:[A-Za-z]+\x20+)?) [A-Za-z0-9._~+/=-]{8,}
            | ((?:Bearer|BEARER)\x20+) [A-Za-z]*[0-9._~+/=-][A-Za-z0-9._~+/=-]{4,}
            | ((?i-u:bearer)\x20+) [A-Za-z0-9._~+/=-]{16,}
            | (://[^\s/]+/t/) [A-Za-z0-9]{2}-[0-9a-f]{8}-[0-9a-f-]{27}
            | (curl\x20(?:[^\n|;]*\x20)?(?:-u|--user)[\x20=]?["']?) [^\s:"']+:[^\s"']+
            | (login\x20(?:[^\n|;]*\x20)?-p\x20["']?) [^\s"']+"#,
        )
    }),
};

/// `NAME=`, `"name": ` or `--name `, for a name that may be a credential's.
static SETTING: Pattern = Pattern {
    cues: &["token", "key", "secret", "pass", "_pwd", "credential", "sig=", "signature=", "auth"],
    regex: LazyLock::new(|| {
        compile(
            r#"(?x) (?<name>[A-Za-z0-9_.-]*
                (?i-u:token|key|key_id|secret|pass(?:word|wd|phrase)?|_pwd|credentials?|sig|signature|auth))
              (?<sign>\\?["']?\]?\x20*[=:]\x20*|\x20+)"#,
        )
    }),
};

/// Words that make a `token` a language model's.
const MODEL_TOKENS: &[&str] = &[
    "add", "audio", "bos", "class", "cls", "end", "eod", "eos", "eot", "first", "image", "last", "mask",
    "max", "min", "new", "next", "num", "pad", "padding", "per", "sep", "special", "start", "stop", "unk",
    "video",
];
/// Words that make a `key` a credential.
const SECRET_KEYS: &[&str] = &[
    "access",
    "account",
    "api",
    "app",
    "auth",
    "encryption",
    "license",
    "master",
    "ngc",
    "openai",
    "private",
    "secret",
    "signing",
    "wandb",
];
/// Values that say that there is no secret, or only stand for one.
const PLACEHOLDERS: &[&str] = &["", "none", "null", "true", "false", "value", "...", "***"];

pub fn may_hold_any(text: &str) -> bool {
    let lowercase = text.to_ascii_lowercase();
    let mut cues =
        [&URL_LOGIN, &KNOWN_SHAPE, &ANNOUNCED, &SETTING].into_iter().flat_map(|pattern| pattern.cues);
    cues.any(|cue| lowercase.contains(cue))
}

pub fn without_secrets(text: &str) -> Cow<'_, str> {
    let lowercase = text.to_ascii_lowercase();
    let mut text = Cow::from(text);
    let mut replace = |pattern: &Pattern, with: fn(&Captures) -> String| {
        if let Some(regex) = pattern.if_cued(&lowercase) {
            text = regex.replace_all(&text, with).into_owned().into();
        }
    };
    replace(&URL_LOGIN, |found| format!("://{}@", if &found[1] == "git" { "git" } else { MARK }));
    replace(&KNOWN_SHAPE, |_| MARK.to_owned());
    replace(&ANNOUNCED, |found| {
        found.iter().skip(1).flatten().map(|lead| lead.as_str()).chain([MARK]).collect()
    });
    match SETTING.if_cued(&lowercase) {
        Some(regex) => without_settings(regex, &text).into(),
        None => text,
    }
}

fn without_settings(regex: &Regex, text: &str) -> String {
    let (mut clean, mut copied) = (String::new(), 0);
    for found in regex.captures_iter(text) {
        let whole = found.get_match();
        if whole.start() < copied {
            continue;
        }
        let (name, sign) = (&found["name"], found["sign"].trim());
        let in_query = text[..whole.start()].ends_with(['?', '&']) && sign == "=";
        let (quote, value) = value_at_start(&text[whole.end()..], in_query);
        let is_given = match sign {
            "" => name.starts_with("--") && !value.starts_with('-'),
            // Prose has colons too: `unexpected token: foo`.
            ":" => {
                name.contains(['_', '-']) || name.to_lowercase().starts_with("pass") || looks_random(value)
            }
            _ => true,
        };
        let signs_url = in_query && !is_placeholder(value);
        if is_given && !value.starts_with(['=', ':']) && (signs_url || is_secret_setting(name, value)) {
            clean.push_str(&text[copied..whole.end() + quote]);
            clean.push_str(MARK);
            copied = whole.end() + quote + value.len();
        }
    }
    clean + &text[copied..]
}

/// The length of the opening quote, and the value after it.
fn value_at_start(text: &str, in_query: bool) -> (usize, &str) {
    let line = text.lines().next().unwrap_or_default();
    let quote = ["\"", "'", "\\\""].into_iter().find(|quote| line.starts_with(quote));
    let ends = |c: char| c.is_whitespace() || "\"'`".contains(c) || (in_query && c == '&');
    match quote {
        Some(quote) => (quote.len(), line[quote.len()..].split(quote).next().unwrap_or_default()),
        None => (0, line.split(ends).next().unwrap_or_default().trim_end_matches([',', ';', ')', '}'])),
    }
}

fn looks_random(value: &str) -> bool {
    value.len() >= 12 && value.contains(|c: char| c.is_ascii_digit()) && !value.contains(['.', '/', ':'])
}

fn is_placeholder(value: &str) -> bool {
    let variable = value.strip_prefix('$').map(|name| name.trim_start_matches(['{', '(']));
    PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(value))
        || variable.is_some_and(|name| !name.contains(|c: char| c.is_ascii_lowercase()))
        || value.starts_with(MARK)
        || value.starts_with('<')
}

/// Whether a variable, option or field of this name holds a credential.
pub fn is_secret_setting(name: &str, value: &str) -> bool {
    let lowercase = name.to_ascii_lowercase();
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
    let word_before = |ending: &str| {
        lowercase.strip_suffix(ending)?.trim_end_matches(['_', '-', '.']).rsplit(['_', '-', '.']).next()
    };
    let is_secret = if let Some(word) = word_before("token") {
        !MODEL_TOKENS.contains(&word)
    } else if let Some(word) = word_before("key").or(word_before("key_id")) {
        is_variable || SECRET_KEYS.contains(&word) || (word.is_empty() && looks_random(value))
    } else {
        let always = ["secret", "password", "passwd", "passphrase", "credential", "credentials"];
        always.iter().any(|ending| lowercase.ends_with(ending))
            || (is_variable && ["_pass", "_pwd", "_auth"].iter().any(|ending| lowercase.ends_with(ending)))
    };
    is_secret && !is_placeholder(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_their_surroundings_stay() {
        let tail = "a1B2c3D4e5F6g7H8i9J0";
        let cases = [
            ("pip install -i https://{}@example.com/simple x", "bob:p@ss".to_owned()),
            ("https://{}@example.com/a@v1", "bob:pa/ss".to_owned()),
            ("git+https://{}@example.com/a.git@main", tail.to_owned()),
            ("using {}, and", format!("hf_{tail}")),
            ("'{}'", format!("ghp_{tail}")),
            ("id {}", format!("AKIA{}", "A1".repeat(8))),
            ("({})", format!("sk-proj-{tail}")),
            ("error: HF_TOKEN={} python x.py", "abc".to_owned()),
            ("KEY={} x", "abc".to_owned()),
            ("X=-DMY_KEY={}", "a&b<c".to_owned()),
            ("PGPASSWORD='{}' psql", "two words".to_owned()),
            ("--token {} --fast", "abc".to_owned()),
            ("--password={}", "$ecret".to_owned()),
            ("--api-key \"{}\"", "a b".to_owned()),
            ("{'api_key': '{}', 'lr': 1}", "abc".to_owned()),
            ("os.environ['HF_TOKEN'] = '{}'", "abc".to_owned()),
            ("Namespace(hub_token='{}', lr=1)", "abc".to_owned()),
            ("password: {}", "hunter2".to_owned()),
            ("-H 'Authorization: Basic {}'", "Ym9iOnB3ZA==".to_owned()),
            ("sent Bearer {} to", "abc.def123".to_owned()),
            ("https://example.com/a?X-Amz-Signature={}&b=1", tail.to_owned()),
            (
                "https://example.com/t/{}/linux-64",
                format!("ab-{}", ["01234567", "89ab", "cdef", "0123", "456789abcdef"].join("-")),
            ),
            ("curl -s -u {} https://example.com", "bob:pw".to_owned()),
            ("docker login -u x -p {} example.com", "pw".to_owned()),
        ];
        for (template, secret) in cases {
            let clean = template.replace("{}", MARK);
            assert_eq!(without_secrets(&template.replace("{}", &secret)), clean);
            assert_eq!(without_secrets(&clean), clean);
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let texts = [
            "--tokenizer-type X --max-tokens 5 --eos-token '</s>' --input-key text --token --fast",
            "pad_token=[PAD] eos_token_id=2 TOKENIZERS_PARALLELISM=false ms_per_token=3 use_auth_token=True",
            "KeyError: 'lr'; unexpected key: model.layers.0.weight; sorted(x, key=len); expected token: foo",
            "timed out waiting for key: store_based_barrier_key:1",
            "hf_hub_download disk-usage-of-the-whole-cluster sk-learn-compatible-estimator PWD=/work",
            "git+ssh://git@example.com/a.git@v1 https://example.com:8080/a@b torch@2.1",
            "--assume KEY=VALUE, HF_TOKEN=$HF_TOKEN, if token == other, Token::new, the bearer of news",
            "forward pass: failed; bypass=1; signature: (int) -> int",
        ];
        texts.into_iter().for_each(|text| assert_eq!(without_secrets(text), text));
    }

    #[test]
    fn no_built_in_advice_looks_like_a_secret() {
        for rule in crate::rules::Database::built_in().rules() {
            let advice = rule.fix.iter().flat_map(|fix| fix.say.iter().chain(&fix.run));
            for text in advice.chain(&rule.sources).chain(&rule.confirm).chain([&rule.title, &rule.why]) {
                assert_eq!(without_secrets(text), **text);
            }
        }
    }
}
