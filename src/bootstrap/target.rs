//! Addresses as users give them.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::transport::Network;

/// Where to listen or connect: `"HOST:PORT"` as text, a socket address, or a list of them.
///
/// Text that is not an address is reported by the call that uses it, or at once by `parse`.
#[derive(Clone, Debug)]
pub struct Target(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Addresses(Vec<SocketAddr>),
    Name(String),
}

impl Target {
    pub(super) fn needs_lookup(&self) -> bool {
        matches!(self.0, Kind::Name(_))
    }

    /// At least one address. Blocks if the target [needs a lookup](Self::needs_lookup).
    pub(super) fn resolve(&self, network: &dyn Network) -> Result<Vec<SocketAddr>> {
        let addresses = match &self.0 {
            Kind::Addresses(addresses) => addresses.clone(),
            Kind::Name(name) => {
                check_form(name)?;
                network
                    .look_up(name)
                    .map_err(|error| Error::io(format!("resolve {name:?}"), error))?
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
        Self(Kind::Addresses(addresses))
    }
}

impl From<(&str, u16)> for Target {
    fn from((host, port): (&str, u16)) -> Self {
        match host.parse::<IpAddr>() {
            Ok(ip) => SocketAddr::new(ip, port).into(),
            Err(_) => format!("{host}:{port}").into(),
        }
    }
}
