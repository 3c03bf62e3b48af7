//! From the first message on a connection to the server's readiness for a query.

use std::io;

use fallible_iterator::FallibleIterator;
use lakecull_core::Result;
use lakecull_sql::{ErrorClass, Sources, SqlError};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::backend::{AuthenticationSaslBody, Message};
use postgres_protocol::message::frontend;

use crate::wire::{Refusal, Wire, lost, not_postgres};

const SCRAM: &str = "scram-sha-256";
/// The ways to authenticate, by their names in `require_auth`.
const METHODS: [&str; 7] = ["none", "password", "md5", SCRAM, "gss", "sspi", "oauth"];

/// Who logs in, and which ways of proving it are acceptable.
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) database: String,
    application: String,
    server_options: Option<String>,
    methods: Vec<&'static str>,
    binding: Binding,
}

/// Whether SCRAM also proves that the TLS connection ends at the server that knows the password.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Disable,
    Prefer,
    Require,
}

/// Why a server did not let the client in.
pub(crate) enum Failure {
    Io(io::Error),
    Refused(Refusal),
    /// The client would not go on.
    Declined(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Failure {
    pub(crate) fn error(&self) -> SqlError {
        match self {
            // A certificate or a file that was turned down will be turned down again.
            Self::Io(error) if matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput) => {
                SqlError::new(ErrorClass::Other, error.to_string())
            }
            Self::Io(error) => lost(error),
            Self::Refused(refusal) => refusal.error(),
            Self::Declined(why) => SqlError::new(ErrorClass::Other, why),
        }
    }
}

impl Login {
    pub(crate) fn resolve(sources: &mut Sources<'_>) -> Result<Self> {
        let user = sources.get(&["user"], "PGUSER")?.or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| Sources::invalid("a user must be named, since this one has no login name"))?;
        let database = sources.get(&["dbname"], "PGDATABASE")?.unwrap_or_else(|| user.clone());
        let fallback = sources.in_address(&["fallback_application_name"]);
        let application = sources.get(&["application_name"], "PGAPPNAME")?.or(fallback).unwrap_or("lakecull".into());
        // No message shows these, and they may well hold a token.
        let server_options = sources.secret(&["options"], "PGOPTIONS").filter(|options| !options.is_empty());
        let methods = allowed_methods(sources.get(&["require_auth"], "PGREQUIREAUTH")?.as_deref())?;
        let binding = match sources.get(&["channel_binding"], "PGCHANNELBINDING")?.as_deref() {
            Some("disable") => Binding::Disable,
            None | Some("prefer") => Binding::Prefer,
            Some("require") => Binding::Require,
            Some(_) => return Err(Sources::invalid("channel_binding must be disable, prefer or require")),
        };
        Ok(Self { user, database, application, server_options, methods, binding })
    }

    /// `end_point` is the channel binding of the connection's TLS.
    pub(crate) async fn log_in(
        &self,
        wire: &mut Wire,
        password: &str,
        end_point: Option<Vec<u8>>,
    ) -> Result<(), Failure> {
        // PgBouncer turns down most other settings here. These override what `options` or the server would choose.
        let mut parameters = vec![
            ("user", self.user.as_str()),
            ("database", &self.database),
            ("application_name", &self.application),
            ("client_encoding", "UTF8"),
            ("DateStyle", "ISO, MDY"),
            ("TimeZone", "UTC"),
        ];
        parameters.extend(self.server_options.as_deref().map(|options| ("options", options)));
        wire.send(|message| frontend::startup_message(parameters, message)).await?;

        match answer(wire).await? {
            Message::AuthenticationOk => self.permit("none", password)?,
            request => {
                self.authenticate(wire, request, password, end_point).await?;
                let Message::AuthenticationOk = answer(wire).await? else { return Err(not_postgres().into()) };
            }
        }
        while !matches!(answer(wire).await?, Message::ReadyForQuery(_)) {}
        Ok(())
    }

