//! The connection that is made when the driver's own TLS will not do.
//!
//! MySQL starts TLS in the middle of its login. The driver logs in to a relay as if there were no TLS, and the relay
//! makes up the difference.

use lakecull_tls::{Relay, Roots, Stream, Trust, Versions};
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlSslMode};
use sqlx::{ConnectOptions, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const SOCKET: &str = "mysql";
/// The flag `CLIENT_SSL`, which is in the second byte of the capabilities.
const SSL_FLAG: u8 = 0x08;
/// A request for TLS is this much of the start of the client's login packet.
const SSL_REQUEST_LENGTH: usize = 32;

// The first byte of a packet from the server.
const MORE_DATA: u8 = 0x01;
const SWITCH_PLUGIN: u8 = 0xfe;
const ERROR: u8 = 0xff;
/// After [`MORE_DATA`], `caching_sha2_password` asks for the password itself.
const FULL_AUTHENTICATION: u8 = 0x04;

/// Logs in by the driver alone where that serves, since the relay needs a socket and copies every byte.
pub(crate) async fn connect(
    options: &MySqlConnectOptions,
    password: &str,
    trust: &Trust,
) -> Result<MySqlConnection, Error> {
    let is_disabled = matches!(options.get_ssl_mode(), MySqlSslMode::Disabled);
    if !is_disabled && (matches!(trust.roots, Roots::Named(_)) || trust.versions != Versions::Both) {
        return through_relay(options, password, trust).await;
    }
    match options.connect().await {
        // The driver reads no certificate of version 1, the server's or the client's, even one that it need not check.
        Err(error) if error.to_string().contains("UnsupportedCertVersion") => {
            through_relay(options, password, trust).await
        }
        outcome => outcome,
    }
}

/// Logs in, but only once the server has shown a certificate that `trust` accepts.
async fn through_relay(options: &MySqlConnectOptions, password: &str, trust: &Trust) -> Result<MySqlConnection, Error> {
    let server: Box<dyn Stream> = match options.get_socket() {
        Some(socket) => lakecull_tls::connect_socket(socket).await?,
        None => {
            let server = TcpStream::connect((options.get_host(), options.get_port())).await?;
            server.set_nodelay(true)?;
            Box::new(server)
        }
    };
    let relay = Relay::new(SOCKET)?;
    let relayed = options.clone().ssl_mode(MySqlSslMode::Disabled).socket(relay.folder().join(SOCKET));
    let forwarding = async {
        let mut driver = relay.accept().await?;
        let mut server = start_tls(&mut driver, server, trust, options.get_host()).await?;
        authenticate(&mut driver, &mut server, password).await?;
        lakecull_tls::forward(driver, server);
        Ok(())
    };
    let (connection, ()) = tokio::try_join!(relayed.connect(), forwarding)?;
    Ok(connection)
}

/// Passes the server's greeting to the driver, and the driver's answer back over TLS.
async fn start_tls(
    driver: &mut dyn Stream,
    mut server: Box<dyn Stream>,
    trust: &Trust,
    host: &str,
) -> Result<Box<dyn Stream>, Error> {
    let (sequence, greeting) = read_packet(&mut server).await?;
    // The driver reports a greeting that is an error, such as "too many connections", and so ends the login.
    if greeting.first() != Some(&ERROR) && !offers_tls(&greeting) {
        return Err(Error::Tls("server does not support TLS".into()));
    }
    write_packet(driver, sequence, &greeting).await?;
    let (_, mut login) = read_packet(driver).await?;
    if login.len() < SSL_REQUEST_LENGTH {
        return Err(Error::Protocol("the driver's login packet is too short".to_owned()));
    }
    login[1] |= SSL_FLAG;
    write_packet(&mut server, 1, &login[..SSL_REQUEST_LENGTH]).await?;
    let mut server = trust.handshake(server, host).await?.stream;
    // The driver numbers each later packet after the one that it answers, so only this one needs a new number.
    write_packet(&mut server, 2, &login).await?;
    Ok(server)
}

/// A greeting holds the server's version up to a NUL, 13 other bytes, and then the capabilities.
fn offers_tls(greeting: &[u8]) -> bool {
    let capabilities = greeting.iter().position(|byte| *byte == 0).map(|nul| nul + 14);
    capabilities.and_then(|start| greeting.get(start + 1)).is_some_and(|flags| flags & SSL_FLAG != 0)
}

/// Passes packets on until the server has accepted or refused the login.
async fn authenticate(driver: &mut dyn Stream, server: &mut dyn Stream, password: &str) -> Result<(), Error> {
    loop {
        let (sequence, packet) = read_packet(server).await?;
        let wants_password = match packet.as_slice() {
            [MORE_DATA, FULL_AUTHENTICATION] => true,
            [SWITCH_PLUGIN, plugin @ ..] => plugin.starts_with(b"sha256_password\0"),
            _ => false,
        };
        // Over TLS the server expects the bare password, where the driver would ask for an RSA key to encrypt it with.
        if wants_password {
            write_packet(server, sequence.wrapping_add(1), format!("{password}\0").as_bytes()).await?;
            continue;
        }
        write_packet(driver, sequence, &packet).await?;
        match packet.first() {
            Some(&MORE_DATA) => {}
            Some(&SWITCH_PLUGIN) => {
                let (sequence, answer) = read_packet(driver).await?;
                write_packet(server, sequence, &answer).await?;
            }
            _ => return Ok(()),
        }
    }
}

/// A packet's sequence number and payload.
async fn read_packet(stream: &mut dyn Stream) -> Result<(u8, Vec<u8>), Error> {
    let [low, middle, high, sequence] = stream.read_u32_le().await?.to_le_bytes();
    let mut payload = vec![0; u32::from_le_bytes([low, middle, high, 0]) as usize];
    stream.read_exact(&mut payload).await?;
    Ok((sequence, payload))
}

async fn write_packet(stream: &mut dyn Stream, sequence: u8, payload: &[u8]) -> Result<(), Error> {
    let [low, middle, high, ..] = payload.len().to_le_bytes();
    stream.write_all(&[&[low, middle, high, sequence], payload].concat()).await?;
    Ok(stream.flush().await?)
}
