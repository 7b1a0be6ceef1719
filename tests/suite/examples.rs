//! The programs in `examples/`, which `cargo test` builds, run as users run them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Output};
use std::{env, fs, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::example::*;
use crate::support::*;

fn run_with_input(mut command: Command, input: String) -> Output {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || stdin.write_all(input.as_bytes()));
    child.wait_with_output().unwrap()
}

#[track_caller]
fn assert_exits_saying(command: &mut Command, expected: &str) {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_fails(Err::<(), _>(String::from_utf8(output.stderr).unwrap()), expected);
}

#[test]
fn echo_through_proxy() {
    let echo = start("echo", &[]);
    let proxy = start("proxy", &[&echo.address.to_string()]);
    assert!(exchange(proxy.address, &pattern(20 * MIB)) == pattern(20 * MIB));

    let (_port, unreachable) = closed_port();
    let proxy = start("proxy", &[&unreachable.to_string()]);
    let orphan =
        TcpStream::connect(proxy.address).and_then(|stream| patient(stream).read(&mut [0]));
    assert_fails(orphan, "reset");
}

#[test]
fn inside_tokio_echoes_and_tokio_client_asks() {
    let inner = start("inside_tokio", &[]);
    assert!(exchange(inner.address, &pattern(20 * MIB)) == pattern(20 * MIB));

    let server = start("slow_hello", &[]);
    let mut client = example("tokio_client");
    let output = client.arg(server.address.to_string()).args(["30", "b", "c"]).output().unwrap();
    assert_eq!(output.stdout, b"Hello, 30\nHello, b\nHello, c\n");
    assert!(output.status.success());
}

#[test]
#[cfg(feature = "tls")]
fn tls_echo() {
    let [pem, key] = ["server.pem", "server.key"].map(certificate);
    assert_exits_saying(example("tls_echo").args(["127.0.0.1:0", &key, &pem]), "swapped");
    let (server, rig) = (start("tls_echo", &[&pem, &key]), Rig::new());
    let tls = eddyline::tls::Connector::trusting(certificate("authority.pem")).unwrap();
    let (echoes, echoed) = std::sync::mpsc::channel();
    let channel = done(eddyline::Bootstrap::new(&rig.group).connect(server.address, move |p| {
        let keep = move |_: &mut eddyline::Context<'_, _>, bytes| Ok(echoes.send(bytes).unwrap());
        p.stage(tls.stage("localhost")).handler::<Probe>(Log::default().probe().on_read(keep))
    }));
    channel.write(pattern(20 * MIB).into()).unwrap();
    channel.close_output();
    done(channel.closed());
    assert!(Vec::from_iter(echoed).concat() == pattern(20 * MIB));
}

#[test]
fn frames_up_to_sixteen_mebibytes() {
    let (frames, good) =
        (start("frames", &[]), [framed(""), framed(pattern(16 * MIB)), framed("last")].concat());
    assert!(
        exchange(
            frames.address,
            &[&good[..], &framed(pattern(16 * MIB + 1)), &framed("unread")].concat()
        ) == good
    );
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let running = start("echo", &[]);
    assert_exits_saying(example("echo").arg(running.address.to_string()), "Address already in use");
    assert_exits_saying(example("frames").arg("nonsense"), "\"nonsense\" is not an address");
    assert_exits_saying(
        example("proxy").args(["127.0.0.1:0", "7000"]),
        "\"7000\" is not an address",
    );
    assert_exits_saying(
        example("send_file").args(["127.0.0.1:0", "missing"]),
        "cannot open \"missing\"",
    );
    assert_exits_saying(&mut example("kv"), "usage: kv ADDR");
    for bad in ["0", "two", "-1", "1.5", "99999"] {
        let complaint =
            format!("EDDYLINE_THREADS must be a whole number from 1 to 4096, not {bad:?}");
        assert_exits_saying(
            example("echo").arg("127.0.0.1:0").env("EDDYLINE_THREADS", bad),
            &complaint,
        );
    }
    for good in [" 3\r", ""] {
        assert_exits_saying(
            example("echo").arg("nonsense").env("EDDYLINE_THREADS", good),
            "is not an address",
        );
    }
}

