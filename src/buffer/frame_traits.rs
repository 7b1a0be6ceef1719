//! What makes a [`Frame`] behave like the slice that it is.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use bytes::Bytes;

use super::Frame;

/// Up to this size, a copy into pooled memory is cheaper than sharing a vector's own.
const COPIED_VECTOR: usize = 1024;

impl Default for Frame {
    #[inline]
    fn default() -> Self {
        Self::from_static(&[])
    }
}

impl From<&'static [u8]> for Frame {
    #[inline]
    fn from(bytes: &'static [u8]) -> Self {
        Self::from_static(bytes)
    }
}

impl<const N: usize> From<&'static [u8; N]> for Frame {
    fn from(bytes: &'static [u8; N]) -> Self {
        Self::from_static(bytes)
    }
}

impl From<&'static str> for Frame {
    #[inline]
    fn from(text: &'static str) -> Self {
        Self::from_static(text.as_bytes())
    }
}

impl From<Vec<u8>> for Frame {
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() <= COPIED_VECTOR {
            Self::copy_from_slice(&bytes)
        } else {
            Bytes::from(bytes).into()
        }
    }
}

impl From<String> for Frame {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl AsRef<[u8]> for Frame {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Frame {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Frame {
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Frame {}

impl PartialOrd for Frame {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Frame {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for Frame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_frame_compares_and_hashes_as_its_bytes() {
        let (a, b) = (Frame::from(b"a"), Frame::from(&b"b"[..]));
        assert!(a == "a" && b == "b" && a != b && a < b);
        let set = HashSet::from([a, Frame::from(String::from("b")), b]);
        assert!(set.len() == 2 && set.contains(&b"a"[..]) && set.contains(&b"b"[..]));
    }

    #[test]
    fn a_frame_prints_as_a_byte_string() {
        assert_eq!(format!("{:?}", Frame::from(b"a\n\xFF")), r#"b"a\n\xff""#);
    }

    #[test]
    fn only_a_small_vector_is_copied() {
        for (len, copied) in [(COPIED_VECTOR, true), (COPIED_VECTOR + 1, false)] {
            let vector = vec![0; len];
            let original = vector.as_ptr();
            assert_eq!(Frame::from(vector).as_ptr() != original, copied);
        }
    }
}
