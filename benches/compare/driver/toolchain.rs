//! Builds or finds each runtime's programs, and knows how to start them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::contenders::Runtime;
use crate::nginx;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
const EXAMPLES: &[&str] = &[
    "chat",
    "echo",
    "frames",
    "http",
    "kv",
    "proxy",
    "send_file",
    "slow_hello",
    "tls_echo",
    "udp_echo",
];
const EDDYLINE_BUILD: &[&str] = &["--release", "--features=eddyline"];
/// Each is the name of a package, of the feature that brings it in, and of its program on tokio.
const HYPER: &str = "hyper";
const TUNGSTENITE: &str = "tokio-tungstenite";
const DEBIAN_JARS: &str = "buffer codec common resolver transport transport-native-epoll \
    transport-native-unix-common";
/// A small young generation stays in the cache, and keeps garbage out of the figures for memory.
const JVM_OPTIONS: &str = "-XX:+UseSerialGC -Xms256m -Xmx2g -Xmn16m \
    -Dio.netty.leakDetection.level=disabled -Dio.netty.tryReflectionSetAccessible=true \
    -Dio.netty.buffer.checkAccessible=false -Dio.netty.buffer.checkBounds=false \
    --add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/jdk.internal.misc=ALL-UNNAMED";

pub struct Toolchain {
    /// Where Cargo has put the driver, and so puts the other programs.
    pub binaries: PathBuf,
    before: PathBuf,
}

impl Toolchain {
    pub fn new(before: Option<PathBuf>) -> Result<Self> {
        let binaries = env::current_exe()?.parent().context("the driver has no directory")?.into();
        Ok(Self { binaries, before: before.unwrap_or_default() })
    }

    /// Makes `runtime` ready to run `programs`, and returns its version.
    pub fn prepare(&self, runtime: Runtime, programs: &[&str]) -> Result<String> {
        match runtime {
            Runtime::Floor => {
                self.build(&["--profile=peer"], &["floor"]).map(|()| "raw epoll".into())
            }
            Runtime::Tokio => {
                for program in programs {
                    self.build_on_tokio(program, speaks_tls(program).then_some("tokio-rustls"))?;
                }
                tokio_versions(programs)
            }
            Runtime::Hyper => self.build_library_on_tokio(HYPER),
            Runtime::Tungstenite => self.build_library_on_tokio(TUNGSTENITE),
            Runtime::Ntex => {
                let binaries: Vec<_> = programs.iter().map(|p| ntex_binary(p)).collect();
                self.build(
                    &["--profile=peer", "--features=ntex", "--ignore-rust-version"],
                    &binaries,
                )?;
                locked_version("ntex")
            }
            Runtime::Netty => {
                let sources = Path::new(PACKAGE).join("programs/netty");
                let mut javac = Command::new("javac");
                javac.args(["-cp", &netty_classpath(), "-d"]).arg(self.binaries.join("classes"));
                output(javac.args(["Servers.java", "InProcess.java"].map(|f| sources.join(f))))?;
                output(&mut self.command(runtime, "version"))
            }
            Runtime::Redis => {
                let banner = output(Command::new("redis-server").arg("--version"))?;
                Ok(banner.split(' ').find_map(|w| w.strip_prefix("v=")).unwrap_or(&banner).into())
            }
            Runtime::Nginx => nginx::version(),
            Runtime::Eddyline => {
                let binaries: Vec<_> = programs.iter().map(|p| eddyline_binary(p)).collect();
                self.build(EDDYLINE_BUILD, &binaries).and(locked_version("eddyline"))
            }
            Runtime::Before => {
                for binary in programs.iter().map(|p| self.before.join(eddyline_binary(p))) {
                    ensure!(binary.is_file(), "{} is missing", binary.display());
                }
                Ok("another build of eddyline".into())
            }
        }
    }

