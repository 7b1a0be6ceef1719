//! The keys and values, shared by all loops.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use eddyline::Frame;

const NOT_AN_INTEGER: &str = "value is not an integer or out of range";
const REMOVALS_PER_SWEEP: usize = 10_000;

#[derive(Default)]
pub struct Store(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    entries: HashMap<Frame, Entry>,
    expiries: BTreeSet<(Instant, Frame)>,
}

struct Entry {
    value: Frame,
    expires: Option<Instant>,
}

/// As strict as Redis: no sign but a minus, and no leading zero.
pub fn integer(text: &[u8]) -> Result<i64, &'static str> {
    let canonical = matches!(text, b"0" | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]);
    str::from_utf8(text)
        .ok()
        .filter(|_| canonical)
        .and_then(|text| text.parse().ok())
        .ok_or(NOT_AN_INTEGER)
}

impl Store {
    pub fn get(&self, key: &[u8]) -> Option<Frame> {
        self.tables().live(key).map(|entry| entry.value.clone())
    }

    pub fn set(
        &self,
        key: &[u8],
        value: &[u8],
        time_to_live: Option<Duration>,
    ) -> Result<(), &'static str> {
        let expires = time_to_live
            .map(|time| Instant::now().checked_add(time).ok_or("invalid expire time"))
            .transpose()?;
        // Copies, so that a stored entry does not pin the whole read that it came in.
        let (key, value) = (Frame::copy_from_slice(key), Frame::copy_from_slice(value));
        let mut tables = self.tables();
        tables.remove(&key);
        tables.expiries.extend(expires.map(|time| (time, key.clone())));
        tables.entries.insert(key, Entry { value, expires });
        Ok(())
    }

    pub fn increment(&self, key: &[u8]) -> Result<i64, &'static str> {
        let mut tables = self.tables();
        let Some(entry) = tables.live(key) else {
            tables.remove(key);
            tables
                .entries
                .insert(Frame::copy_from_slice(key), Entry { value: "1".into(), expires: None });
            return Ok(1);
        };
        let sum =
            integer(&entry.value)?.checked_add(1).ok_or("increment or decrement would overflow")?;
        entry.value = sum.to_string().into();
        Ok(sum)
    }

    pub fn remove(&self, key: &[u8]) -> bool {
        self.tables().remove(key).is_some_and(|entry| entry.is_live())
    }

    pub fn remove_expired(&self) {
        let (mut tables, now) = (self.tables(), Instant::now());
        for _ in 0..REMOVALS_PER_SWEEP {
            let Some((_, key)) = tables.expiries.first().filter(|(time, _)| *time <= now).cloned()
            else {
                break;
            };
            tables.remove(&key);
        }
    }

    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

impl Tables {
    fn live(&mut self, key: &[u8]) -> Option<&mut Entry> {
        self.entries.get_mut(key).filter(|entry| entry.is_live())
    }

    fn remove(&mut self, key: &[u8]) -> Option<Entry> {
        let (key, entry) = self.entries.remove_entry(key)?;
        if let Some(time) = entry.expires {
            self.expiries.remove(&(time, key));
        }
        Some(entry)
    }
}

impl Entry {
    fn is_live(&self) -> bool {
        self.expires.is_none_or(|time| time > Instant::now())
    }
}
