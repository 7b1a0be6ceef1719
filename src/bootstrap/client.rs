//! Sets up outgoing connections.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use super::Target;
use super::connector::{self, Settings};
use crate::channel::{Channel, Connection};
use crate::error::{Error, Result};
use crate::event_loop::{EventLoopGroup, LocalLoop};
use crate::pipeline::{Context, Handler, Pipeline, PipelineBuilder};
use crate::promise::{Completion, Promise};
use crate::state::ChannelOptions;
use crate::transport::adopt_stream;

/// Makes outgoing connections, by TCP or Unix socket, any number with the same settings.
///
/// Names are looked up off the loop. Their addresses are tried as RFC 8305 has it: alternating
/// between IPv6 and IPv4, with the next attempt starting when one fails or has taken 250 ms. The
/// first to connect wins.
///
/// A bootstrap keeps its group alive, so one that is kept inside a handler should be made from
/// that handler's loop.
///
/// ```
/// # use eddyline::{Context, Frame, Handler, Result};
/// # struct Echo;
/// # impl Handler for Echo {
/// #     type In = Frame;
/// #     type Out = Frame;
/// #     fn read(&mut self, cx: &mut Context<'_, Self>, bytes: Frame) -> Result<()> {
/// #         cx.write(bytes)
/// #     }
/// # }
/// use eddyline::{Bootstrap, EventLoopGroup};
///
/// let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
/// let bootstrap = Bootstrap::new(EventLoopGroup::new()?);
/// let channel = bootstrap.connect(listener.local_addr()?, |p| p.handler(Echo)).wait()?;
/// channel.write("hello".into()).map_err(|refused| refused.error)?;
/// channel.close_output();
/// assert_eq!(std::io::read_to_string(listener.accept()?.0)?, "hello");
/// channel.closed().wait()?;
/// # Ok::<(), eddyline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Bootstrap {
    loops: EventLoopGroup,
    settings: Settings,
}

impl Bootstrap {
    /// Puts channels on `loops`: a group, or one loop.
    pub fn new(loops: impl Into<EventLoopGroup>) -> Self {
        Self { loops: loops.into(), settings: Settings::default() }
    }

    /// Settings of the channels.
    pub fn options(mut self, options: ChannelOptions) -> Self {
        self.settings.options = Arc::new(options);
        self
    }

    /// The limit for the lookup and all attempts together. Default: 30 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Connects from this address, and so only to addresses of its family.
    pub fn local_addr(mut self, address: SocketAddr) -> Self {
        self.settings.local_addr = Some(address);
        self
    }

    /// Connects to `target`, with the pipeline that `build` makes on the channel's loop.
    ///
    /// A failure goes to the completion, and to the handler's `inactive`.
    pub fn connect<M: 'static>(
        &self,
        target: impl Into<Target>,
        build: impl FnOnce(PipelineBuilder) -> Pipeline<M> + Send + 'static,
    ) -> Completion<Channel<M>> {
        let (target, settings) = (target.into(), self.settings.clone());
        self.loops.next().promising(move |promise: Promise<Channel<M>>, local| {
            match connector::start(local, settings, target, build) {
                Ok((channel, connected)) => {
                    connected.on_complete(|outcome| promise.complete(outcome.map(|()| channel)))
                }
                Err(error) => promise.complete(Err(error)),
            }
        })
    }

    /// Connects on `local`, whatever loops this bootstrap has, so `build` need not be `Send`.
    ///
    /// The channel takes writes at once, and sends them when it has connected. A failure to
    /// connect goes to its handler's `inactive`, and to [`Channel::closed`].
    ///
    /// # Errors
    /// If a setting is not valid, or the loop has shut down.
    pub fn connect_on<M>(
        &self,
        local: &LocalLoop,
        target: impl Into<Target>,
        build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
    ) -> Result<Channel<M>> {
        Ok(connector::start(local, self.settings.clone(), target.into(), build)?.0)
    }

    /// Makes a channel of a TCP or Unix socket that is connected already. Like a channel that has
    /// connected by itself, it has no back-pressure unless the options say so.
    pub fn adopt<M: 'static>(
        &self,
        stream: impl Into<OwnedFd>,
        build: impl FnOnce(PipelineBuilder) -> Pipeline<M> + Send + 'static,
    ) -> Completion<Channel<M>> {
        let (options, stream) = (Arc::clone(&self.settings.options), stream.into());
        self.loops
            .next()
            .promising(|promise, local| promise.complete(adopt(local, options, stream, build)))
    }
}

fn adopt<M>(
    local: &LocalLoop,
    options: Arc<ChannelOptions>,
    stream: OwnedFd,
    build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
) -> Result<Channel<M>> {
    options.validate()?;
    let transport = adopt_stream(stream, &options.socket)
        .map_err(|error| Error::io("adopt a socket", error))?;
    let key = Connection::open(local, options, None, None, build)?;
    local.visit_as(key, |channel: &mut Connection| channel.connected(Ok(transport)));
    Ok(Connection::handle(local, key))
}

impl<H: Handler> Context<'_, H> {
    /// [`Bootstrap::connect_on`] this channel's loop, with the default settings.
    ///
    /// # Errors
    /// If the loop has shut down.
    pub fn connect<M>(
        &mut self,
        target: impl Into<Target>,
        build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
    ) -> Result<Channel<M>> {
        Ok(connector::start(self.local_loop(), Settings::default(), target.into(), build)?.0)
    }
}