    async fn authenticate(
        &self,
        wire: &mut Wire,
        request: Message,
        password: &str,
        end_point: Option<Vec<u8>>,
    ) -> Result<(), Failure> {
        let proof = match request {
            Message::AuthenticationCleartextPassword => {
                self.permit("password", password).map(|()| password.to_owned())?
            }
            Message::AuthenticationMd5Password(body) => {
                self.permit("md5", password)?;
                md5_hash(self.user.as_bytes(), password.as_bytes(), body.salt())
            }
            Message::AuthenticationSasl(offer) => return self.scram(wire, &offer, password, end_point).await,
            _ => return Err(unsupported_method()),
        };
        Ok(wire.send(|message| frontend::password_message(proof.as_bytes(), message)).await?)
    }

    async fn scram(
        &self,
        wire: &mut Wire,
        offer: &AuthenticationSaslBody,
        password: &str,
        end_point: Option<Vec<u8>>,
    ) -> Result<(), Failure> {
        let offered: Vec<&str> = offer.mechanisms().collect()?;
        let (mechanism, binding) = match end_point.filter(|_| self.binding != Binding::Disable) {
            Some(hash) if offered.contains(&SCRAM_SHA_256_PLUS) => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
            }
            _ if self.binding == Binding::Require => return Err(unbound()),
            _ if !offered.contains(&SCRAM_SHA_256) => return Err(unsupported_method()),
            // This tells the server that the client could have bound, so that it notices if its offer was cut short.
            Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        self.permit(SCRAM, password)?;
        let mut scram = ScramSha256::new(password.as_bytes(), binding);
        wire.send(|message| frontend::sasl_initial_response(mechanism, scram.message(), message)).await?;
        let Message::AuthenticationSaslContinue(challenge) = answer(wire).await? else {
            return Err(not_postgres().into());
        };
        scram.update(challenge.data())?;
        wire.send(|message| frontend::sasl_response(scram.message(), message)).await?;
        let Message::AuthenticationSaslFinal(proof) = answer(wire).await? else { return Err(not_postgres().into()) };
        Ok(scram.finish(proof.data())?)
    }

    /// Fails before anything is sent, if the server's choice of method will not do.
    fn permit(&self, method: &str, password: &str) -> Result<(), Failure> {
        if !self.methods.contains(&method) {
            Err(Failure::Declined(format!("the server authenticates by {method}, which require_auth does not allow")))
        } else if self.binding == Binding::Require && method != SCRAM {
            Err(unbound())
        } else if password.is_empty() && method != "none" {
            Err(Failure::Declined(format!(
                "the server wants a password for {}; give it in PGPASSWORD or ~/.pgpass",
                self.user
            )))
        } else {
            Ok(())
        }
    }
}

async fn answer(wire: &mut Wire) -> Result<Message, Failure> {
    match wire.receive().await? {
        Message::ErrorResponse(body) => Err(Failure::Refused(Refusal::read(&body))),
        message => Ok(message),
    }
}

fn unbound() -> Failure {
    Failure::Declined("channel_binding is required, which needs SCRAM over TLS with an RSA or ECDSA certificate".into())
}

fn unsupported_method() -> Failure {
    let why = "the server wants GSSAPI, SSPI or OAuth, which lakecull lacks; have pg_hba.conf take a password or a \
               certificate for this user";
    Failure::Declined(why.to_owned())
}

/// Reads `require_auth`, which lists either the methods that are allowed or, each behind a `!`, those that are not.
fn allowed_methods(list: Option<&str>) -> Result<Vec<&'static str>> {
    let Some(list) = list else { return Ok(METHODS.to_vec()) };
    let forbids = list.starts_with('!');
    let named = list.split(',').map(|name| if forbids { name.strip_prefix('!') } else { Some(name) });
    let named: Option<Vec<&str>> = named.map(|name| name.filter(|name| METHODS.contains(name))).collect();
    let expected = format!("require_auth must list some of {}, with a ! before all or none", METHODS.join(", "));
    let named = named.ok_or_else(|| Sources::invalid(&expected))?;
    Ok(METHODS.into_iter().filter(|method| named.contains(method) != forbids).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn require_auth_lists_what_is_allowed_or_what_is_not() {
        assert_eq!(allowed_methods(Some("md5,none")).unwrap(), ["none", "md5"]);
        assert_eq!(allowed_methods(Some("!password,!none,!md5")).unwrap(), [SCRAM, "gss", "sspi", "oauth"]);
        for list in ["md5,!none", "!md5,none", "scram", "md5,"] {
            assert!(allowed_methods(Some(list)).is_err(), "{list}");
        }
    }
}
