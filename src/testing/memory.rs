//! The library's seams, on the kernel in memory. This is where single calls are made to fail.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread;

use bytes::BufMut;

use super::faults::{Disruption, Nuisance};
use super::kernel::Kernel;
use super::socket::State;
use crate::buffer::{Chunk, Parcel, Room};
use crate::slab::Key;
use crate::sync::{Mutex, MutexGuard, lock};
use crate::sys::errno::{self, Errno};
use crate::sys::options::{ListenOptions, StreamOptions};
use crate::sys::signal::Signal;
use crate::sys::udp::DatagramOptions;
use crate::sys::{Address, Credentials};
use crate::transport::{
    Acceptor, DatagramSocket, SignalFeed, System, Transport, cannot_pass_descriptors,
    check_descriptor_count,
};

/// One machine, on which every address is local and every name means loopback.
#[derive(Clone)]
pub(super) struct Memory(Arc<Mutex<Kernel>>);

/// Owns a socket of that machine.
pub(super) struct Descriptor {
    pub memory: Memory,
    pub key: Key,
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

impl System for Memory {
    fn look_up(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        let port =
            name.rsplit(':').next().and_then(|port| port.parse().ok()).ok_or(Errno::EINVAL)?;
        let addresses: Vec<SocketAddr> =
            vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        if self.kernel().disrupts(Disruption::FailedLookup, addresses[0]) {
            return Err(io::Error::other("the name server does not answer"));
        }
        Ok(addresses)
    }

    fn listen(
        &self,
        address: &Address,
        options: &ListenOptions,
        accepted: &StreamOptions,
    ) -> io::Result<Box<dyn Acceptor>> {
        let shares_port = options.reuse_port && address.as_ip().is_some();
        let key = self.kernel().listen(address.clone(), shares_port)?;
        self.kernel().socket(key).max_descriptors = accepted.max_descriptors;
        Ok(self.own(key))
    }

    fn connect(
        &self,
        remote: &Address,
        local: Option<SocketAddr>,
        options: &StreamOptions,
    ) -> io::Result<Box<dyn Transport>> {
        let mut kernel = self.kernel();
        if kernel.disrupts(Disruption::FailedConnect, remote) {
            let errors = [Errno::EMFILE, Errno::EADDRNOTAVAIL, Errno::ENETUNREACH];
            return Err((*kernel.faults.random.pick(&errors)).into());
        }
        if remote.as_ip().is_none() && kernel.faults.annoys(Nuisance::WouldBlock) {
            return Err(Errno::EAGAIN.into());
        }
        let key = kernel.connect(remote.clone(), local);
        kernel.socket(key).max_descriptors = options.max_descriptors;
        Ok(self.own(key))
    }

    fn bind(
        &self,
        address: SocketAddr,
        binding: &ListenOptions,
        _: &DatagramOptions,
    ) -> io::Result<Box<dyn DatagramSocket>> {
        let key = self.kernel().bind(address, binding.reuse_address || binding.reuse_port)?;
        Ok(self.own(key))
    }

    fn subscribe(&self, signal: Signal) -> io::Result<Box<dyn SignalFeed>> {
        let key = self.kernel().subscribe(signal);
        Ok(self.own(key))
    }
}

impl Descriptor {
    pub(super) fn number(&self) -> RawFd {
        !self.key.index().cast_signed()
    }

    /// A call that can be interrupted, or find nothing to do although the poller said otherwise.
    pub(super) fn unreliably<T>(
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

    fn send_parcel(&self, parcel: &Parcel) -> io::Result<Option<usize>> {
        if !self.memory.kernel().socket(self.key).is_unix() {
            return Err(cannot_pass_descriptors());
        }
        let Some(count) = self.send([&parcel.bytes()[..]].into_iter())? else { return Ok(None) };
        let mut kernel = self.memory.kernel();
        let socket = kernel.socket(self.key);
        let position = socket.acknowledged + socket.outbox.len() as u64 - count as u64;
        if let Some(peer) = socket.peer.and_then(|peer| kernel.sockets.get_mut(peer)) {
            for descriptor in parcel.descriptors() {
                peer.descriptors.push_back((position, descriptor.try_clone()?));
            }
        }
        Ok(Some(count))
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
            let address = kernel.socket(self.key).local.clone();
            if kernel.disrupts(Disruption::FailedAccept, &address) {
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
            kernel.socket(accepted).max_descriptors = kernel.socket(self.key).max_descriptors;
            Ok(accepted)
        };
        Ok(errno::nonblocking(|| self.unreliably(accept))?.map(|key| self.memory.own(key) as _))
    }

    fn local_addr(&self) -> io::Result<Address> {
        Ok(self.memory.kernel().socket(self.key).local.clone())
    }
}

impl Transport for Descriptor {
    fn descriptor(&self) -> RawFd {
        self.number()
    }

    fn has_connected(&self) -> io::Result<bool> {
        Transport::take_error(self)
            .map_or_else(|| Ok(self.memory.kernel().socket(self.key).is_connected()), Err)
    }

    fn read(&mut self, room: &mut Room<'_>) -> io::Result<Option<usize>> {
        let count = errno::nonblocking(|| {
            self.unreliably(|kernel| {
                let socket = kernel.socket(self.key);
                // A read brings the descriptors of one message at most.
                let next = socket.descriptors.get(socket.descriptors_read());
                let limit = next.map_or(u64::MAX, |(position, _)| position + 1 - socket.bytes_read);
                let most = socket.readable_len()?.min(room.remaining_mut());
                let most = most.min(limit.try_into().unwrap_or(usize::MAX));
                let count = kernel.faults.portion(most);
                let inbox = &mut kernel.socket(self.key).inbox;
                room.put_slice(&inbox.make_contiguous()[..count]);
                inbox.drain(..count);
                kernel.socket(self.key).window += kernel.faults.buffer_growth(count);
                kernel.socket(self.key).bytes_read += count as u64;
                kernel.bytes_moved += count as u64;
                Ok(count)
            })
        })?;
        let mut kernel = self.memory.kernel();
        let socket = kernel.socket(self.key);
        check_descriptor_count(socket.descriptors_read(), socket.max_descriptors).map(|()| count)
    }

    fn discard_descriptors(&mut self) {
        self.memory.kernel().socket(self.key).max_descriptors = usize::MAX;
    }

    fn take_descriptor(&mut self) -> Option<OwnedFd> {
        let mut kernel = self.memory.kernel();
        let socket = kernel.socket(self.key);
        (socket.descriptors_read() > 0).then(|| socket.descriptors.pop_front())?.map(|(_, fd)| fd)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> io::Result<Option<usize>> {
        match chunk {
            Chunk::Slices(slices) => self.send(slices.iter().map(|slice| &slice[..])),
            Chunk::File(region, len) => {
                let mut bytes = vec![0; len];
                let count = region.file().read_at(&mut bytes, region.offset())?;
                self.send([&bytes[..count]].into_iter())
            }
            Chunk::Parcel(parcel) => self.send_parcel(parcel),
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

    fn local_addr(&self) -> Option<Address> {
        Acceptor::local_addr(self).ok()
    }

    fn peer_addr(&self) -> Address {
        self.memory.kernel().socket(self.key).remote.clone()
    }

    fn peer_credentials(&self) -> Option<Credentials> {
        self.memory.kernel().socket(self.key).is_unix().then(Credentials::own)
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
