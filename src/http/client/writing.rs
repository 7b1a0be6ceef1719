//! Requests on their way down.

use super::{ClientCodec, Kind, Reading, cut_off};
use crate::http::body::{BodyWriter, Framing};
use crate::http::declared::Declared;
use crate::http::refusal::Refusal;
use crate::http::{Method, Request, Version, head};
use crate::{Payload, Result, WriteContext};

impl ClientCodec {
    pub(super) fn start(
        &mut self,
        cx: &mut impl WriteContext<Self>,
        request: &Request,
        whole: Option<Payload>,
    ) -> Result<()> {
        if self.is_draining || matches!(self.reading, Reading::Switched) {
            return Err(cut_off("the connection takes no more requests".to_owned()));
        }
        let declared = head::declared_by(&request.headers)?;
        declared.check_host(Version::HTTP_11).map_err(Refusal::of_own_message)?;
        let framing = framing(request, &declared, whole.as_ref())?;
        let (mut body, is_streamed) = (BodyWriter::from(framing), whole.is_none());
        cx.encode(|sink| {
            head::put_request(request, framing, sink);
            whole.map_or(Ok(()), |whole| body.put(whole, sink))
        })?;
        self.is_draining = declared.close;
        self.writing = is_streamed.then_some(body);
        self.unanswered.push_back(match request.method {
            Method::HEAD => Kind::Head,
            Method::CONNECT => Kind::Tunnel,
            _ if declared.upgrade => Kind::Upgrade,
            _ => Kind::Plain,
        });
        Ok(())
    }
}

fn framing(request: &Request, declared: &Declared, whole: Option<&Payload>) -> Result<Framing> {
    let framing = Framing::by_length(declared, whole)?;
    // Some servers refuse these if they so much as mention a body.
    let is_bodiless = matches!(request.method, Method::GET | Method::HEAD | Method::CONNECT);
    Ok(match framing {
        Some(Framing::Length(0)) if is_bodiless => Framing::None,
        Some(framing) => framing,
        None if is_bodiless && !declared.is_chunked => Framing::None,
        None => Framing::Chunked,
    })
}
