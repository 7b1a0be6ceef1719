//! Picks the poller for the target, or refuses the target in plain words.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(epoll)");

    let os = std::env::var("CARGO_CFG_TARGET_OS").expect("cargo names the target's system");
    match os.as_str() {
        "linux" => println!("cargo::rustc-cfg=epoll"),
        _ => println!("cargo::error=eddyline needs Linux's epoll and has no poller for `{os}`"),
    }
}
