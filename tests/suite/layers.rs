//! Imports go one way.

use std::fs;
use std::path::Path;

/// Those that could be another crate's.
const ON_THE_PUBLIC_API: [&str; 5] = ["codec", "http", "stage", "tls", "websocket"];

/// The code in a file or a folder, without its comments and its tests.
fn code_in(path: &Path) -> String {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.map(|entry| code_in(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path.with_extension("rs")).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines().filter(|line| !line.trim().starts_with("//")).collect()
}

#[test]
fn each_module_uses_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let lib = fs::read_to_string(root.join("src/lib.rs")).unwrap();
    let declared =
        |line| str::trim_start_matches(line, "pub ").strip_prefix("mod ")?.strip_suffix(';');
    let modules = Vec::from_iter(lib.lines().filter_map(declared));
    assert_eq!(modules[0], "sys");
    for (place, module) in modules.iter().enumerate() {
        let code = code_in(&root.join(if place == 0 { "" } else { "src" }).join(module));
        for (other_place, other) in modules.iter().enumerate() {
            let is_hidden =
                ON_THE_PUBLIC_API.contains(module) && !ON_THE_PUBLIC_API.contains(other);
            let is_allowed = other_place <= place && !is_hidden;
            assert!(
                is_allowed || !code.contains(&format!("crate::{other}::")),
                "{module}: {other}"
            );
        }
    }
}