#[test]
fn hello() {
    let server = start("hello_server", &[]);
    let output =
        example("hello_client").args([&server.address.to_string(), "wörld"]).output().unwrap();
    assert_eq!((output.status.success(), &output.stdout[..]), (true, "Hello, wörld\n".as_bytes()));

    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = rude.local_addr().unwrap().to_string();
    thread::spawn(move || read_exactly(rude.accept().unwrap().0, 5));
    assert_exits_saying(example("hello_client").args([&address, "x"]), "closed without an answer");
}

#[test]
fn slow_hello_answers_in_order_and_blocks_nobody() {
    let server = start("slow_hello", &[]);
    let sleepers = [(); 4].map(|()| connect(server.address));
    sleepers.iter().for_each(|mut sleeper| sleeper.write_all(&framed("60000")).unwrap());
    let texts = ["200", "a", "1", "b"];
    let answers = exchange(server.address, &texts.map(framed).concat());
    assert_eq!(answers, texts.map(|text| framed(format!("Hello, {text}"))).concat());
}

#[test]
fn rpc_client_keeps_the_order_of_many_lines() {
    let (server, mut client) = (start("slow_hello", &[]), example("rpc_client"));
    client.arg(server.address.to_string());
    let lines: Vec<_> = (0..3000)
        .map(|nth| if nth % 500 == 0 { "20".to_owned() } else { format!("n{nth}") })
        .collect();
    let output = run_with_input(client, lines.join("\r\n"));
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        String::from_iter(lines.iter().map(|line| format!("Hello, {line}\n")))
    );
}

#[test]
fn rpc_client_sends_again_what_a_lost_or_silent_server_left_unanswered() {
    let (listener, mut client) = (TcpListener::bind("127.0.0.1:0").unwrap(), example("rpc_client"));
    client.arg(listener.local_addr().unwrap().to_string());
    let server = thread::spawn(move || {
        let serve = |expected: &[&str], answers: &[&str]| {
            let mut stream = patient(listener.accept().unwrap().0);
            expected.iter().for_each(|line| assert_eq!(read_exactly(&stream, 5), framed(line)));
            answers.iter().for_each(|answer| stream.write_all(&framed(answer)).unwrap());
            stream
        };
        drop(serve(&["a", "b", "c"], &["A"]));
        let _silent = serve(&["b", "c"], &[]);
        read_to_end(serve(&["b", "c"], &["B", "C"]));
    });
    let output = run_with_input(client, "a\nb\nc\n".to_owned());
    server.join().unwrap();
    assert_eq!((output.status.success(), &output.stdout[..]), (true, &b"A\nB\nC\n"[..]));
}

#[test]
fn chat_reaches_all_others_on_any_loop() {
    let chat = start("chat", &[]);
    let mut speaker = connect(chat.address);
    let mut listeners = [(); 3].map(|()| BufReader::new(connect(chat.address)));
    for listener in &listeners {
        listener.get_ref().set_nonblocking(true).unwrap();
        eventually(|| {
            speaker.write_all(b"anyone?\n").is_ok() && listener.get_ref().peek(&mut [0]).is_ok()
        });
        listener.get_ref().set_nonblocking(false).unwrap();
    }
    let longest = "x".repeat(64 * 1024);
    speaker.write_all(format!("hello\r\n{longest}\n{longest}x\n").as_bytes()).unwrap();
    assert_eq!(
        read_to_end(speaker),
        b"",
        "the speaker hears nothing, and is closed for its last line"
    );
    for listener in &mut listeners {
        let heard = listener.lines().map(Result::unwrap).skip_while(|line| line == "anyone?");
        assert!(heard.take(2).eq(["hello", &longest]));
    }
}

