//! Wire formats, written on the public API alone.
//!
//! Every decoder has a limit, and gives the same frames and errors however its input is split.
//! Every encoder refuses a frame that is over that limit, or that would not decode as one frame.

mod delimiter;
mod fixed;
mod length_field;
mod limit;
mod map;
mod utf8;
mod varint;

pub use delimiter::{Delimited, Lines};
pub use fixed::FixedLength;
pub use length_field::{ByteOrder, LengthField};
pub use map::Map;
pub use utf8::Utf8;
pub use varint::VarintLength;
