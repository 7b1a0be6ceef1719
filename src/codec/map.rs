//! Message to message.

use std::fmt;
use std::marker::PhantomData;

use crate::{Result, Stage, StageContext, WriteContext};

/// A stage made of two functions: one for messages going up, one for those going down. The codec
/// below it sets the limit. For anything but one message out for one in, implement [`Stage`].
///
/// ```
/// use eddyline::codec::{FixedLength, Map};
/// use eddyline::{Frame, Layers, PipelineBuilder};
///
/// fn bytes(p: PipelineBuilder) -> PipelineBuilder<impl Layers<In = u8, Out = u8>> {
///     p.codec(FixedLength::new(1))
///         .stage(Map::new(|frame: Frame| Ok(frame[0]), |byte: u8| Ok(vec![byte].into())))
/// }
/// ```
pub struct Map<D, E, R, W> {
    decode: D,
    encode: E,
    takes: PhantomData<fn(R, W)>,
}

impl<D, E, R, W> Map<D, E, R, W> {
    /// An error from `decode` goes up the pipeline, and one from `encode` to the writer.
    pub fn new<Up, Down>(decode: D, encode: E) -> Self
    where
        D: FnMut(R) -> Result<Up>,
        E: FnMut(W) -> Result<Down>,
    {
        Self { decode, encode, takes: PhantomData }
    }
}

impl<D, E, R: 'static, W: 'static, Up: 'static, Down: 'static> Stage for Map<D, E, R, W>
where
    D: FnMut(R) -> Result<Up> + 'static,
    E: FnMut(W) -> Result<Down> + 'static,
{
    type ReadIn = R;
    type ReadOut = Up;
    type WriteIn = W;
    type WriteOut = Down;

    #[inline(always)]
    fn read(&mut self, cx: &mut impl StageContext<Self>, message: R) -> Result<()> {
        let decoded = (self.decode)(message)?;
        cx.fire_read(self, decoded);
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, cx: &mut impl WriteContext<Self>, message: W) -> Result<()> {
        cx.write((self.encode)(message)?)
    }
}

impl<D, E, R, W> fmt::Debug for Map<D, E, R, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Map").finish_non_exhaustive()
    }
}