    /// The command that starts `program`, without the program's own arguments.
    pub fn command(&self, runtime: Runtime, program: &str) -> Command {
        let mut command = Command::new(match runtime {
            Runtime::Floor => self.binaries.join("../peer/floor"),
            Runtime::Tokio => self.on_tokio(program),
            Runtime::Hyper => self.on_tokio(HYPER),
            Runtime::Tungstenite => self.on_tokio(TUNGSTENITE),
            Runtime::Ntex => self.binaries.join("../peer").join(ntex_binary(program)),
            Runtime::Netty => "java".into(),
            Runtime::Redis => "redis-server".into(),
            Runtime::Nginx => nginx::binary().into(),
            Runtime::Eddyline => self.binaries.join(eddyline_binary(program)),
            Runtime::Before => self.before.join(eddyline_binary(program)),
        });
        match runtime {
            Runtime::Netty => {
                let path = format!("{}/classes:{}", self.binaries.display(), netty_classpath());
                command.args(JVM_OPTIONS.split(' ')).args(["-cp", &path, "Servers", program])
            }
            Runtime::Redis => command.args(["--save", "", "--bind", "127.0.0.1", "--port"]),
            Runtime::Nginx => &mut command,
            Runtime::Eddyline | Runtime::Before if EXAMPLES.contains(&program) => &mut command,
            _ => command.arg(program),
        };
        command
    }

    /// Builds all the eddyline programs, and copies them to `directory`.
    pub fn save(&self, directory: &Path) -> Result<()> {
        let binaries = [EXAMPLES, &["on_eddyline"]].concat();
        self.build(EDDYLINE_BUILD, &binaries)?;
        fs::create_dir_all(directory)?;
        for binary in binaries {
            fs::copy(self.binaries.join(binary), directory.join(binary))?;
        }
        Ok(())
    }

    fn build(&self, options: &[&str], binaries: &[&str]) -> Result<()> {
        let binaries = binaries.iter().flat_map(|binary| ["--bin", binary]);
        output(self.cargo("build").args(options).args(binaries)).map(drop)
    }

    /// Returns the library's version and tokio's.
    fn build_library_on_tokio(&self, library: &str) -> Result<String> {
        self.build_on_tokio(library, Some(library))?;
        Ok(format!("{}, on tokio {}", locked_version(library)?, locked_version("tokio")?))
    }

    fn build_on_tokio(&self, program: &str, feature: Option<&str>) -> Result<()> {
        let mut cargo = self.cargo("rustc");
        // Cargo keeps a build for each list of flags, so this one only spares a rebuild.
        let label = format!("-Cmetadata={program}");
        cargo.args(feature.map(|feature| format!("--features={feature}")));
        output(
            cargo.args(["--profile=peer", "--bin=on_tokio", "--", &label]).env("PROGRAM", program),
        )?;
        fs::copy(self.binaries.join("../peer/on_tokio"), self.on_tokio(program))?;
        Ok(())
    }

    fn on_tokio(&self, program: &str) -> PathBuf {
        self.binaries.join(format!("../peer/{program}_on_tokio"))
    }

    fn cargo(&self, action: &str) -> Command {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args([action, "--manifest-path", &format!("{PACKAGE}/Cargo.toml")]);
        cargo.args(["--no-default-features", "--target-dir"]).arg(self.binaries.join(".."));
        cargo
    }
}

fn eddyline_binary(program: &str) -> &str {
    if EXAMPLES.contains(&program) { program } else { "on_eddyline" }
}

/// HTTP is built alone, so that neither binary's code changes what is inlined in the other.
fn ntex_binary(program: &str) -> &str {
    if program == "http" { "http_on_ntex" } else { "on_ntex" }
}

fn speaks_tls(program: &str) -> bool {
    program.starts_with("tls_")
}

fn tokio_versions(programs: &[&str]) -> Result<String> {
    let tokio = locked_version("tokio")?;
    if !programs.iter().any(|program| speaks_tls(program)) {
        return Ok(tokio);
    }
    let (adapter, rustls) = (locked_version("tokio-rustls")?, locked_version("rustls")?);
    Ok(format!("{tokio}, with tokio-rustls {adapter} and rustls {rustls}"))
}

fn netty_classpath() -> String {
    let debian = DEBIAN_JARS.split(' ').map(|part| format!("/usr/share/java/netty-{part}.jar:"));
    env::var("NETTY_CLASSPATH").unwrap_or(debian.collect::<String>().trim_end_matches(':').into())
}

fn locked_version(package: &str) -> Result<String> {
    let lock = fs::read_to_string(format!("{PACKAGE}/Cargo.lock"))?;
    let entry = lock.split_once(&format!("name = \"{package}\"\nversion = \""));
    Ok(entry.and_then(|(_, rest)| rest.split('"').next()).context("not in Cargo.lock")?.into())
}

/// Runs `command` to its end, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_owned();
    let done = command.stderr(Stdio::inherit()).output();
    let done = done.with_context(|| format!("cannot run {}", name.display()))?;
    ensure!(done.status.success(), "{} ended with {}", name.display(), done.status);
    Ok(String::from_utf8(done.stdout)?.trim().into())
}
