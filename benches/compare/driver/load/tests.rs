use std::io::Read;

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
