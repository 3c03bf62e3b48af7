//! Turns a store's error into words that are safe to print.

use std::error::Error;

/// Shorter values would match ordinary words.
const SHORTEST_SECRET: usize = 6;

/// Describes the error and its root cause, without the secrets.
pub(crate) fn describe(error: &(dyn Error + 'static), secrets: &[String]) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(Some(error), |&error| error.source()).last().map(ToString::to_string);
    if let Some(root) = root.filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST_SECRET) {
        text = text.replace(secret, "***");
    }
    summarise_reply(&text).split_whitespace().map(without_url_secrets).collect::<Vec<_>>().join(" ")
}

/// Keeps only the code and message of an XML reply: S3 echoes the signed request, with its session token.
fn summarise_reply(text: &str) -> String {
    let Some((before, reply)) = text.split_once("<?xml").or_else(|| text.split_once("<Error")) else {
        return text.to_owned();
    };
    let element = |name: &str| Some(reply.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    format!("{before}{}", ["Code", "Message"].into_iter().filter_map(element).collect::<Vec<_>>().join(": "))
}

/// Drops a URL's user, password and query, where a signature can travel.
fn without_url_secrets(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let rest = rest.split('?').next().unwrap_or(rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, expected: &str) {
        assert_eq!(describe(&std::io::Error::other(text), &["hunter2".to_owned()]), expected);
    }

    #[test]
    fn secrets_go_and_causes_stay() {
        check("the key hunter2 is bad", "the key *** is bad");
        check("GET https://me:pw@host/a@b?sig=abc failed", "GET https://host/a@b failed");
        check(
            "403: <?xml?>\n<Error><Code>InvalidToken</Code><Message>No good</Message><Token-0>abc</Token-0></Error>",
            "403: InvalidToken: No good",
        );
    }
}
