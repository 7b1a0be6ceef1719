//! To and from the `http` crate's messages.

use ::http::header::HOST;
use ::http::{HeaderMap, HeaderName, HeaderValue};

use super::{Headers, Method, Outbound, Request, Response, Whole};
use crate::{Error, Frame, Payload, Result};

impl From<&HeaderMap> for Headers {
    fn from(map: &HeaderMap) -> Self {
        let mut headers = Self::new();
        map.iter().for_each(|(name, value)| headers.push(name.as_ref(), value.as_bytes()));
        headers
    }
}

impl TryFrom<&Headers> for HeaderMap {
    type Error = Error;

    fn try_from(headers: &Headers) -> Result<Self> {
        let mut map = Self::new();
        for (name, value) in headers.fields() {
            let name = HeaderName::from_bytes(name).map_err(Error::protocol)?;
            let value = HeaderValue::from_bytes(value).map_err(Error::protocol)?;
            map.try_append(name, value).map_err(Error::protocol)?;
        }
        Ok(map)
    }
}

/// It fails if the target is no valid `Uri`.
impl TryFrom<Whole<Request>> for ::http::Request<Frame> {
    type Error = Error;

    fn try_from(Whole { head, body, .. }: Whole<Request>) -> Result<Self> {
        let mut request = Self::new(body);
        *request.uri_mut() = head.target().parse().map_err(Error::protocol)?;
        *request.headers_mut() = head.headers().try_into()?;
        *request.version_mut() = head.version;
        *request.method_mut() = head.method;
        Ok(request)
    }
}

impl TryFrom<Whole<Response>> for ::http::Response<Frame> {
    type Error = Error;

    fn try_from(Whole { head, body, .. }: Whole<Response>) -> Result<Self> {
        let mut response = Self::new(body);
        *response.headers_mut() = head.headers().try_into()?;
        *response.version_mut() = head.version;
        *response.status_mut() = head.status;
        Ok(response)
    }
}

/// The `Uri`'s host and port become the `Host` field, unless there is one.
impl<B: Into<Payload>> TryFrom<::http::Request<B>> for Outbound<Request> {
    type Error = Error;

    fn try_from(request: ::http::Request<B>) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let host = parts.uri.authority().and_then(|it| it.as_str().rsplit('@').next());
        let target = match (host, parts.uri.query()) {
            (Some(host), _) if parts.method == Method::CONNECT => host.to_owned(),
            (_, Some(query)) => format!("{}?{query}", parts.uri.path()),
            (_, None) => parts.uri.path().to_owned(),
        };
        let mut head = Request::without_host(parts.method, &target)?;
        head.headers = Headers::from(&parts.headers);
        if let Some(host) = host.filter(|_| !parts.headers.contains_key(HOST)) {
            head.headers.append(HOST, host)?;
        }
        Ok(head.body(body))
    }
}

/// With this, a handler's `Out` can be the `http` crate's `Response`.
impl<B: Into<Payload>> From<::http::Response<B>> for Outbound<Response> {
    fn from(response: ::http::Response<B>) -> Self {
        let (parts, body) = response.into_parts();
        Response { headers: Headers::from(&parts.headers), ..Response::new(parts.status) }
            .body(body)
    }
}
