//! Linux's `UDP_SEGMENT`: a run of equal datagrams to one peer crosses the network stack as one
//! packet, which is cut up at the last moment. That saves far more than batching the calls does.

use std::io;
use std::net::SocketAddr;

pub(super) use imp::Control;
pub(crate) use imp::is_available;

/// What Ethernet carries over IPv6. A segment that would need fragments is refused.
const LONGEST_SEGMENT: usize = 1452;

/// Datagrams of one length, for one peer.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub peer: SocketAddr,
    pub len: usize,
    pub count: usize,
}

impl Run {
    pub(super) fn can_take(&self, len: usize, peer: SocketAddr) -> bool {
        (len, peer) == (self.len, self.peer)
            && (1..=LONGEST_SEGMENT).contains(&len)
            // The copy for local members is made before the packet is cut up.
            && !peer.ip().to_canonical().is_multicast()
    }
}

/// Whether a send may have failed only for being a run: the route's MTU is too small for its
/// segments, or its device cannot checksum them.
pub(crate) fn may_have_caused(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EMSGSIZE | libc::EIO))
}

#[cfg(udp_segment)]
mod imp {
    use std::net::UdpSocket;

    use crate::sys::datagram::BATCH;
    use crate::sys::options::set_int;

    // The kernel's limits on a run.
    const _: () = assert!(BATCH <= 64 && BATCH * super::LONGEST_SEGMENT <= 65_507);

    /// A kernel before 4.18 would ignore the control message, and send a run as one datagram.
    pub(crate) fn is_available(socket: &UdpSocket) -> bool {
        set_int(socket, libc::SOL_UDP, libc::UDP_SEGMENT, 0).is_ok()
    }

    #[repr(C)]
    pub(in crate::sys) struct Control {
        header: libc::cmsghdr,
        len: u16,
    }

    impl Control {
        pub(in crate::sys) fn new(len: usize) -> Self {
            // SAFETY: all zeros is a valid header.
            let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
            header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<u16>()) as _;
            (header.cmsg_level, header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
            Self { header, len: len as u16 }
        }
    }
}

#[cfg(not(udp_segment))]
mod imp {
    pub(crate) fn is_available(_: &std::net::UdpSocket) -> bool {
        false
    }

    pub(in crate::sys) struct Control;

    impl Control {
        pub(in crate::sys) fn new(_: usize) -> Self {
            unreachable!("this system sends no runs")
        }
    }
}
