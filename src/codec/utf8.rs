//! Frames as text.

use std::marker::PhantomData;

use crate::{Error, Frame, Payload, Result, Stage, StageContext, WriteContext};

/// Turns frames into `String`s and back. It goes above a codec that makes whole frames, which also
/// sets the limit.
///
/// A frame that is not UTF-8 is an error, and is never patched up.
#[derive(Debug)]
pub struct Utf8<W = Payload>(PhantomData<fn(W)>);

impl<W> Utf8<W> {
    /// `W`, what the codec below takes, is inferred.
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<W> Default for Utf8<W> {
    fn default() -> Self {
        Self::new()
    }
}

impl<W: From<String> + 'static> Stage for Utf8<W> {
    type ReadIn = Frame;
    type ReadOut = String;
    type WriteIn = String;
    type WriteOut = W;

    #[inline]
    fn read(&mut self, cx: &mut impl StageContext<Self>, frame: Frame) -> Result<()> {
        let text = str::from_utf8(&frame).map_err(Error::protocol)?;
        cx.fire_read(self, text.to_owned());
        Ok(())
    }

    #[inline]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, text: String) -> Result<()> {
        cx.write(text.into())
    }
}
