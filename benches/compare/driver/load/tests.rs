use std::io::Read;
use std::net::UdpSocket;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

/// Sends one batch of 144 bytes to a server that echoes it after `tamper` has been at it.
fn exchange(tamper: impl FnOnce(&mut Vec<u8>) + Send + 'static) -> Result<()> {
    let server = compare::listen(ANY_PORT)?;
    let address = server.local_addr()?;
    let echo = thread::spawn(move || {
        let ((mut stream, _), mut bytes) = (server.accept()?, vec![0; 144]);
        stream.read_exact(&mut bytes)?;
        tamper(&mut bytes);
        stream.write_all(&bytes)
    });
    let script = Script::new(traffic(Wire::Length, 32, 1, 4));
    let outcome = Crowd::connect(&script, address, compare::listen(ANY_PORT)?).map(drop);
    echo.join().unwrap().unwrap();
    outcome
}

fn complaint(tamper: impl FnOnce(&mut Vec<u8>) + Send + 'static) -> String {
    exchange(tamper).unwrap_err().to_string()
}

#[test]
fn a_true_echo_passes() {
    exchange(|_| ()).unwrap();
}

#[test]
fn a_wrong_byte_is_caught_wherever_it_is() {
    for position in 0..144 {
        assert_eq!(complaint(move |bytes| bytes[position] ^= 1), "wrong reply on connection 0");
    }
}

#[test]
fn reordered_surplus_and_missing_replies_are_caught() {
    assert_eq!(complaint(|bytes| bytes.rotate_left(36)), "wrong reply on connection 0");
    assert_eq!(complaint(|bytes| bytes.push(0)), "wrong reply on connection 0");
    assert_eq!(complaint(|bytes| bytes.truncate(143)), "connection 0 was closed");
}

/// Like `exchange`, over TLS, with a batch of many records and on a connection that is used once.
fn exchange_over_tls(tamper: fn(&mut Vec<u8>)) -> Result<()> {
    let (server, session) = (compare::listen(ANY_PORT)?, server_session()?);
    let address = server.local_addr()?;
    let echo = thread::spawn(move || {
        let (mut stream, mut bytes) =
            (StreamOwned::new(session, server.accept()?.0), vec![0; 1 << 20]);
        stream.read_exact(&mut bytes)?;
        tamper(&mut bytes);
        stream.write_all(&bytes)?;
        // Fails unless the generator sends `close_notify`.
        stream.read_to_end(&mut bytes)
    });
    let script = Script::new(traffic(Wire::Raw, 256 << 10, 1, 4).over(Transport::Tls).churning());
    Crowd::connect(&script, address, compare::listen(ANY_PORT)?)?;
    Ok(echo.join().unwrap().map(drop)?)
}

fn server_session() -> Result<ServerConnection> {
    let [certificate, key] = certificate::paths()?;
    let chain = vec![CertificateDer::from_pem_file(certificate)?];
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = config.with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    Ok(ServerConnection::new(config.into())?)
}

#[test]
fn tls_replies_are_checked_to_the_last_record_and_closed_in_order() {
    certificate::make().unwrap();
    exchange_over_tls(|_| ()).unwrap();
    let complaint = exchange_over_tls(|bytes| *bytes.last_mut().unwrap() ^= 1).unwrap_err();
    assert_eq!(complaint.to_string(), "wrong reply on connection 0");
}

/// Sends a burst of four datagrams to a server that echoes them after `tamper` has been at them.
fn burst(tamper: fn(&mut Vec<Vec<u8>>)) -> Result<(), String> {
    let server = UdpSocket::bind(ANY_PORT).unwrap();
    let address = server.local_addr().unwrap();
    let echo = thread::spawn(move || {
        let (_, client) = server.peek_from(&mut [])?;
        let mut datagrams = vec![vec![0; 64]; 4];
        datagrams.iter_mut().try_for_each(|datagram| server.recv(datagram).map(drop))?;
        tamper(&mut datagrams);
        datagrams.iter().try_for_each(|datagram| server.send_to(datagram, client).map(drop))
    });
    let script = Script::new(traffic(Wire::Raw, 64, 1, 4).over(Transport::Udp));
    let outcome = Crowd::connect(&script, address, compare::listen(ANY_PORT).unwrap()).map(drop);
    echo.join().unwrap().unwrap();
    outcome.map_err(|error| error.to_string())
}

#[test]
fn altered_and_resized_datagrams_are_caught() {
    burst(|_| ()).unwrap();
    assert_eq!(burst(|all| all[3][63] ^= 1).unwrap_err(), "a datagram was lost or altered");
    assert_eq!(burst(|all| all[1].push(0)).unwrap_err(), "a datagram has 65 bytes");
    assert_eq!(burst(|all| all[1].clear()).unwrap_err(), "a datagram has 0 bytes");
}

#[test]
fn a_lost_datagram_is_caught_even_if_it_is_the_last() {
    assert_eq!(burst(|all| drop(all.remove(1))).unwrap_err(), "a datagram was lost or altered");
    let complaint = burst(|all| all.truncate(3)).unwrap_err();
    assert_eq!(complaint, "a datagram was lost: its reply never came");
}
