//! Addresses as users give them.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::sys::Address;
use crate::transport::System;

/// Where to listen or connect: `"HOST:PORT"` as text, a socket address or a list of them, the
/// [`Path`] of a Unix socket, or any [`Address`].
///
/// Text never names a Unix socket, so a host that a peer has asked for cannot reach one. For text
/// that you trust, parse an [`Address`].
///
/// Text that is not an address is reported by the call that uses it, or at once by `parse`.
#[derive(Clone, Debug)]
pub struct Target(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Addresses(Vec<Address>),
    Name(String),
}

impl Target {
    pub(super) fn needs_lookup(&self) -> bool {
        matches!(self.0, Kind::Name(_))
    }

    /// The first success of `attempt` among the addresses, or else the first error.
    pub(crate) fn first_of<T>(
        &self,
        system: &dyn System,
        attempt: impl FnMut(&Address) -> Result<T>,
    ) -> Result<T> {
        let addresses = self.resolve(system)?;
        let mut outcomes = addresses.iter().map(attempt);
        let first = outcomes.next().expect("a target has an address");
        first.or_else(|error| outcomes.find_map(Result::ok).ok_or(error))
    }

    /// At least one address. Blocks if the target [needs a lookup](Self::needs_lookup).
    pub(super) fn resolve(&self, system: &dyn System) -> Result<Vec<Address>> {
        let addresses = match &self.0 {
            Kind::Addresses(addresses) => addresses.clone(),
            Kind::Name(name) => {
                check_form(name)?;
                let failed = |error| Error::io(format!("resolve {name:?}"), error);
                system.look_up(name).map_err(failed)?.into_iter().map(Address::Ip).collect()
            }
        };
        if addresses.is_empty() {
            Err(Error::invalid("the list of addresses is empty"))
        } else {
            Ok(addresses)
        }
    }
}

fn check_form(name: &str) -> Result<()> {
    match name.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(()),
        _ if name.starts_with("unix:") || name.contains('/') => Err(Error::invalid(format!(
            "{name:?} is not of the form HOST:PORT; give a Unix socket as a `Path` or an `Address`"
        ))),
        _ => Err(Error::invalid(format!(
            "{name:?} is not an address of the form HOST:PORT, with a port up to 65535"
        ))),
    }
}

/// Checks the form, and looks nothing up.
impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        check_form(text.trim())?;
        Ok(text.into())
    }
}

impl From<&str> for Target {
    fn from(text: &str) -> Self {
        let text = text.trim();
        text.parse::<SocketAddr>().map_or_else(|_| Self(Kind::Name(text.to_owned())), Self::from)
    }
}

impl From<&String> for Target {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Target {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<SocketAddr> for Target {
    fn from(address: SocketAddr) -> Self {
        vec![address].into()
    }
}

impl From<Vec<SocketAddr>> for Target {
    fn from(addresses: Vec<SocketAddr>) -> Self {
        Self(Kind::Addresses(addresses.into_iter().map(Address::Ip).collect()))
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        Self(Kind::Addresses(vec![address]))
    }
}

impl From<&Path> for Target {
    fn from(path: &Path) -> Self {
        Address::Path(path.into()).into()
    }
}

impl From<&PathBuf> for Target {
    fn from(path: &PathBuf) -> Self {
        path.as_path().into()
    }
}

impl From<PathBuf> for Target {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl From<&Address> for Target {
    fn from(address: &Address) -> Self {
        address.clone().into()
    }
}

impl From<(IpAddr, u16)> for Target {
    fn from(address: (IpAddr, u16)) -> Self {
        SocketAddr::from(address).into()
    }
}

impl From<(String, u16)> for Target {
    fn from((host, port): (String, u16)) -> Self {
        (host.as_str(), port).into()
    }
}

impl From<(&str, u16)> for Target {
    fn from((host, port): (&str, u16)) -> Self {
        match host.parse::<IpAddr>() {
            Ok(ip) => (ip, port).into(),
            Err(_) => format!("{host}:{port}").into(),
        }
    }
}
