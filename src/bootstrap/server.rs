//! Sets a server up.

use std::convert::identity;
use std::fmt;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::listener::{Binding, Filter, Service, Spawn};
use super::listening::Listening;
use super::{Incoming, Server, Target};
use crate::channel::Connection;
use crate::error::{Error, Result};
use crate::event_loop::{EventLoopGroup, LocalLoop, PerLoop};
use crate::pipeline::{Pipeline, PipelineBuilder};
use crate::promise::{Completion, Promise};
use crate::state::ChannelOptions;
use crate::sys::Address;
use crate::sys::options::{self, ListenOptions};
use crate::transport::{Acceptor, adopt_listener};

/// Sets up a server, on TCP or a Unix socket. A bad setting is reported by [`bind`](Self::bind).
///
/// | Reactor model | How |
/// |---|---|
/// | One loop does everything | `new(&event_loop)` |
/// | One loop of a group accepts, and all of them serve | `new(&group)` |
/// | A boss accepts, and workers serve | `new(&workers).boss(&boss)` |
/// | Each loop accepts for itself | `new(&group).listener_per_loop()` |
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
/// use eddyline::{EventLoopGroup, ServerBootstrap};
///
/// let server = ServerBootstrap::new(EventLoopGroup::new()?)
///     .max_connections(10_000)
///     .pipeline(|p| p.handler(Echo))
///     .bind("127.0.0.1:0")?;
/// println!("listening on {}", server.local_addr());
/// server.close().wait()?;
/// # Ok::<(), eddyline::Error>(())
/// ```
#[must_use]
pub struct ServerBootstrap {
    workers: EventLoopGroup,
    acceptors: Acceptors,
    listen: ListenOptions,
    options: ChannelOptions,
    max_connections: Option<usize>,
    filter: Option<Filter>,
    spawn: Option<Spawn>,
}

enum Acceptors {
    OneOf(EventLoopGroup),
    EveryWorker,
}

impl ServerBootstrap {
    /// Serves on `workers`: a group, or one loop.
    pub fn new(workers: impl Into<EventLoopGroup>) -> Self {
        let workers = workers.into();
        Self {
            acceptors: Acceptors::OneOf(workers.clone()),
            workers,
            listen: ListenOptions {
                backlog: None,
                reuse_address: true,
                reuse_port: false,
                v6_only: false,
                file_mode: None,
            },
            options: ChannelOptions::default(),
            max_connections: None,
            filter: None,
            spawn: None,
        }
    }

    /// Accepts on a loop of `boss`, and not on one of the workers.
    pub fn boss(mut self, boss: impl Into<EventLoopGroup>) -> Self {
        self.acceptors = Acceptors::OneOf(boss.into());
        self
    }

    /// Gives each worker a listener of its own, with `SO_REUSEPORT`, so that the kernel spreads the
    /// connections and none crosses a thread. Only Linux and FreeBSD spread them. Elsewhere, and on
    /// a Unix socket, this changes nothing, and one listener hands connections to all the workers.
    pub fn listener_per_loop(mut self) -> Self {
        if !options::REUSE_PORT_BALANCES {
            return self;
        }
        self.acceptors = Acceptors::EveryWorker;
        self.reuse_port(true)
    }

    /// How many connections may wait to be accepted. Default: the system's maximum.
    pub fn backlog(mut self, connections: u32) -> Self {
        self.listen.backlog = Some(connections);
        self
    }

    /// `SO_REUSEADDR`, which lets a server restart while old connections linger. Default: on.
    pub fn reuse_address(mut self, enabled: bool) -> Self {
        self.listen.reuse_address = enabled;
        self
    }

    /// `SO_REUSEPORT`, which lets other listeners that set it share the port. On FreeBSD it is
    /// `SO_REUSEPORT_LB`. Default: off.
    pub fn reuse_port(mut self, enabled: bool) -> Self {
        self.listen.reuse_port = enabled;
        self
    }

    /// `IPV6_V6ONLY`. Default: off whatever the system's is, so `[::]` takes IPv4 too.
    /// On OpenBSD it is always on.
    pub fn v6_only(mut self, enabled: bool) -> Self {
        self.listen.v6_only = enabled;
        self
    }

    /// The permissions of a Unix socket's file, such as `0o660`. Connecting takes write permission.
    /// Default: what the umask leaves.
    pub fn file_mode(mut self, mode: u32) -> Self {
        self.listen.file_mode = Some(mode);
        self
    }

    /// Settings of the accepted channels.
    pub fn child_options(mut self, options: ChannelOptions) -> Self {
        self.options = options;
        self
    }

    /// Resets new connections while this many are open. Default: only the descriptor limit applies,
    /// at which new connections wait in the backlog.
    pub fn max_connections(mut self, count: usize) -> Self {
        self.max_connections = Some(count);
        self
    }

    /// Sees each new connection on the listener's loop, and resets it by returning false.
    pub fn on_accept(
        mut self,
        accepts: impl Fn(&mut Incoming) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.filter = Some(Box::new(accepts));
        self
    }

