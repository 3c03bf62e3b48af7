use std::fmt;
use std::net::Ipv6Addr;

use lakecull_core::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::Dialect;

const SECRET_KEYS: [&str; 3] = ["password", "passwd", "sslpassword"];

/// The settings in a server's address: `scheme:key=value key='a value'`, or `scheme://user:password@host:port/db?…`.
///
/// A URL's parts get the keys `user`, `password`, `host`, `port` and `dbname`. No error quotes a value, because a
/// mistake in it can leave a piece of a password anywhere.
#[derive(Clone)]
pub struct Settings {
    pairs: Vec<(String, String)>,
    public: String,
    /// Keys that come straight after a password, and may be the rest of one that lacks its quotes.
    suspect: Vec<String>,
}

impl Settings {
    /// Reads an address.
    pub fn parse(address: &str) -> Result<Self> {
        let (scheme, rest) = address.split_once(':').ok_or_else(|| malformed("it names no kind of database"))?;
        let mut settings = Self { pairs: Vec::new(), public: format!("{scheme}:"), suspect: Vec::new() };
        if address.contains('\0') {
            return Err(malformed("it holds a NUL character"));
        }
        // DuckDB also takes a URL after its own prefix.
        let starts = ["//", "postgres://", "postgresql://", "mysql://", "mysqlx://"];
        let dialect = Dialect::of(address);
        let lacks_scheme = dialect == Dialect::MySql && is_bare_url(rest);
        match starts.into_iter().find(|start| rest.starts_with(start)).or(lacks_scheme.then_some("")) {
            Some(start) => {
                settings.public.push_str(start);
                settings.read_url(&rest[start.len()..])?;
            }
            None => settings.read_keywords(rest, dialect)?,
        }
        let hides_secret = |(key, value): &(String, String)| {
            !SECRET_KEYS.contains(&key.as_str()) && (Self::may_hold_secret(value) || runs_on(key, value))
        };
        if names_secret(&settings.public) || settings.pairs.iter().any(hides_secret) {
            return Err(malformed(
                "a setting seems to hold another, perhaps a password, which messages would show; check the \
                 separators, or give that setting as an environment variable",
            ));
        }
        Ok(settings)
    }

    /// Whether the text looks as if it holds a password or a key, so that no message may repeat it.
    pub fn may_hold_secret(text: &str) -> bool {
        let has_login = |part: &str| part.split_once(':').is_some_and(|(_, rest)| rest.contains('@'));
        names_secret(text) || text.contains("://") || text.contains("-----BEGIN") || text.split('/').any(has_login)
    }

    /// The address without its passwords.
    pub fn public(&self) -> &str {
        &self.public
    }

    /// Removes the setting that goes by these names, and returns its last value unless that is empty.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        self.take_even_if_empty(names).filter(|value| !value.is_empty())
    }

    pub(crate) fn take_even_if_empty(&mut self, names: &[&str]) -> Option<String> {
        self.pairs.extract_if(.., |(key, _)| names.contains(&key.as_str())).last().map(|(_, value)| value)
    }

    pub(crate) fn add_defaults(&mut self, pairs: Vec<(String, String)>) {
        self.pairs.splice(..0, pairs.into_iter().rev());
    }

    /// Refuses any setting that was not taken: ignoring one could mean connecting less safely than was asked.
    pub fn finish(self, known: &str) -> Result<()> {
        let Some((key, _)) = self.pairs.first() else { return Ok(()) };
        let name = if self.suspect.contains(key) { "what follows the password" } else { key };
        Err(malformed(&format!("{name} is not a supported setting; those are {known}")))
    }

    fn push(&mut self, key: String, value: String) {
        if self.pairs.last().is_some_and(|(last, _)| SECRET_KEYS.contains(&last.as_str())) {
            self.suspect.push(key.clone());
        }
        self.pairs.push((key, value));
    }

    fn read_keywords(&mut self, text: &str, dialect: Dialect) -> Result<()> {
        let mut kept = Vec::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let (key, after) = rest.split_once('=').ok_or_else(needs_pairs)?;
            let key = key.trim_end().to_ascii_lowercase();
            if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
                return Err(needs_pairs());
            }
            let (value, after) = split_value(after.trim_start(), dialect)?;
            if !SECRET_KEYS.contains(&key.as_str()) {
                kept.push(&rest[..rest.len() - after.len()]);
            }
            self.push(key, value);
            rest = after.trim_start();
        }
        self.public.push_str(&kept.join(" "));
        Ok(())
    }

    fn read_url(&mut self, text: &str) -> Result<()> {
        let (before_query, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, path) = before_query.split_at(before_query.find('/').unwrap_or(before_query.len()));
        let (login, server) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<&str>, Vec<&str>) = server.split(',').map(host_and_port).unzip();
        // A bare `/` or `?` in a password moves its `@` past the authority.
        let stray_at = path.contains('@') || (query.contains('@') && login.is_empty() && server.contains(':'));
        if stray_at || !ports.concat().bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(malformed(
                "write scheme://user:password@host:port/database, and percent-encode any / ? @ or % within a part",
            ));
        }
        let (host, port) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
        let database = path.trim_start_matches('/');
        let parts = [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", database)];
        // `user:@host` gives an empty password, and `user@host` gives none.
        for (key, value) in
            parts.into_iter().filter(|(key, value)| !value.is_empty() || (*key == "password" && login.contains(':')))
        {
            self.pairs.push((key.to_owned(), decode(value)?));
        }
        self.public.push_str(&format!("{user}{}{server}{path}", if user.is_empty() { "" } else { "@" }));

        let mut separator = '?';
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or_else(|| malformed("after ? write key=value&key=value"))?;
            let key = decode(key)?.to_ascii_lowercase();
            if !SECRET_KEYS.contains(&key.as_str()) {
                self.public.push(std::mem::replace(&mut separator, '&'));
                self.public.push_str(pair);
            }
            // The rest of a password that holds both an `@` and a `?` is followed by the `@` before the host.
            if !SECRET_KEYS.contains(&key.as_str()) && !password.is_empty() && path.is_empty() && query.contains('@') {
                return Err(malformed("percent-encode any / ? @ or % within a part"));
            }
            self.push(key, decode(value)?);
        }
        Ok(())
    }
}

