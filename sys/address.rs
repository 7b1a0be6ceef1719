//! The address of one end of a connection.

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::net;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, io, option};

use nix::sys::socket::UnixAddr;

/// Where a TCP or Unix socket is.
///
/// As text it is `IP:PORT`, `unix:PATH` or `unix:@NAME`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Address {
    /// TCP.
    Ip(SocketAddr),
    /// A Unix socket in the file system.
    Path(Arc<Path>),
    /// A Unix socket in Linux's abstract namespace, which has no files and no permissions.
    Abstract(Arc<[u8]>),
    /// A Unix socket that was never bound, as most clients' are.
    Unnamed,
}

impl Address {
    /// The IP address and port, unless this is a Unix socket.
    pub fn as_ip(&self) -> Option<SocketAddr> {
        if let Self::Ip(address) = self { Some(*address) } else { None }
    }

    pub(super) fn to_unix(&self) -> io::Result<UnixAddr> {
        let refuse = |why| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        let address = match self {
            Self::Path(path) if !path.as_os_str().is_empty() => UnixAddr::new(&**path),
            #[cfg(abstract_names)]
            Self::Abstract(name) => UnixAddr::new_abstract(name),
            #[cfg(not(abstract_names))]
            Self::Abstract(_) => return refuse("only Linux has abstract names"),
            _ => return refuse("the socket has no name"),
        };
        address.or_else(|_| refuse("a socket's name has at most 103 to 107 bytes, and no NUL"))
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::Ip(address)
    }
}

impl From<net::SocketAddr> for Address {
    fn from(address: net::SocketAddr) -> Self {
        #[cfg(abstract_names)]
        if let Some(name) = std::os::linux::net::SocketAddrExt::as_abstract_name(&address) {
            return Self::Abstract(name.into());
        }
        let path = address.as_pathname().filter(|path| !path.as_os_str().is_empty());
        path.map_or(Self::Unnamed, |path| Self::Path(path.into()))
    }
}

impl PartialEq<SocketAddr> for Address {
    fn eq(&self, other: &SocketAddr) -> bool {
        self.as_ip() == Some(*other)
    }
}

/// For the standard library's TCP and UDP calls. A Unix socket's address is an error there.
impl ToSocketAddrs for Address {
    type Iter = option::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let not_ip = || io::Error::other(format!("{self} is not an IP address"));
        Ok(Some(self.as_ip().ok_or_else(not_ip)?).into_iter())
    }
}

impl FromStr for Address {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let text = text.trim();
        let address = match text.split_once(':') {
            Some((scheme, name)) if scheme.eq_ignore_ascii_case("unix") && !name.is_empty() => {
                let in_file_system = || Self::Path(Path::new(name).into());
                let bytes = name.strip_prefix('@').map(str::as_bytes);
                Some(bytes.map_or_else(in_file_system, |name| Self::Abstract(name.into())))
            }
            _ => text.parse().ok().map(Self::Ip),
        };
        address.ok_or_else(|| {
            let why = format!("{text:?} is not IP:PORT, unix:PATH or unix:@NAME");
            io::Error::new(io::ErrorKind::InvalidInput, why)
        })
    }
}

/// A peer chooses its own name, so control characters are escaped.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Path(path) => write!(f, "unix:{}", path.to_string_lossy().escape_debug()),
            Self::Abstract(name) => write!(f, "unix:@{}", name.escape_ascii()),
            Self::Unnamed => f.write_str("unix:"),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
