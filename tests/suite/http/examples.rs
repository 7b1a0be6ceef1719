//! The example `http`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use nix::sys::stat::Mode;

use super::*;
use crate::support::example::*;

fn serve(scratch: &Scratch) -> Running {
    fs::create_dir_all(scratch.0.join("site/sub")).unwrap();
    start("http", &[scratch.0.join("site").to_str().unwrap()])
}

fn get(server: &Running, path: &str) -> String {
    shown(&exchange(server.address, wire(&format!("GET {path} HTTP/1.1|Host: a||")).as_bytes()))
}

#[test]
fn it_serves_its_folder_and_nothing_else() {
    let scratch = Scratch::new();
    let server = serve(&scratch);
    let secret = scratch.file("secret", "secret");
    scratch.file("site/a b.TXT", "text");
    scratch.file("site/sub/index.html", "index");
    symlink(&secret, scratch.0.join("site/out")).unwrap();
    symlink("sub", scratch.0.join("site/in")).unwrap();
    nix::unistd::mkfifo(&scratch.0.join("site/fifo"), Mode::S_IRWXU).unwrap();

    let text = "content-type: text/plain; charset=utf-8|content-length: 4||text";
    for (path, ending) in [("/a%20b.TXT?c", text), ("/in/", "||index"), ("/plaintext", "World!")] {
        assert!(get(&server, path).ends_with(ending), "{path}");
    }
    let absolute = format!("/{}", secret.display());
    let escapes = ["/../secret", "/%2e%2e/secret", "/sub/..%2f..%2fsecret", &absolute, "/out"];
    for path in escapes.into_iter().chain(["/a%20b.TXT%00", "/fifo", "/", "/missing"]) {
        assert!(get(&server, path).starts_with("HTTP/1.1 404"), "{path}");
    }
}

#[test]
fn files_and_other_answers_keep_their_order() {
    let scratch = Scratch::new();
    let server = serve(&scratch);
    scratch.file("site/big", "x".repeat(5 * MIB));
    let requests =
        "GET /big HTTP/1.1|Host: a||HEAD /big HTTP/1.1|Host: a||PUT /big HTTP/1.1|Host: a||";
    let answers = shown(&exchange(server.address, wire(requests).as_bytes()));
    let head = "HTTP/1.1 200 OK|content-type: application/octet-stream|content-length: 5242880||";
    assert!(answers.starts_with(&format!("{head}{}{head}HTTP/1.1 405", "x".repeat(5 * MIB))));
}

#[test]
fn it_echoes_to_a_client_that_sends_everything_first_and_pushes_back_in_the_end() {
    let scratch = Scratch::new();
    let server = serve(&scratch);
    let post = |len| {
        let mut client = connect(server.address);
        write!(client, "POST /echo HTTP/1.0\r\nContent-Length: {len}\r\n\r\n").unwrap();
        client
    };
    let (mut client, body) = (post(15 * MIB), pattern(15 * MIB));
    client.write_all(&body).unwrap();
    assert!(read_to_end(client).ends_with(&body));
    assert!(fill(&post(1000 * MIB), &body) < 60 * MIB);
}