/// Whether the text is a URL without its scheme, such as `ana@db/lake`, which DuckDB takes for MySQL.
fn is_bare_url(text: &str) -> bool {
    let before_query = text.split('?').next().unwrap_or(text);
    !text.is_empty() && !before_query.contains('=') && !before_query.contains(char::is_whitespace)
}

fn host_and_port(server: &str) -> (&str, &str) {
    let (host, port) = server.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((server, ""));
    (host.trim_start_matches('[').trim_end_matches(']'), port)
}

/// Whether a value seems to go on into something else, as in `user=ana:hush` or `dbname=lake;pw=hush`.
fn runs_on(key: &str, value: &str) -> bool {
    let is_ipv6 = |host: &str| host.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
    let is_name = match key {
        "host" if value.contains(',') => return value.split(',').any(|host| runs_on(key, host)),
        "host" => !is_ipv6(value) && !value.starts_with('/'),
        _ => matches!(key, "user" | "dbname" | "database" | "db"),
    };
    let value = percent_decode_str(value).decode_utf8_lossy();
    (is_name && value.contains([':', '='])) || value.split_once([';', '&']).is_some_and(|(_, rest)| rest.contains('='))
}

/// Whether the text assigns to a name such as `password`, however it is spaced, quoted or percent-encoded.
fn names_secret(text: &str) -> bool {
    let mut text = percent_decode_str(text).decode_utf8_lossy().to_ascii_lowercase();
    text.retain(|letter| !letter.is_whitespace() && !matches!(letter, '\\' | '\'' | '"'));
    ["password=", "password:", "passwd=", "pass=", "pwd=", "secret=", "token="].iter().any(|name| text.contains(name))
}

