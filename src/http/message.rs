//! The heads of requests and responses.

use std::{fmt, str};

use super::{Headers, Method, Outbound, StatusCode, Version, header};
use crate::{Error, Frame, Payload, Result};

/// A request without its body.
#[derive(Clone)]
pub struct Request {
    pub(super) method: Method,
    /// UTF-8, with no space or control character.
    pub(super) target: Frame,
    pub(super) version: Version,
    pub(super) headers: Headers,
}

impl Request {
    /// `host` becomes the `Host` field. `target` is usually a path with its query.
    ///
    /// # Errors
    /// If either has a character that it must not: percent-encode spaces and all that is not ASCII.
    pub fn new(method: Method, host: &str, target: &str) -> Result<Self> {
        Self::without_host(method, target)?.header(header::HOST, host)
    }

    pub(super) fn without_host(method: Method, target: &str) -> Result<Self> {
        if !target.bytes().all(|byte| byte.is_ascii_graphic()) || !fits(&method, target) {
            return Err(Error::invalid(format!("{target:?} is not a valid target for {method}")));
        }
        let target = Frame::copy_from_slice(target.as_bytes());
        Ok(Self { method, target, version: Version::HTTP_11, headers: Headers::new() })
    }

    /// Adds a field.
    ///
    /// # Errors
    /// As for [`Headers::append`].
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Result<Self> {
        self.headers.append(name, value).map(|()| self)
    }

    /// The whole message, ready to be written.
    pub fn body(self, body: impl Into<Payload>) -> Outbound<Self> {
        Outbound::Whole(self, body.into())
    }

    /// The method.
    #[inline]
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The target as it was sent, with its query.
    #[inline]
    pub fn target(&self) -> &str {
        str::from_utf8(&self.target).expect("a target is UTF-8")
    }

    /// The target without scheme, host and query. It is neither decoded nor normalised.
    #[inline]
    pub fn path(&self) -> &str {
        let target = self.target();
        let path = &target[..target.bytes().position(|byte| byte == b'?').unwrap_or(target.len())];
        if path.starts_with('/') {
            return path;
        }
        let Some((_, rest)) = path.split_once("://") else { return path };
        rest.find('/').map_or("/", |start| &rest[start..])
    }

    /// The host and any port: from the target if that names one, and otherwise the `Host` field.
    pub fn host(&self) -> Option<&str> {
        let target = self.target();
        match target.split_once("://").filter(|_| !target.starts_with('/')) {
            Some((_, rest)) => rest.split(['/', '?']).next()?.rsplit('@').next(),
            None if self.method == Method::CONNECT => Some(target),
            None => str::from_utf8(self.headers.get(header::HOST)?).ok(),
        }
    }

    /// What follows the target's `?`.
    pub fn query(&self) -> Option<&str> {
        Some(self.target().split_once('?')?.1)
    }

    /// The version that it was received in. Messages are always sent as HTTP/1.1.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The fields.
    #[inline]
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// The fields, to change.
    pub fn headers_mut(&mut self) -> &mut Headers {
        &mut self.headers
    }
}

/// Whether `target` has a form that `method` allows (RFC 9112, section 3.2).
#[inline]
pub(super) fn fits(method: &Method, target: &str) -> bool {
    if *method == Method::CONNECT {
        return target.contains(':') && !target.contains('/');
    }
    let is_scheme = |(scheme, _): (&str, _)| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    };
    target.starts_with('/')
        || target == "*" && *method == Method::OPTIONS
        || target.split_once("://").is_some_and(is_scheme)
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("target", &self.target())
            .field("version", &self.version)
            .field("headers", &self.headers)
            .finish()
    }
}

/// A response without its body.
#[derive(Clone, Debug)]
pub struct Response {
    pub(super) status: StatusCode,
    pub(super) version: Version,
    pub(super) headers: Headers,
}

impl Response {
    /// One with no fields. The codec adds `Date` and those that frame the body.
    #[inline]
    pub fn new(status: StatusCode) -> Self {
        Self { status, version: Version::HTTP_11, headers: Headers::new() }
    }

    /// Adds a field.
    ///
    /// # Errors
    /// As for [`Headers::append`].
    #[inline(always)]
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Result<Self> {
        self.headers.append(name, value).map(|()| self)
    }

    /// The whole message, ready to be written.
    #[inline]
    pub fn body(self, body: impl Into<Payload>) -> Outbound<Self> {
        Outbound::Whole(self, body.into())
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The version that it was received in. Messages are always sent as HTTP/1.1.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The fields.
    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// The fields, to change.
    pub fn headers_mut(&mut self) -> &mut Headers {
        &mut self.headers
    }

    /// A server's last word, which tells the client why.
    pub(super) fn refusing(status: StatusCode, why: &str) -> Outbound<Self> {
        let mut response = Self::new(status);
        response.headers.push(b"content-type", b"text/plain");
        response.headers.push(b"connection", b"close");
        response.body(format!("{why}\n"))
    }
}
