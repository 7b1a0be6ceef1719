//! Any descriptor as a source of events.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};

use super::{LocalLoop, OnShutdown, Resident};
use crate::error::{Error, Result};
use crate::slab::Key;
use crate::sys::Interest;

/// Callbacks for a descriptor that a loop watches. See [`LocalLoop::register`].
///
/// Events are level-triggered: a callback is repeated every turn until it has read, written or
/// dropped its interest. A hang-up or an error arrives as readiness, and the I/O call reports it.
/// A callback that returns an error or panics removes the source.
///
/// ```
/// use std::io::{PipeReader, Write};
///
/// use eddyline::{EmbeddedLoop, Interest, Result, Source, SourceContext};
///
/// struct Once;
///
/// impl Source for Once {
///     type Io = PipeReader;
///
///     fn readable(&mut self, cx: &SourceContext<'_, PipeReader>) -> Result<()> {
///         println!("there is something to read");
///         cx.local_loop().deregister(cx.id());
///         Ok(())
///     }
/// }
///
/// let (mut embedded, (reader, mut writer)) = (EmbeddedLoop::new()?, std::io::pipe()?);
/// embedded.enter(|local| local.register(reader, Interest::READ, Once))??;
/// writer.write_all(b"!")?;
/// assert!(embedded.turn(None)?);
/// # Ok::<(), eddyline::Error>(())
/// ```
pub trait Source: Sized + 'static {
    /// The owner of the descriptor, which has to be non-blocking.
    type Io: AsFd + 'static;

    /// There may be room to write, or a connect has finished. Comes before `readable`.
    fn writable(&mut self, cx: &SourceContext<'_, Self::Io>) -> Result<()> {
        _ = cx;
        Err(Error::invalid("a source watches for room to write but has no `writable`"))
    }

    /// There may be something to read.
    fn readable(&mut self, cx: &SourceContext<'_, Self::Io>) -> Result<()> {
        _ = cx;
        Err(Error::invalid("a source watches for input but has no `readable`"))
    }

    /// The loop has let go of `io`. `cause` is `None` after [`LocalLoop::deregister`].
    fn removed(self, local: &LocalLoop, io: Self::Io, cause: Option<Error>) {
        _ = (local, io);
        if let Some(error) = cause {
            tracing::debug!(target: "eddyline::event_loop", ?error, "a source was removed");
        }
    }
}

/// Names a registration on the loop that made it. It names nothing once that is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceId(Key, PhantomData<*const ()>);

/// What a [`Source`]'s callbacks get.
#[derive(Debug)]
pub struct SourceContext<'a, Io> {
    local: &'a LocalLoop,
    id: SourceId,
    io: &'a Io,
}

impl<Io> SourceContext<'_, Io> {
    /// The loop.
    pub fn local_loop(&self) -> &LocalLoop {
        self.local
    }

    /// This registration.
    pub fn id(&self) -> SourceId {
        self.id
    }

    /// The registered descriptor.
    pub fn io(&self) -> &Io {
        self.io
    }
}

struct Registered<S: Source> {
    source: S,
    io: S::Io,
    key: Key,
}

impl<S: Source> Registered<S> {
    fn call(
        &mut self,
        local: &LocalLoop,
        callback: fn(&mut S, &SourceContext<'_, S::Io>) -> Result<()>,
    ) {
        let cx = SourceContext { local, id: SourceId(self.key, PhantomData), io: &self.io };
        if let Err(error) = callback(&mut self.source, &cx) {
            local.remove(self.key, Some(error));
        }
    }
}

impl<S: Source> Resident for Registered<S> {
    fn writable(&mut self, local: &LocalLoop) {
        self.call(local, S::writable);
    }

    fn readable(&mut self, local: &LocalLoop) {
        self.call(local, S::readable);
    }

    fn removed(self: Box<Self>, local: &LocalLoop, cause: Option<Error>) {
        self.source.removed(local, self.io, cause);
    }
}

impl LocalLoop {
    /// Watches `io` and calls `source` for its events. The loop owns both until the source is
    /// removed, at the latest when the loop terminates. Sources do not delay a shutdown.
    ///
    /// # Errors
    /// If the loop has shut down, or if the poller refuses the descriptor, as epoll does a regular
    /// file. `io` is then closed, after [`Source::removed`] in the second case. kqueue refuses
    /// only in the next turn, and so only through `removed`.
    pub fn register<S: Source>(
        &self,
        io: S::Io,
        interest: Interest,
        source: S,
    ) -> Result<SourceId> {
        let fd = io.as_fd().as_raw_fd();
        let key = self.admit_watching(fd, interest, OnShutdown::Ignore, |key| Registered {
            source,
            io,
            key,
        })?;
        Ok(SourceId(key, PhantomData))
    }

    /// Changes what a source is watched for, with effect on events already collected too.
    ///
    /// # Errors
    /// If the poller refuses. The old interest then stands.
    pub fn set_interest(&self, id: SourceId, interest: Interest) -> Result<()> {
        self.set_watched(id.0, interest)
    }

    /// Removes a source, which gets no further event. [`Source::removed`] is called inside this
    /// call, or after the source's own callback if that is the caller.
    pub fn deregister(&self, id: SourceId) {
        self.remove(id.0, None);
    }
}
