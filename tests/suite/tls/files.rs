//! PEM files as people really have them.

use std::fs;

use super::*;

fn text(name: &str) -> String {
    fs::read_to_string(certificate(name)).unwrap()
}

#[test]
fn they_load_however_they_were_saved() {
    let scratch = Scratch::new();
    let forms: [fn(String) -> String; 5] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("Bag Attributes\n    friendlyName: x\n\n{text}\n\n"),
        |text| text.replace('\n', " \n    "),
        |text| text.trim_end().to_owned(),
    ];
    for form in forms {
        let both = scratch.file("both", form(text("server.key") + &text("server.pem")));
        let pem = scratch.file("pem", form(text("server.pem")));
        let _ = Acceptor::from_pem(&both, &both).unwrap();
        let _ = Acceptor::from_pem(&pem, scratch.file("key", form(text("server.key")))).unwrap();
        let _ = Connector::trusting(pem).unwrap();
    }
}

#[test]
fn each_mistake_is_named() {
    let scratch = Scratch::new();
    let [pem, key, other] = ["server.pem", "server.key", "client.key"].map(certificate);
    assert_fails(
        Acceptor::from_pem("missing.pem", &key),
        "cannot read the certificate \"missing.pem\"",
    );
    assert_fails(
        Acceptor::from_pem(&pem, "missing.key"),
        "cannot read the private key \"missing.key\"",
    );
    assert_fails(Acceptor::from_pem(&scratch.0, &key), "directory");
    assert_fails(Acceptor::from_pem(&key, &pem), "the files are swapped");
    assert_fails(Acceptor::from_pem(&pem, &other), "does not match the first certificate");
    assert_fails(connector().identity(&pem, &other), "does not match the first certificate");
    assert_fails(Acceptor::from_pem(&pem, &pem), "holds no private key");
    assert_fails(Acceptor::from_pem(&key, &key), "holds no certificate");
    assert_fails(Connector::trusting(&key), "holds no certificate");
    assert_fails(Acceptor::from_pem("/dev/zero", &key), "over the limit");
    assert_fails(
        Acceptor::from_pem(scratch.file("cut", &text("server.pem")[..99]), &key),
        "cut short",
    );
    let encrypted = text("server.key").replace("PRIVATE", "ENCRYPTED PRIVATE");
    assert_fails(Acceptor::from_pem(&pem, scratch.file("key", encrypted)), "is encrypted");
    let garbage = text("server.key").replace("PRIVATE KEY", "CERTIFICATE");
    assert_fails(
        Acceptor::from_pem(scratch.file("pem", garbage), &key),
        "cannot use the certificate",
    );
}
