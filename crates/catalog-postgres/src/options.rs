//! From an address and libpq's environment to a way of connecting.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use lakecull_core::{Error, Result};
use lakecull_sql::Sources;
use lakecull_tls::Roots;

use crate::login::Login;
use crate::socket::{DEFAULT_FOLDERS, Tcp, default_folder};
use crate::tls::Tls;
use crate::{passfile, service};

const KNOWN: &str = "libpq's, such as host, port, dbname, user, password, service and sslmode, but not those for OAuth, \
                     replication, key logs or SCRAM keys";
const DEFAULT_PORT: u16 = 5432;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Settings that change nothing here. Text always travels as UTF-8; the others tune what is never used, or is refused
/// when a server or a key asks for it.
const WITHOUT_EFFECT: [&str; 7] = [
    "client_encoding",
    "sslcompression",
    "sslpassword",
    "krbsrvname",
    "gsslib",
    "gssdelegation",
    "max_protocol_version",
];

/// Everything that connecting needs. It has no `Debug`, which would print the passwords.
pub(crate) struct Options {
    pub(crate) servers: Vec<Server>,
    pub(crate) shuffles: bool,
    /// For each pass over the servers, an expression that is true on the kind that `target_session_attrs` asks for.
    pub(crate) targets: &'static [Option<&'static str>],
    /// For each server.
    pub(crate) timeout: Duration,
    pub(crate) tcp: Tcp,
    pub(crate) tls: Tls,
    pub(crate) login: Login,
}

/// One entry of the list of hosts.
pub(crate) struct Server {
    /// A name, an IP address or a socket's folder.
    pub(crate) host: String,
    /// Where to connect instead of looking `host` up.
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
    pub(crate) password: String,
}

impl Server {
    pub(crate) fn is_socket(&self) -> bool {
        is_folder(&self.host)
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.host, self.port)
    }
}

fn is_folder(host: &str) -> bool {
    host.starts_with(['/', '@'])
}

pub(crate) fn resolve(mut sources: Sources<'_>) -> Result<Options> {
    service::apply(&mut sources)?;
    sources.in_address(&WITHOUT_EFFECT);
    sources.only("gssencmode", "PGGSSENCMODE", &["disable", "prefer"])?;
    sources.only("min_protocol_version", "PGMINPROTOCOLVERSION", &["3.0"])?;
    let (tcp, tls, login) = (Tcp::resolve(&mut sources)?, Tls::resolve(&mut sources)?, Login::resolve(&mut sources)?);
    let mut servers = servers(&mut sources, &tls)?;
    add_passwords(&mut servers, &mut sources, &login)?;
    // Over TCP libpq ignores it too.
    if sources.get(&["requirepeer"], "PGREQUIREPEER")?.is_some() && servers.iter().any(Server::is_socket) {
        return Err(Error::unsupported(
            "requirepeer or PGREQUIREPEER is set, and lakecull cannot check who runs a socket; connect over TCP with \
             sslmode=verify-full, or unset it",
        ));
    }
    let shuffles = sources.only("load_balance_hosts", "PGLOADBALANCEHOSTS", &["disable", "random"])? == Some("random");
    let targets = targets(sources.get(&["target_session_attrs"], "PGTARGETSESSIONATTRS")?.as_deref())?;
    let timeout = sources.timeout("PGCONNECT_TIMEOUT")?.unwrap_or(DEFAULT_TIMEOUT);
    sources.finish(KNOWN)?;
    Ok(Options { servers, shuffles, targets, timeout, tcp, tls, login })
}

fn servers(sources: &mut Sources<'_>, tls: &Tls) -> Result<Vec<Server>> {
    let lists = [
        sources.get(&["host"], "PGHOST")?,
        sources.get(&["hostaddr"], "PGHOSTADDR")?,
        sources.get(&["port"], "PGPORT")?,
    ];
    let [hosts, addresses, ports] =
        lists.each_ref().map(|list| Vec::from_iter(list.iter().flat_map(|list| list.split(','))));
    let count = hosts.len().max(addresses.len()).max(1);
    if [hosts.len(), addresses.len()].iter().any(|length| ![0, count].contains(length))
        || ![0, 1, count].contains(&ports.len())
    {
        return Err(Sources::invalid(
            "host, hostaddr and port must be lists of one length, though one port can serve all",
        ));
    }
    fn entry<'a>(list: &[&'a str], index: usize) -> Option<&'a str> {
        list.get(index).map(|text| text.trim()).filter(|text| !text.is_empty())
    }
    let server = |index| {
        let port = entry(&ports, if ports.len() == 1 { 0 } else { index }).map_or(Ok(DEFAULT_PORT), str::parse);
        let port = port.map_err(|_| Sources::invalid("port must be a number up to 65535"))?;
        let address = entry(&addresses, index).map(str::parse::<IpAddr>).transpose();
        let address = address.map_err(|_| Sources::invalid("hostaddr must be an IP address"))?;
        let host = match (entry(&hosts, index), address) {
            (Some(host), Some(_)) if !is_folder(host) => host.to_owned(),
            (_, Some(address)) => address.to_string(),
            (Some(host), None) => host.to_owned(),
            // The default socket can be in /tmp, where anyone may listen and no certificate is checked.
            (None, None) => {
                default_folder(port).filter(|_| tls.trust.roots == Roots::Any).unwrap_or("localhost").to_owned()
            }
        };
        Ok(Server { host, address, port, password: String::new() })
    };
    (0..count).map(server).collect()
}

/// As in libpq, an empty password in the address hides PGPASSWORD, but not the password file.
fn add_passwords(servers: &mut [Server], sources: &mut Sources<'_>, login: &Login) -> Result<()> {
    let file = sources.get(&["passfile"], "PGPASSFILE")?.map(PathBuf::from).or_else(|| sources.in_home(".pgpass"));
    let given = sources.secret(&["password"], "PGPASSWORD").filter(|password| !password.is_empty());
    let text = file.filter(|_| given.is_none()).and_then(|file| passfile::read(&file)).unwrap_or_default();
    for server in servers {
        let find = |host| passfile::find(&text, [host, &server.port.to_string(), &login.database, &login.user]);
        // libpq calls its default socket `localhost`, and which folder that is depends on its build.
        let filed =
            find(&server.host).or_else(|| find("localhost").filter(|_| DEFAULT_FOLDERS.contains(&&*server.host)));
        server.password = given.clone().or(filed).unwrap_or_default();
    }
    Ok(())
}

fn targets(attributes: Option<&str>) -> Result<&'static [Option<&'static str>]> {
    const STANDBY: Option<&str> = Some("pg_catalog.pg_is_in_recovery()");
    Ok(match attributes {
        None | Some("any") => &[None],
        Some("read-write") => &[Some("current_setting('transaction_read_only') = 'off'")],
        Some("read-only") => &[Some("current_setting('transaction_read_only') = 'on'")],
        Some("primary") => &[Some("NOT pg_catalog.pg_is_in_recovery()")],
        Some("standby") => &[STANDBY],
        Some("prefer-standby") => &[STANDBY, None],
        Some(_) => {
            return Err(Sources::invalid(
                "target_session_attrs must be any, read-write, read-only, primary, standby or prefer-standby",
            ));
        }
    })
}

#[cfg(test)]
mod tests;
