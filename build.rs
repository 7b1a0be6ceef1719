//! Names each capability of the target as a `cfg`, or refuses the target in plain words.

use std::env;

/// Every `cfg` that this script can set, with its meaning.
const CAPABILITIES: &[&str] = &[
    // The poller.
    "epoll",
    "kqueue",
    // kqueue's two system calls are a model's, in this repository's tests.
    "modelled",
    // kqueue has EVFILT_USER, and timers finer than a millisecond, in all supported releases.
    "evfilt_user",
    "fine_kqueue_timers",
    // Descriptors can be made close-on-exec, and sockets non-blocking, as they are created.
    "accept4",
    // Accepted sockets are known to inherit every option that this crate sets.
    "inherited_options",
    // An IPv6 socket can take IPv4 too.
    "dual_stack",
    // `send` and `recv` can be called by number.
    "raw_syscalls",
    // Bytes can move from socket to socket through a pipe.
    "splice",
    // Unix sockets have an abstract namespace, and SO_PEERCRED with the peer's process id.
    "abstract_names",
    "peercred",
    // There are `recvmmsg` and `sendmmsg`.
    "mmsg",
    // The kernel may be able to cut one send into many datagrams.
    "udp_segment",
    // Which flavour of each of these there is, if any.
    r#"sendfile, values("linux", "apple", "freebsd", "none")"#,
    r#"sigpipe, values("thread_mask", "socket_option", "flag")"#,
    r#"send_queue, values("siocoutq", "so_nwrite", "fionwrite", "tcp_info")"#,
    r#"keep_alive_idle, values("keepidle", "keepalive", "none")"#,
    r#"coarse_clock, values("coarse", "approx", "none")"#,
    r#"balanced_port, values("reuseport", "reuseport_lb", "none")"#,
];

fn capabilities(system: &str) -> Option<&'static str> {
    Some(match system {
        "linux" => {
            "epoll accept4 inherited_options dual_stack raw_syscalls splice sendfile=linux \
             sigpipe=thread_mask send_queue=siocoutq keep_alive_idle=keepidle \
             balanced_port=reuseport abstract_names peercred mmsg udp_segment coarse_clock=coarse"
        }
        "macos" => {
            "kqueue evfilt_user fine_kqueue_timers dual_stack sendfile=apple \
             sigpipe=socket_option send_queue=so_nwrite keep_alive_idle=keepalive \
             balanced_port=none coarse_clock=approx"
        }
        "freebsd" => {
            "kqueue evfilt_user fine_kqueue_timers accept4 dual_stack sendfile=freebsd \
             sigpipe=socket_option send_queue=fionwrite keep_alive_idle=keepidle \
             balanced_port=reuseport_lb mmsg coarse_clock=coarse"
        }
        "netbsd" => {
            "kqueue accept4 dual_stack sendfile=none sigpipe=flag send_queue=fionwrite \
             keep_alive_idle=keepidle balanced_port=none mmsg coarse_clock=none"
        }
        "openbsd" => {
            "kqueue accept4 sendfile=none sigpipe=flag send_queue=tcp_info keep_alive_idle=none \
             balanced_port=none coarse_clock=none"
        }
        // Linux with a model of kqueue, for this repository's tests. Between them, the two take
        // every fallback that Linux can run.
        "linux rich" => {
            "kqueue modelled evfilt_user fine_kqueue_timers accept4 dual_stack sendfile=linux \
             sigpipe=thread_mask send_queue=siocoutq keep_alive_idle=keepidle \
             balanced_port=reuseport abstract_names peercred mmsg coarse_clock=coarse"
        }
        "linux spare" => {
            "kqueue modelled sendfile=none sigpipe=flag send_queue=siocoutq \
             keep_alive_idle=none balanced_port=none peercred coarse_clock=none"
        }
        _ => return None,
    })
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=EDDYLINE_KQUEUE_MODEL");
    for capability in CAPABILITIES {
        println!("cargo::rustc-check-cfg=cfg({capability})");
    }

    let names = ["CARGO_CFG_TARGET_OS", "EDDYLINE_KQUEUE_MODEL"].map(env::var);
    let system = names.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let Some(capabilities) = capabilities(&system) else {
        let supported = "Linux, macOS, FreeBSD, NetBSD and OpenBSD";
        return println!(
            "cargo::error=eddyline runs on {supported}, and has no poller for `{system}`"
        );
    };
    for capability in capabilities.split_whitespace() {
        match capability.split_once('=') {
            Some((name, flavour)) => println!("cargo::rustc-cfg={name}={flavour:?}"),
            None => println!("cargo::rustc-cfg={capability}"),
        }
    }
}
