//! What the compiler makes of users' programs, in a package whose only dependency is this one.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The compiler's complaints, if any.
fn check(name: &str, program: &str) -> Option<String> {
    let output = cargo("check", name, program);
    (!output.status.success() || !output.stderr.is_empty())
        .then(|| String::from_utf8(output.stderr).unwrap())
}

fn cargo(command: &str, name: &str, program: &str) -> Output {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    let package = scratch.join(name);
    fs::create_dir_all(package.join("src")).unwrap();
    let manifest = format!(
        "[package]\nname = {name:?}\nedition = '2024'\n[dependencies]\neddyline.path = {ROOT:?}\n\
         [dev-dependencies]\neddyline = {{ path = {ROOT:?}, features = ['testing'] }}\n[workspace]\n"
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::copy(Path::new(ROOT).join("Cargo.lock"), package.join("Cargo.lock")).unwrap();
    fs::write(package.join("src/main.rs"), program).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args([command, "--offline", "--quiet", "--color=never", "--target-dir"])
        .arg(scratch.join("target"));
    cargo.current_dir(package).output().unwrap()
}

/// All the blocks of Rust on a page.
fn program_in(page: &str) -> String {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    text.split("```rust\n").skip(1).map(|block| block.split_once("```").unwrap().0).collect()
}

/// The README's program with `old` replaced by `new` must fail, saying all of `expected`.
#[track_caller]
fn assert_refused(name: &str, edits: &[(&str, &str)], expected: &[&str]) {
    let program = edits.iter().fold(program_in("README.md"), |program, (old, new)| {
        assert!(program.contains(old), "the README's program has no {old:?}");
        program.replace(old, new)
    });
    let complaints = check(name, &program).expect("it compiled");
    for text in expected {
        assert!(complaints.contains(text), "no {text:?} in:\n{complaints}");
    }
}

#[test]
fn the_readmes_first_program_compiles_without_a_warning() {
    assert_eq!(check("readme", &program_in("README.md")), None);
}

#[test]
fn the_guides_program_compiles_without_a_warning_and_passes_its_test() {
    let Output { stdout, stderr, .. } = cargo("test", "guide", &program_in("docs/guide.md"));
    let report = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert!(report.contains("ok. 1 passed") && !report.contains("warning"), "{report}");
}

#[test]
fn a_handler_that_reads_the_wrong_type() {
    let edits = [
        ("type In = Frame", "type In = String"),
        ("frame: Frame", "frame: String"),
        ("write(frame)", "write(frame.into())"),
    ];
    assert_refused(
        "wrong_in",
        &edits,
        &["type mismatch resolving `<Echo as Handler>::In == Frame`", "type In = String"],
    );
}

#[test]
fn a_handler_that_writes_the_wrong_type() {
    let edits = [("type Out = Frame", "type Out = usize"), ("write(frame)", "write(frame.len())")];
    assert_refused(
        "wrong_out",
        &edits,
        &["the handler writes `usize`, but the pipeline below it takes `Payload`"],
    );
}

#[test]
fn a_stage_that_does_not_fit() {
    let edits = [(
        ".handler(Echo)",
        ".stage(eddyline::codec::Utf8::new()).stage(eddyline::stage::Logging::bytes()).handler(Echo)",
    )];
    assert_refused(
        "wrong_stage",
        &edits,
        &["type mismatch resolving `<Logging as Stage>::ReadIn == String`"],
    );
}

#[test]
fn a_stray_question_mark_on_another_channels_write() {
    let edits = [("cx.write(frame)", "cx.channel().write(frame)?; Ok(())")];
    assert_refused("stray", &edits, &["`?` couldn't convert the error", "WriteError"]);
}