    /// Builds each channel's pipeline, on that channel's loop.
    pub fn pipeline<M>(
        mut self,
        build: impl Fn(PipelineBuilder) -> Pipeline<M> + Send + Sync + 'static,
    ) -> Self {
        self.spawn = Some(Box::new(move |local, incoming| open(local, incoming, &build)));
        self
    }

    /// Like [`pipeline`](Self::pipeline), but `make` is called once on each loop, and what it
    /// returns need not be `Send`. That is how a loop's channels share state without a lock.
    pub fn pipeline_per_loop<M, F>(
        mut self,
        make: impl Fn(&LocalLoop) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Fn(PipelineBuilder) -> Pipeline<M> + 'static,
    {
        let builds = PerLoop::new(self.workers.loops());
        self.spawn = Some(Box::new(move |local, incoming| {
            open(local, incoming, &*builds.get_or_init(local, || make(local)))
        }));
        self
    }

    /// Listens on `address`. Peers can connect as soon as this returns. A name is looked up in this
    /// call, and the first of its addresses that can be bound is used.
    ///
    /// A Unix socket's file is removed when the server closes. One that a crash has left is
    /// replaced, but never one that is in use, or a file of another kind.
    ///
    /// # Errors
    /// If the address is not valid or is in use, a setting is not valid, there is no pipeline, or
    /// the loop cannot start.
    pub fn bind(mut self, address: impl Into<Target>) -> Result<Server> {
        self.options.validate()?;
        let system = Arc::clone(self.workers.loops()[0].system());
        let listen = |address: &Address| {
            system
                .listen(address, &self.listen, &self.options.socket)
                .map_err(|error| Error::io(format!("listen on {address}"), error))
        };
        let first = address.into().first_of(&*system, listen)?;
        let (bound, mut sockets) = (first.local_addr()?, vec![first]);
        match self.acceptors {
            Acceptors::EveryWorker if bound.as_ip().is_some() => {
                for _ in 1..self.workers.loops().len() {
                    sockets.push(listen(&bound)?);
                }
            }
            Acceptors::EveryWorker => self.acceptors = Acceptors::OneOf(self.workers.clone()),
            Acceptors::OneOf(_) => {}
        }
        self.serve(sockets)
    }

    /// Like [`bind`](Self::bind), for a caller that must not block: it runs on the pool for
    /// blocking work.
    pub fn bind_async(self, address: impl Into<Target>) -> Completion<Server> {
        let (target, event_loop) = (address.into(), self.workers.loops()[0].clone());
        let (promise, server) = Promise::new();
        match event_loop.offload(|| self.bind(target)) {
            Ok(bound) => bound.on_complete(|outcome| promise.complete(outcome.and_then(identity))),
            Err(error) => promise.complete(Err(error)),
        }
        server
    }

    /// Serves a TCP or Unix socket that is listening already, one from a service manager for
    /// instance. The settings for the listener itself do not apply.
    ///
    /// # Errors
    /// As for [`bind`](Self::bind), and with [`listener_per_loop`](Self::listener_per_loop).
    pub fn adopt(self, listener: impl Into<OwnedFd>) -> Result<Server> {
        self.options.validate()?;
        if let Acceptors::EveryWorker = self.acceptors {
            return Err(Error::invalid("one adopted socket cannot be a listener per loop"));
        }
        let socket = adopt_listener(listener.into(), &self.options.socket);
        self.serve(vec![socket.map_err(|error| Error::io("adopt a listener", error))?])
    }

    fn serve(self, sockets: Vec<Box<dyn Acceptor>>) -> Result<Server> {
        let service = Arc::new(Service {
            options: Arc::new(self.options),
            filter: self.filter,
            free_permits: self.max_connections.map(|count| Arc::new(AtomicUsize::new(count))),
            spawn: self.spawn.ok_or_else(|| {
                Error::invalid("a server needs a `pipeline` before it can listen")
            })?,
        });
        let mut server = Server {
            address: sockets[0].local_addr()?,
            listeners: Vec::new(),
            groups: vec![self.workers.clone()],
        };
        for (socket, own_loop) in sockets.into_iter().zip(self.workers.loops()) {
            let (acceptor, workers) = match &self.acceptors {
                Acceptors::OneOf(boss) => (boss.next(), self.workers.unowned()),
                Acceptors::EveryWorker => (own_loop, EventLoopGroup::from(own_loop).unowned()),
            };
            let service = Arc::clone(&service);
            let listening =
                Listening::start(acceptor, |closed| Binding { socket, workers, service, closed });
            server.listeners.push(listening.inspect_err(|_| _ = server.close())?);
        }
        if let Acceptors::OneOf(boss) = self.acceptors {
            // First, so that a drop stops the boss before the workers.
            server.groups.insert(0, boss);
        }
        Ok(server)
    }
}

fn open<M>(
    local: &LocalLoop,
    mut incoming: Incoming,
    build: impl FnOnce(PipelineBuilder) -> Pipeline<M>,
) -> Result<()> {
    let permit = incoming.take_permit();
    Connection::open(local, incoming.options, Some(incoming.transport), permit, build).map(drop)
}

impl fmt::Debug for ServerBootstrap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerBootstrap")
            .field("listen", &self.listen)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
