//! The file of a Unix listener, which outlives a server that crashes.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::Duration;

use crate::sys::{Address, file, unix};

/// Anyone can lock a shared directory, so the wait is bounded.
const LOCK_ATTEMPTS: usize = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(5);

/// Dropping it removes the file, unless another has taken its place.
pub(super) struct SocketFile {
    /// Absolute, since the process may change its directory.
    path: PathBuf,
    identity: (u64, u64),
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl SocketFile {
    /// Binds a socket to `path`, in place of a socket file that no socket is bound to.
    pub(super) fn bind(path: &Path) -> io::Result<(OwnedFd, Self)> {
        let bind = || unix::bind(&Address::Path(path.into()));
        let socket = bind().or_else(|error| {
            if error.kind() != ErrorKind::AddrInUse {
                return Err(error);
            }
            // Without it, two servers could both find the file stale, and one remove the other's.
            let _lock = lock_directory_of(&path::absolute(path)?)?;
            match remove_stale(path, error) {
                // Not found: its server has just closed.
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => bind(),
            }
        })?;
        let identity = identity(&fs::symlink_metadata(path)?);
        Ok((socket, Self { path: path::absolute(path)?, identity }))
    }

    pub(super) fn set_mode(&self, mode: u32) -> io::Result<()> {
        fs::set_permissions(&self.path, Permissions::from_mode(mode))
    }
}

fn remove_stale(path: &Path, in_use: io::Error) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.file_type().is_socket() {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "a file that is no socket is there"));
    }
    if unix::is_bound(path)? { Err(in_use) } else { fs::remove_file(path) }
}

/// The lock lasts as long as the result.
fn lock_directory_of(path: &Path) -> io::Result<File> {
    let directory = File::open(path.parent().unwrap_or(path))?;
    for _ in 0..LOCK_ATTEMPTS {
        if file::try_lock(&directory)? {
            return Ok(directory);
        }
        thread::sleep(LOCK_PAUSE);
    }
    Err(io::Error::other("a file is in the way, and another process keeps its directory locked"))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| identity(&found) == self.identity) {
            // The next server replaces a file that stays.
            _ = fs::remove_file(&self.path);
        }
    }
}
