//! The library's seams, on the kernel in memory. This is where single calls are made to fail.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread;

use bytes::BufMut;

use super::faults::{Disruption, Nuisance};
use super::kernel::Kernel;
use super::socket::State;
use crate::buffer::{Chunk, Room};
use crate::slab::Key;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::sys::errno::{self, Errno};
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::transport::{Acceptor, Network, Transport};

/// One machine, on which every address is local and every name means loopback.
#[derive(Clone)]
pub(super) struct Memory(Arc<Mutex<Kernel>>);

/// Owns a socket of that machine.
pub(super) struct Descriptor {
    memory: Memory,
    key: Key,
    resets_on_drop: bool,
}

impl Memory {
    pub(super) fn new(kernel: Kernel) -> Self {
        Self(Arc::new(Mutex::new(kernel)))
    }

    pub(super) fn kernel(&self) -> MutexGuard<'_, Kernel> {
        lock(&self.0)
    }

    pub(super) fn own(&self, key: Key) -> Box<Descriptor> {
        Box::new(Descriptor { memory: self.clone(), key, resets_on_drop: true })
    }
}

impl Kernel {
    /// `None` for a real descriptor. Those in memory are negative.
    pub(super) fn key_of(&self, fd: RawFd) -> Option<Key> {
        Some(self.sockets.key_at(u32::try_from(!fd).ok()?))
    }
}

impl Network for Memory {
    fn look_up(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        let port =
            name.rsplit(':').next().and_then(|port| port.parse().ok()).ok_or(Errno::EINVAL)?;
        let addresses =
            vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        if self.kernel().disrupts(Disruption::FailedLookup, addresses[0]) {
            return Err(io::Error::other("the name server does not answer"));
        }
        Ok(addresses)
    }

    fn listen(
        &self,
        address: SocketAddr,
        options: &ListenOptions,
        _: &StreamOptions,
    ) -> io::Result<Box<dyn Acceptor>> {
        let key = self.kernel().listen(address, options.reuse_port)?;
        Ok(self.own(key))
    }

    fn connect(
        &self,
        remote: SocketAddr,
        local: Option<SocketAddr>,
        _: &StreamOptions,
    ) -> io::Result<Box<dyn Transport>> {
        let mut kernel = self.kernel();
        if kernel.disrupts(Disruption::FailedConnect, remote) {
            let errors = [Errno::EMFILE, Errno::EADDRNOTAVAIL, Errno::ENETUNREACH];
            return Err((*kernel.faults.random.pick(&errors)).into());
        }
        Ok(self.own(kernel.connect(remote, local)))
    }
}

impl Descriptor {
    fn number(&self) -> RawFd {
        !self.key.index().cast_signed()
    }

    /// A call that can be interrupted, or find nothing to do although the poller said otherwise.
    fn unreliably<T>(
        &self,
        call: impl FnOnce(&mut Kernel) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let mut kernel = self.memory.kernel();
        if kernel.faults.annoys(Nuisance::Interruption) {
            return Err(Errno::EINTR);
        }
        if kernel.faults.annoys(Nuisance::WouldBlock) {
            return Err(Errno::EAGAIN);
        }
        let result = call(&mut kernel);
        kernel.stir(self.key);
        result
    }

    fn send<'a>(
        &self,
        slices: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> io::Result<Option<usize>> {
        let offered = slices.clone().map(<[u8]>::len).sum::<usize>();
        errno::sending(|| {
            self.unreliably(|kernel| {
                kernel.socket(self.key).check_writable()?;
                let most = offered.min(kernel.room(self.key));
                let count = kernel.faults.portion(most);
                let mut left = count;
                for slice in slices.clone() {
                    let taken = &slice[..left.min(slice.len())];
                    kernel.socket(self.key).outbox.extend(taken);
                    left -= taken.len();
                }
                kernel.bytes_moved += count as u64;
                if count == 0 && offered > 0 { Err(Errno::EAGAIN) } else { Ok(count) }
            })
        })
    }
}

impl Acceptor for Descriptor {
    fn descriptor(&self) -> RawFd {
        self.number()
    }

    fn accept(&self) -> io::Result<Option<Box<dyn Transport>>> {
        let accept = |kernel: &mut Kernel| {
            let address = kernel.socket(self.key).local;
            if kernel.disrupts(Disruption::FailedAccept, address) {
                return Err(Errno::EMFILE);
            }
            let State::Listening { backlog, .. } = &mut kernel.socket(self.key).state else {
                return Err(Errno::EINVAL);
            };
            let accepted = backlog.pop_front().ok_or(Errno::EAGAIN)?;
            if kernel.disrupts(Disruption::FailedAccept, address) {
                kernel.close(accepted, true);
                return Err(Errno::ECONNABORTED);
            }
            Ok(accepted)
        };
        Ok(errno::nonblocking(|| self.unreliably(accept))?.map(|key| self.memory.own(key) as _))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.memory.kernel().socket(self.key).local)
    }
}

impl Transport for Descriptor {
    fn descriptor(&self) -> RawFd {
        self.number()
    }

    fn has_connected(&self) -> io::Result<bool> {
        self.take_error()
            .map_or_else(|| Ok(self.memory.kernel().socket(self.key).is_connected()), Err)
    }

    fn read(&mut self, room: &mut Room<'_>) -> io::Result<Option<usize>> {
        errno::nonblocking(|| {
            self.unreliably(|kernel| {
                let most = kernel.socket(self.key).readable_len()?.min(room.remaining_mut());
                let count = kernel.faults.portion(most);
                let inbox = &mut kernel.socket(self.key).inbox;
                room.put_slice(&inbox.make_contiguous()[..count]);
                inbox.drain(..count);
                kernel.socket(self.key).window += kernel.faults.buffer_growth(count);
                kernel.bytes_moved += count as u64;
                Ok(count)
            })
        })
    }

    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>> {
        match chunk {
            Chunk::Slices(slices) => self.send(slices.iter().map(|slice| &slice[..])),
            Chunk::File(region, len) => {
                let mut bytes = vec![0; len];
                let count = region.file().read_at(&mut bytes, region.offset())?;
                self.send([&bytes[..count]].into_iter())
            }
        }
    }

    fn shut_output(&mut self) -> io::Result<()> {
        let mut kernel = self.memory.kernel();
        kernel.socket(self.key).shut_output()?;
        kernel.stir(self.key);
        Ok(())
    }

    fn unacknowledged(&self) -> u64 {
        self.memory.kernel().socket(self.key).outbox.len() as u64
    }

    fn take_error(&self) -> Option<io::Error> {
        self.memory.kernel().socket(self.key).take_error().map(Into::into)
    }

    fn close(mut self: Box<Self>) {
        self.resets_on_drop = false;
    }

    fn local_addr(&self) -> Option<SocketAddr> {
        Acceptor::local_addr(self).ok()
    }

    fn peer_addr(&self) -> SocketAddr {
        self.memory.kernel().socket(self.key).remote
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let mut kernel = self.memory.kernel();
        let watch = kernel.socket(self.key).watch.take();
        kernel.close(self.key, self.resets_on_drop);
        assert!(watch.is_none() || thread::panicking(), "a socket was closed while it was watched");
    }
}