#[test]
fn send_file() {
    let path = env::current_exe().unwrap();
    let server = start("send_file", &[path.to_str().unwrap()]);
    assert!(exchange(server.address, b"ignored") == fs::read(path).unwrap());
}

#[test]
fn embedded() {
    let mut server = start("embedded", &[]);
    assert_eq!(exchange(server.address, b"12345"), b"12345");
    let mut stdin = server.child.stdin.take().unwrap();
    stdin.write_all(b"\n").unwrap();
    assert_eq!(read_line(&mut server.stdout), "5 bytes echoed\n");
    stdin.write_all(b"quit\n").unwrap();
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn kv_commands() {
    let kv = start("kv", &[]);
    let dialogue = [
        ("ping\r\n\r\n", "+PONG\r\n"),
        ("*2\r\n$4\r\nEcHo\r\n$4\r\na\r\nb\r\n", "$4\r\na\r\nb\r\n"),
        ("SET k v\nGET k\nGET none\n", "+OK\r\n$1\r\nv\r\n$-1\r\n"),
        (
            "INCR n\nINCR n\nINCR k\n",
            ":1\r\n:2\r\n-ERR value is not an integer or out of range\r\n",
        ),
        (
            "SET n 9223372036854775807\nINCR n\n",
            "+OK\r\n-ERR increment or decrement would overflow\r\n",
        ),
        ("DEL k n none\n", ":2\r\n"),
        ("SET brief v px 1\nSET lasting v EX 100\n", "+OK\r\n+OK\r\n"),
        (
            "SET k v EX 0\nSET k v XX\n",
            "-ERR invalid expire time in 'set' command\r\n-ERR syntax error\r\n",
        ),
        (
            "GET\n*1\r\n$3\r\na\r\n\r\n",
            "-ERR wrong number of arguments for 'get' command\r\n-ERR unknown command 'a\\r\\n'\r\n",
        ),
        ("QUIT\nPING\n", "+OK\r\n"),
    ];
    let (requests, answers): (String, String) = dialogue.into_iter().unzip();
    assert_eq!(String::from_utf8(exchange(kv.address, requests.as_bytes())).unwrap(), answers);
    eventually(|| exchange(kv.address, b"GET brief\nGET lasting\n") == b"$-1\r\n$1\r\nv\r\n");
    for bad in [
        "*9999999\r\n",
        "*1\r\n$99999999\r\n",
        "*1\r\n$000000000000000000001\r\n",
        "*1\r\n*1\r\n",
        "*1\r\n$1\r\nabc",
    ] {
        assert!(
            exchange(kv.address, bad.as_bytes()).starts_with(b"-ERR Protocol error"),
            "{bad:?}"
        );
    }
}

#[test]
fn kv_finishes_its_replies_on_sigterm() {
    let mut kv = start("kv", &[]);
    let (mut client, value) = (connect(kv.address), pattern(16 * MIB));
    let header = format!("${}\r\n", value.len());
    client
        .write_all(
            &[b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n", header.as_bytes(), &value, b"\r\nGET k\r\n"]
                .concat(),
        )
        .unwrap();
    assert_eq!(read_exactly(&client, 5 + header.len()), format!("+OK\r\n{header}").as_bytes());
    kill(Pid::from_raw(kv.child.id() as i32), Signal::SIGTERM).unwrap();
    assert!(read_to_end(&client) == [&value[..], b"\r\n"].concat());
    assert!(kv.child.wait().unwrap().success());
}

#[test]
fn udp_echo_returns_every_datagram() {
    let (echo, (client, _)) = (start("udp_echo", &[]), crate::udp::plain_socket());
    for len in [0, 1, 9000] {
        client.send_to(&pattern(len), echo.address).unwrap();
        assert_eq!(crate::udp::receive(&client), pattern(len));
    }
}
