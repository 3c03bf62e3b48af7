use lakecull_sql::Settings;

use super::*;
use crate::tls::Mode;

fn options(address: &str, variables: &[(&str, &str)]) -> Result<Options> {
    let environment = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    resolve(Sources::with_environment(Settings::parse(address)?, &environment))
}

#[track_caller]
fn refusal(address: &str, variables: &[(&str, &str)]) -> String {
    options(address, variables).err().unwrap().to_string()
}

#[track_caller]
fn servers(address: &str, variables: &[(&str, &str)]) -> Vec<String> {
    options(address, variables).unwrap().servers.iter().map(Server::to_string).collect()
}

#[test]
fn the_address_wins_over_the_environment() {
    let found = options("postgres:host=db user=ana", &[("PGHOST", "other"), ("PGPORT", "6432")]).unwrap();
    assert_eq!((found.servers[0].to_string().as_str(), found.login.database.as_str()), ("db port 6432", "ana"));
}

#[test]
fn hosts_and_ports_are_lists() {
    assert_eq!(servers("postgres:host=a,::1 port=1", &[]), ["a port 1", "::1 port 1"]);
    assert_eq!(servers("postgres://a:1,[::1],%2Frun:3/lake", &[]), ["a port 1", "::1 port 5432", "/run port 3"]);
    assert_eq!(servers("postgres://a,b/lake", &[("PGPORT", "7")]), ["a port 7", "b port 7"]);
    assert!(refusal("postgres:host=a,b,c port=1,2", &[]).contains("one length"));
    assert_eq!(servers("postgres:hostaddr=127.0.0.1", &[("PGHOST", "/run/postgresql")]), ["127.0.0.1 port 5432"]);
}

#[test]
fn tls_is_never_weaker_than_was_asked() {
    let system = options("postgres://db/lake?sslrootcert=system", &[]).unwrap().tls;
    assert!(system.mode == Mode::VerifyFull && system.trust.roots == Roots::System && system.trust.checks_host);
    for mode in ["allow", "prefer", "require", "verify-ca", "verify-full"] {
        let Options { servers, tls, .. } = options("postgres:sslrootcert=ca.pem", &[("PGSSLMODE", mode)]).unwrap();
        assert_eq!((servers[0].host.as_str(), tls.trust.checks_host), ("localhost", mode == "verify-full"));
        assert_eq!(tls.trust.roots, Roots::Named(vec!["ca.pem".into()]));
    }
    assert_eq!(options("postgres://db?ssl=true", &[("PGSSLMODE", "disable")]).unwrap().tls.mode, Mode::Require);
    assert_eq!(options("postgres://db", &[("PGREQUIRESSL", "1")]).unwrap().tls.mode, Mode::Require);
    assert!(refusal("postgres:sslmode=verify-ca", &[]).contains("needs sslrootcert"));
    assert!(refusal("postgres:sslmode=require sslrootcert=system", &[]).contains("verify-full"));
    assert!(refusal("postgres:sslmode=verify-full", &[("PGSSLCRL", "list.pem")]).contains("needs sslrootcert"));
    assert!(refusal("postgres:", &[("PGSSLMODE", "requre")]).contains("sslmode must be"));
    assert!(refusal("postgres:sslnegotiation=direct", &[]).contains("sslmode=require"));
}

#[test]
fn a_safeguard_that_cannot_be_given_is_refused_by_name() {
    for (key, variable, value) in [
        ("gssencmode", "PGGSSENCMODE", "require"),
        ("sslcertmode", "PGSSLCERTMODE", "require"),
        ("requirepeer", "PGREQUIREPEER", "postgres"),
        ("min_protocol_version", "PGMINPROTOCOLVERSION", "3.2"),
        ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", "TLSv1.1"),
    ] {
        assert!(refusal("postgres:host=/run", &[(variable, value)]).contains(variable));
        assert!(refusal(&format!("postgres:host=/run {key}={value}"), &[]).contains(key));
    }
}

#[test]
fn the_files_in_the_home_folder_are_used() {
    let home = tempfile::tempdir().unwrap();
    let names = ["root.crt", "root.crl", "postgresql.crt", "postgresql.key"];
    let files = names.map(|name| home.path().join(".postgresql").join(name));
    std::fs::create_dir(home.path().join(".postgresql")).unwrap();
    files.iter().for_each(|file| std::fs::write(file, "").unwrap());
    let trust = |address| options(address, &[("HOME", home.path().to_str().unwrap())]).unwrap().tls.trust;
    let (found, [roots, list, certificate, key]) = (trust("postgres:host=db sslmode=require"), files);
    assert_eq!((found.roots, found.revocations), (Roots::Named(vec![roots]), vec![list]));
    assert_eq!((found.certificate, found.key), (Some(certificate), Some(key)));
    assert_eq!(trust("postgres:host=db sslcertmode=disable").certificate, None);
}

#[test]
fn the_password_file_is_matched_on_host_port_database_and_user() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = b"# caf\xe9\r\ndb:5432:other:ana:no\r\ndb:*:lake:ana:ye\\:s\r\n/a:*:*:*:own\nlocalhost:*:*:*:local\n";
    std::fs::write(&file, lines).unwrap();
    let variables = [("PGPASSFILE", file.path().to_str().unwrap())];
    let passwords =
        |address| Vec::from_iter(options(address, &variables).unwrap().servers.into_iter().map(|one| one.password));
    assert_eq!(passwords("postgres:host=db,/a,/tmp,/b,far user=ana dbname=lake"), ["ye:s", "own", "local", "", ""]);
    assert_eq!(passwords("postgres://bo@db/lake"), [""]);
}

#[test]
fn a_service_yields_to_the_address_and_overrides_the_environment() {
    let folder = tempfile::tempdir().unwrap();
    let own =
        "[lakes]\nport=1\n\n# ours\n[lake]\n host=db\nhost=later\nuser=bo\npassword=a 'b=\n[bad]\npassword hush=x\n";
    std::fs::write(folder.path().join(".pg_service.conf"), own).unwrap();
    std::fs::write(folder.path().join("pg_service.conf"), "[lake]\nport=2\n[shared]\nhost=far\n").unwrap();
    let folder = folder.path().to_str().unwrap();
    let variables =
        [("HOME", folder), ("PGSYSCONFDIR", folder), ("PGHOST", "other"), ("PGPORT", "3"), ("PGSERVICE", "shared")];
    let Options { servers: found, login, .. } = options("postgres://ana@?service=lake", &variables).unwrap();
    assert_eq!([&found[0].to_string(), &found[0].password, &login.user], ["db port 3", "a 'b=", "ana"]);
    assert_eq!(servers("postgres:", &variables), ["far port 3"]);
    assert!(refusal("postgres:service=none", &variables).contains("not defined in"));
    assert!(refusal("postgres:service=bad", &variables).ends_with("line 11 is not key=value"));
}

#[test]
fn no_message_holds_a_password() {
    assert!(!format!("{:?}", crate::connector("postgres://ana:hush@db/lake").unwrap()).contains("hush"));
    assert!(!refusal("postgres:", &[("PGDATABASE", "dbname=lake password=hush")]).contains("hush"));
}
