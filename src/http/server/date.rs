//! The `Date` field, which each thread formats once a second.

use std::cell::RefCell;
use std::io::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Sink;

const EPOCH: [u8; 37] = *b"date: Thu, 01 Jan 1970 00:00:00 GMT\r\n";

thread_local! {
    /// With the second that it stands for.
    static LINE: RefCell<(u64, [u8; EPOCH.len()])> = const { RefCell::new((0, EPOCH)) };
}

pub(super) fn refresh() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    LINE.with_borrow_mut(|(second, line)| {
        if *second != now {
            let date = httpdate::HttpDate::from(UNIX_EPOCH + Duration::from_secs(now));
            write!(&mut line[..], "date: {date}\r\n").expect("a date has a fixed length");
            *second = now;
        }
    });
}

#[inline]
pub(super) fn put(sink: &mut Sink<'_>) {
    LINE.with_borrow(|(_, line)| sink.put_slice(line));
}