/// Splits off a value as libpq does: bare or in single quotes, and a backslash makes the next character literal.
///
/// DuckDB's rule for MySQL has double quotes, and no escapes in a bare value. Single quotes count there if they close.
fn split_value(text: &str, dialect: Dialect) -> Result<(String, &str)> {
    match (dialect, text.chars().next()) {
        (Dialect::MySql, Some('"')) => split_escaped(&text[1..], Some('"')),
        (Dialect::MySql, first) => {
            let quoted = (first == Some('\'')).then(|| split_escaped(&text[1..], first).ok()).flatten();
            let (bare, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
            Ok(quoted.unwrap_or_else(|| (bare.to_owned(), rest)))
        }
        (_, Some('\'')) => split_escaped(&text[1..], Some('\'')),
        _ => split_escaped(text, None),
    }
}

/// Splits off the text up to a closing quote, or without one up to a space.
fn split_escaped(text: &str, quote: Option<char>) -> Result<(String, &str)> {
    let (mut letters, mut value) = (text.chars(), String::new());
    loop {
        let rest = letters.as_str();
        match letters.next() {
            None if quote.is_some() => return Err(malformed("a quote is not closed")),
            None => return Ok((value, rest)),
            Some('\\') => value.push(letters.next().ok_or_else(|| malformed("it ends in a backslash"))?),
            Some(letter) if Some(letter) == quote => return Ok((value, letters.as_str())),
            Some(letter) if quote.is_none() && letter.is_ascii_whitespace() => return Ok((value, rest)),
            Some(letter) => value.push(letter),
        }
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or_else(|| malformed("a percent-encoded part is not text"))
}

fn needs_pairs() -> Error {
    malformed("write key=value settings with spaces between them, and quote a value that holds a space")
}

fn malformed(why: &str) -> Error {
    Error::invalid(format!("the catalog's address cannot be read: {why}"))
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Settings").field(&self.public).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(address: &str, public: &str, expected: [Option<&str>; 3]) {
        let mut settings = Settings::parse(address).unwrap();
        assert_eq!(settings.public(), public);
        let found = ["host", "dbname", "password"].map(|key| settings.take(&[key]));
        assert_eq!(found.each_ref().map(Option::as_deref), expected);
    }

    #[test]
    fn both_forms_are_read_and_shown_without_the_password() {
        check(
            r"postgres: Host = db password='a \'b' dbname='my lake'",
            "postgres:Host = db dbname='my lake'",
            [Some("db"), Some("my lake"), Some("a 'b")],
        );
        check("postgres://a:p@db/l?options=a@b", "postgres://a@db/l?options=a@b", [Some("db"), Some("l"), Some("p")]);
        check(r#"mysql:password="a b" host=db"#, "mysql:host=db", [Some("db"), None, Some("a b")]);
        check(
            "mysql://ana:p%2F@s@[::1]:3306/l%20k",
            "mysql://ana@[::1]:3306/l%20k",
            [Some("::1"), Some("l k"), Some("p/@s")],
        );
        check(
            "postgres:postgresql:///lake?password=x&host=/run/pg",
            "postgres:postgresql:///lake?host=/run/pg",
            [Some("/run/pg"), Some("lake"), Some("x")],
        );
    }

    #[test]
    fn each_database_has_its_own_quoting() {
        check(r#"postgres:password="a\\b host=db"#, "postgres:host=db", [Some("db"), None, Some(r#""a\b"#)]);
        check(r"mysql:password='a\b host=db", "mysql:host=db", [Some("db"), None, Some(r"'a\b")]);
        check(r#"mysql:password="a\"\\" host='d b'"#, "mysql:host='d b'", [Some("d b"), None, Some(r#"a"\"#)]);
    }

    #[test]
    fn a_url_for_mysql_needs_no_scheme() {
        let parts = [Some("db"), Some("lake"), Some("p")];
        check("mysql:ana:p@db:1/lake?ssl-mode=required", "mysql:ana@db:1/lake?ssl-mode=required", parts);
        check("mysql:mysqlx://ana:p@db/lake", "mysql:mysqlx://ana@db/lake", parts);
    }

    #[test]
    fn a_mistake_is_refused_without_showing_the_password() {
        for address in [
            "postgres:password='hush",
            "postgres:password=a hush",
            "postgres:password=a hush=b",
            "postgres:user= password=hush",
            "postgres:host=db;password=hush",
            "postgres://ana:hush/x@db/lake",
            "postgres://ana:12/hush@db/lake",
            "postgres://ana:12?hush=@db/lake",
            "postgres://ana:hush",
            "postgres:dbname=postgres://ana:hush@db/lake",
            "postgres://ana:p@ss?hush=1@db/lake",
            "postgres://db/lake%20password%3Dhush",
            "postgres://db?dbname=password%253Dhush",
            "postgres:dbname='lake password\t=hush'",
            r"postgres:dbname=lake\ password\=hush",
            "mysql:host=db;Pwd=hush",
            "postgres:user=ana:hush",
            "postgres:host=ana:hush",
            "postgres:host=db,ana:hush",
            "postgres://ana:hush,1/x@db",
            "mysql:ana:hush",
            "mysql:ana:hush=1@db",
            "mysql:password='a hush=b",
            "postgres://ana%3Ahush@db/lake",
            "postgres://ana%253Ahush@db/lake",
            "postgres:dbname=lake;pass=hush",
            "postgres://db/lake&pw=hush",
            "mysql:host=ana:hush@db",
            "postgres:user='-----BEGIN PRIVATE KEY----- hush'",
        ] {
            let error = Settings::parse(address).and_then(|mut settings| {
                settings.take(&["user", "host", "port", "dbname", "password"]);
                settings.finish("host")
            });
            assert!(!format!("{:?}", error.unwrap_err()).contains("hush"), "{address}");
        }
    }
}
