//! Moves datagrams through a non-blocking socket, many in one call where the system can.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{array, mem, ptr};

use libc::{c_void, iovec, socklen_t};
use nix::sys::socket::{SockaddrLike, SockaddrStorage};

use self::calls::Header;
use super::errno::nonblocking;
use super::segment::{Control, Run};
use super::socket::to_std;

/// The most datagrams that one call moves.
pub(crate) const BATCH: usize = if cfg!(mmsg) { 32 } else { 1 };
/// No payload is longer, since UDP's length field has 16 bits.
pub(crate) const MAX_LEN: usize = u16::MAX as usize;
/// With a power of two, the starts of all the datagrams would compete for one set of the cache.
const STRIDE: usize = MAX_LEN + 1 + 5 * 64;

/// Room for a batch of the largest datagrams. Only the pages that get used take memory.
#[derive(Default)]
pub(crate) struct Scratch(Vec<u8>);

pub(crate) struct Arrival<'a> {
    pub bytes: &'a [u8],
    pub peer: SocketAddr,
    /// The datagram was longer than `bytes`, as only an IPv6 jumbogram can be.
    pub is_cut: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Manner {
    pub is_connected: bool,
    /// Only where [segmentation](super::segment) is available.
    pub sends_runs: bool,
}

/// Shows `each` a batch of datagrams, and counts them. `None` means that there are none.
pub(crate) fn receive(
    socket: BorrowedFd<'_>,
    Scratch(scratch): &mut Scratch,
    each: &mut dyn FnMut(Arrival<'_>),
) -> io::Result<Option<usize>> {
    if scratch.is_empty() {
        *scratch = vec![0; BATCH * STRIDE];
    }
    // SAFETY: all zeros is a valid address.
    let mut names: [libc::sockaddr_in6; BATCH] = unsafe { mem::zeroed() };
    let (start, first_name) = (scratch.as_mut_ptr(), names.as_mut_ptr());
    let mut rooms: [_; BATCH] = array::from_fn(|n| span(start.wrapping_add(n * STRIDE), STRIDE));
    let (first_room, name_len) = (rooms.as_mut_ptr(), size_of::<libc::sockaddr_in6>() as socklen_t);
    // Made afresh, because the kernel overwrites the lengths of the names.
    let mut headers: [_; BATCH] = array::from_fn(|n| {
        header(first_name.wrapping_add(n).cast(), name_len, first_room.wrapping_add(n))
    });
    // SAFETY: each header points to a name and a room of its own, which outlive the call.
    let count = nonblocking(|| unsafe { calls::receive(socket.as_raw_fd(), &mut headers) })?;
    for (header, room) in headers.iter().zip(scratch.chunks(STRIDE)).take(count.unwrap_or(0)) {
        let libc::msghdr { msg_name, msg_namelen, msg_flags, .. } = header.msg_hdr;
        // SAFETY: the name is initialised, and is read no further than it goes.
        let name =
            unsafe { SockaddrStorage::from_raw(msg_name.cast(), Some(msg_namelen.min(name_len))) };
        if let Some(peer) = name.as_ref().and_then(to_std) {
            let is_cut = msg_flags & libc::MSG_TRUNC != 0;
            each(Arrival { bytes: &room[..header.msg_len as usize], peer, is_cut });
        }
    }
    Ok(count)
}

/// Sends some of `datagrams` in order, and counts them. An error means that none was sent.
///
/// `ENOBUFS` stays an error. The BSDs give it for a full interface while they call the socket
/// writable, so waiting for room would spin.
pub(crate) fn send<'a>(
    socket: BorrowedFd<'_>,
    datagrams: impl Iterator<Item = (&'a [u8], SocketAddr)>,
    manner: Manner,
) -> io::Result<Option<usize>> {
    let mut spans = [span(ptr::null(), 0); BATCH];
    let runs = gather(datagrams, &mut spans, manner);
    let mut envelopes = [const { None }; BATCH];
    let mut headers = [const { header(ptr::null_mut(), 0, ptr::null_mut()) }; BATCH];
    let (mut next_span, mut len) = (spans.as_mut_ptr(), 0);
    for (run, envelope) in runs.iter().flatten().zip(&mut envelopes) {
        headers[len] = envelope.insert(Envelope::new(run, manner)).header(next_span, run.count);
        (next_span, len) = (next_span.wrapping_add(run.count), len + 1);
    }
    // SAFETY: the headers point to envelopes, spans and datagrams, which the kernel only reads.
    let sent = nonblocking(|| unsafe { calls::send(socket.as_raw_fd(), &mut headers[..len]) })?;
    Ok(sent.map(|sent| runs[..sent].iter().flatten().map(|run| run.count).sum()))
}

/// Points `spans` at the first datagrams, and divides those into runs.
fn gather<'a>(
    datagrams: impl Iterator<Item = (&'a [u8], SocketAddr)>,
    spans: &mut [iovec; BATCH],
    manner: Manner,
) -> [Option<Run>; BATCH] {
    let (mut runs, mut last) = ([None::<Run>; BATCH], 0);
    for (slot, (bytes, peer)) in spans.iter_mut().zip(datagrams) {
        let len = bytes.len();
        *slot = span(bytes.as_ptr(), len);
        let ends_run =
            runs[last].is_some_and(|run| !(manner.sends_runs && run.can_take(len, peer)));
        last += usize::from(ends_run);
        runs[last].get_or_insert(Run { peer, len, count: 0 }).count += 1;
    }
    runs
}

/// What goes with a run, besides its bytes.
struct Envelope {
    name: Option<SockaddrStorage>,
    control: Option<Control>,
}

impl Envelope {
    fn new(run: &Run, manner: Manner) -> Self {
        // The BSDs refuse an address on a connected socket.
        let name = (!manner.is_connected).then(|| run.peer.into());
        Self { name, control: (run.count > 1).then(|| Control::new(run.len)) }
    }

    fn header(&mut self, spans: *mut iovec, count: usize) -> Header {
        let (name, len) = self.name.as_ref().map_or((ptr::null(), 0), |to| (to.as_ptr(), to.len()));
        let mut header = header(name.cast_mut().cast(), len, spans);
        header.msg_hdr.msg_iovlen = count as _;
        if let Some(control) = &mut self.control {
            header.msg_hdr.msg_control = ptr::from_mut(control).cast();
            header.msg_hdr.msg_controllen = size_of::<Control>() as _;
        }
        header
    }
}

fn span(start: *const u8, len: usize) -> iovec {
    iovec { iov_base: start.cast_mut().cast(), iov_len: len }
}

const fn header(name: *mut c_void, name_len: socklen_t, span: *mut iovec) -> Header {
    // SAFETY: all zeros is a valid header. musl's has private padding, so no literal would do.
    let mut header: Header = unsafe { mem::zeroed() };
    header.msg_hdr.msg_name = name;
    header.msg_hdr.msg_namelen = name_len;
    header.msg_hdr.msg_iov = span;
    header.msg_hdr.msg_iovlen = 1;
    header
}

#[cfg(mmsg)]
mod calls {
    use libc::c_int;
    pub(super) use libc::mmsghdr as Header;
    use nix::errno::Errno;

    /// # Safety
    /// As for recvmmsg(2).
    pub(super) unsafe fn receive(fd: c_int, headers: &mut [Header]) -> nix::Result<usize> {
        let (len, no_timeout) = (headers.len() as _, std::ptr::null_mut::<libc::timespec>());
        // SAFETY: the caller's promise.
        let count = unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), len, 0, no_timeout) };
        Ok(Errno::result(count)? as usize)
    }

    /// # Safety
    /// As for sendmmsg(2).
    pub(super) unsafe fn send(fd: c_int, headers: &mut [Header]) -> nix::Result<usize> {
        // SAFETY: the caller's promise.
        let count = unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), headers.len() as _, 0) };
        Ok(Errno::result(count)? as usize)
    }
}

#[cfg(not(mmsg))]
mod calls {
    use libc::c_int;
    use nix::errno::Errno;

    pub(super) struct Header {
        pub msg_hdr: libc::msghdr,
        pub msg_len: isize,
    }

    /// # Safety
    /// As for recvmsg(2).
    pub(super) unsafe fn receive(fd: c_int, headers: &mut [Header]) -> nix::Result<usize> {
        let Header { msg_hdr, msg_len } = &mut headers[0];
        // SAFETY: the caller's promise.
        *msg_len = Errno::result(unsafe { libc::recvmsg(fd, msg_hdr, 0) })?;
        Ok(1)
    }

    /// # Safety
    /// As for sendmsg(2).
    pub(super) unsafe fn send(fd: c_int, headers: &mut [Header]) -> nix::Result<usize> {
        // SAFETY: the caller's promise.
        Errno::result(unsafe { libc::sendmsg(fd, &headers[0].msg_hdr, 0) }).map(|_| 1)
    }
}
