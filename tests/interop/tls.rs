//! OpenSSL on the other end: its own client and server, and Python's `ssl`.

use std::process::{Command, Stdio};

use eddyline::codec::Lines;
use eddyline::tls::{Acceptor, Connector};
use eddyline::{Bootstrap, Frame};

use crate::program::{Program, python};
use crate::support::*;

fn openssl(arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command.current_dir(certificate("")).args(arguments.split_whitespace());
    command.stderr(Stdio::null());
    command
}

fn echo_server(rig: &Rig, tls: Acceptor) -> u16 {
    rig.serve(move |p, probe| p.stage(tls.stage()).handler(echo(probe))).port()
}

fn assert_echoes_to_s_client(port: u16, options: &str) {
    let command = format!("s_client -connect 127.0.0.1:{port} -verify_return_error {options}");
    let mut client = Program::start(&mut openssl(&command));
    client.write_line("hello, world");
    assert_eq!(client.find_line("hello"), ", world");
    // Its commands for a key update, which TLS 1.2 lacks, and for a close.
    if !options.contains("tls1_2") {
        client.write_line("K");
    }
    drop(client.child.stdin.take());
    assert!(client.child.wait().unwrap().success());
}

#[test]
fn s_client() {
    for version in ["-tls1_2", "-tls1_3"] {
        let rig = Rig::new();
        let tls = Acceptor::from_pem(certificate("server.pem"), certificate("server.key")).unwrap();
        let options = format!("-CAfile authority.pem -verify_hostname localhost {version}");
        assert_echoes_to_s_client(echo_server(&rig, tls), &options);
        rig.log.closed().to_result().unwrap();
    }
}

#[test]
fn keys_in_each_form_that_openssl_writes() {
    let (rig, scratch) = (Rig::new(), Scratch::new());
    let run = |arguments: &str| {
        assert!(openssl(arguments).current_dir(&scratch.0).output().unwrap().status.success());
    };
    let (pem, key) = (scratch.0.join("pem"), scratch.0.join("key"));
    for make in [
        "genrsa -out key",
        "genrsa -traditional -out key",
        "ecparam -name prime256v1 -genkey -out key",
    ] {
        run(make);
        run("req -x509 -key key -subj /CN=localhost -text -out pem");
        let port = echo_server(&rig, Acceptor::from_pem(&pem, &key).unwrap());
        assert_echoes_to_s_client(port, &format!("-CAfile {}", pem.display()));
    }
    for encrypt in ["genrsa -aes128", "genrsa -aes128 -traditional"] {
        run(&format!("{encrypt} -passout pass:secret -out key"));
        assert_fails(Acceptor::from_pem(&pem, &key), "is encrypted");
    }
}

#[test]
fn s_server() {
    for version in ["-tls1_2", "-tls1_3"] {
        let mut server = Program::start(&mut openssl(&format!(
            "s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -CAfile authority.pem \
             -Verify 1 -verify_return_error -alpn reverse -rev {version}"
        )));
        let (rig, address) = (Rig::new(), server.find_line("ACCEPT "));
        let connector = Connector::trusting(certificate("authority.pem")).unwrap();
        let connector = connector.identity(certificate("client.pem"), certificate("client.key"));
        let (mut tls, log) =
            (connector.unwrap().alpn(["reverse"]).stage("localhost"), rig.log.clone());
        let established = tls.established();
        let channel = done(Bootstrap::new(&rig.group).connect(address, move |p| {
            p.stage(tls).codec(Lines::new()).handler::<Probe>(log.probe())
        }));
        channel.write(Frame::from("stressed")).unwrap();
        assert_eq!(done(established).protocol(), Some(&b"reverse"[..]));
        rig.log.wait_for("read desserts");
        done(channel.close());
    }
}

#[test]
fn python_ssl() {
    let [pem, key, roots] = ["server.pem", "server.key", "authority.pem"].map(certificate);
    let tls = Acceptor::mutual(pem, key, roots).unwrap().alpn(["echo"]);
    let tls =
        tls.for_name("*.example.test", certificate("wildcard.pem"), certificate("wildcard.key"));
    let rig = Rig::new();
    python("tls_client.py", &[&echo_server(&rig, tls.unwrap()).to_string(), &certificate("")]);
    eventually(|| rig.log.count("inactive") == 4);
    assert_eq!((rig.log.count("input closed"), rig.log.count("error")), (4, 0));
}
