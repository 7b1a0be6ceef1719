//! Unix stream sockets: their creation, their peers' credentials, and passing descriptors.

use std::io::{self, IoSlice};
use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;

use bytes::BufMut;
use libc::c_int;
use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, ControlMessage, MsgFlags, SockType};

use super::Address;
use super::errno::{nonblocking, sending};
use super::socket::new_socket;
use super::stream::NO_SIGPIPE;

/// Linux's SCM_MAX_FD, the lowest limit of the supported systems.
pub(crate) const DESCRIPTORS_PER_MESSAGE: usize = 253;
/// Room for the most that any of them delivers at once: macOS leaks what does not fit.
const CONTROL_WORDS: usize = 2048 / size_of::<usize>() + 4;

#[cfg(accept4)]
const CLOSE_ON_EXEC: c_int = libc::MSG_CMSG_CLOEXEC;
#[cfg(not(accept4))]
const CLOSE_ON_EXEC: c_int = 0;

/// Who is at the other end of a Unix socket, as of its `connect` or `listen`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// The effective user id.
    pub uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The process id: on Linux, unless it is in another namespace.
    pub pid: Option<u32>,
}

impl Credentials {
    #[cfg(feature = "testing")]
    pub(crate) fn own() -> Self {
        let (uid, gid) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
        Self { uid, gid, pid: cfg!(peercred).then(std::process::id) }
    }
}

/// A socket that is yet to listen.
pub(crate) fn bind(address: &Address) -> io::Result<OwnedFd> {
    let fd = new_socket(AddressFamily::Unix, SockType::Stream)?;
    socket::bind(fd.as_raw_fd(), &address.to_unix()?)?;
    Ok(fd)
}

/// Connects at once or not at all. On Linux, would-block means that the backlog is full.
pub(crate) fn connect(address: &Address) -> io::Result<UnixStream> {
    let fd = new_socket(AddressFamily::Unix, SockType::Stream)?;
    socket::connect(fd.as_raw_fd(), &address.to_unix()?)?;
    Ok(fd.into())
}

/// Whether any socket is bound to this socket file.
///
/// A datagram socket asks. It is refused only if there is none, whereas a stream is also refused
/// by one that has yet to listen or, on the BSDs, whose backlog is full. Nor does a server see it.
pub(crate) fn is_bound(path: &Path) -> io::Result<bool> {
    match UnixDatagram::unbound()?.connect(path) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(false),
        Err(error) if error.raw_os_error() != Some(libc::EPROTOTYPE) => Err(error),
        _ => Ok(true),
    }
}

#[cfg(peercred)]
pub(crate) fn credentials(socket: BorrowedFd<'_>) -> io::Result<Credentials> {
    let peer = socket::getsockopt(&socket, socket::sockopt::PeerCredentials)?;
    let pid = peer.pid().try_into().ok().filter(|&pid| pid != 0);
    Ok(Credentials { uid: peer.uid(), gid: peer.gid(), pid })
}

#[cfg(not(peercred))]
pub(crate) fn credentials(socket: BorrowedFd<'_>) -> io::Result<Credentials> {
    let (uid, gid) = nix::unistd::getpeereid(socket)?;
    Ok(Credentials { uid: uid.as_raw(), gid: gid.as_raw(), pid: None })
}

/// The descriptors go with the first byte, however few of `bytes` are taken.
pub(crate) fn send(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    descriptors: &[OwnedFd],
) -> io::Result<Option<usize>> {
    let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (slices, rights) = ([IoSlice::new(bytes)], [ControlMessage::ScmRights(&numbers)]);
    let flags = MsgFlags::from_bits_retain(NO_SIGPIPE);
    sending(|| socket::sendmsg::<()>(socket.as_raw_fd(), &slices, &rights, flags, None))
}

/// Like [`stream::recv`](super::stream::recv), and appends the descriptors that came along.
pub(crate) fn recv(
    socket: BorrowedFd<'_>,
    buffer: &mut impl BufMut,
    descriptors: &mut impl Extend<OwnedFd>,
) -> io::Result<Option<usize>> {
    // nix wants initialised room, and leaks the descriptors of a message that was cut short.
    let mut control = mem::MaybeUninit::<[usize; CONTROL_WORDS]>::uninit();
    nonblocking(|| {
        let room = buffer.chunk_mut();
        let mut slice = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
        // SAFETY: all zeros is a valid header.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut slice, 1);
        header.msg_control = control.as_mut_ptr().cast();
        header.msg_controllen = size_of_val(&control) as _;
        // SAFETY: the header describes memory that is ours to write.
        let result = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, CLOSE_ON_EXEC) };
        let count = Errno::result(result)?.cast_unsigned();
        // SAFETY: the call has initialised that many bytes, and has just filled the header.
        unsafe {
            buffer.advance_mut(count);
            adopt_rights(&header, descriptors);
        }
        // The room is enough, so the process is out of descriptors.
        if header.msg_flags & libc::MSG_CTRUNC == 0 { Ok(count) } else { Err(Errno::EMFILE) }
    })
}

/// # Safety
/// `recvmsg` has filled `header`, and nothing has taken the descriptors that it lists.
unsafe fn adopt_rights(header: &libc::msghdr, descriptors: &mut impl Extend<OwnedFd>) {
    // SAFETY: the macros stay within the control messages that the kernel has written, and each of
    // those holds as many descriptors as its length says.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(header);
        while let Some(message) = next.as_ref() {
            if (message.cmsg_level, message.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                let numbers = libc::CMSG_DATA(next).cast::<RawFd>();
                #[allow(clippy::unnecessary_cast, reason = "the length's type differs by system")]
                let len = message.cmsg_len as usize - (numbers.addr() - next.addr());
                descriptors.extend((0..len / size_of::<RawFd>()).map(|index| {
                    close_on_exec(OwnedFd::from_raw_fd(numbers.add(index).read_unaligned()))
                }));
            }
            next = libc::CMSG_NXTHDR(header, next);
        }
    }
}

fn close_on_exec(fd: OwnedFd) -> OwnedFd {
    if CLOSE_ON_EXEC == 0 {
        // It cannot fail on an open descriptor.
        _ = nix::fcntl::fcntl(&fd, nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC));
    }
    fd
}
