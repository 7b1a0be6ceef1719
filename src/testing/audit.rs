//! Watches every channel of a simulation from the bottom of its pipeline, and panics at a broken
//! promise. It keeps its own books, and holds the channel's word against the kernel's.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use super::memory::Memory;
use super::socket::Input;
use crate::channel::Channel;
use crate::slab::Key;
use crate::state::READ_AHEAD;
use crate::{
    ChannelId, ChannelState, Closed, Completion, ErrorKind, Event, Frame, Payload, Result, Stage,
    StageContext, WriteContext,
};

/// Bytes that one pipeline has written, and the pipeline at the other end has not read.
type InFlight = Rc<RefCell<VecDeque<u8>>>;

pub(super) struct Audit {
    memory: Memory,
    /// By the bits of the sending socket's key.
    streams: RefCell<BTreeMap<u64, InFlight>>,
    /// Each with the state in which it was last seen.
    open: RefCell<BTreeMap<ChannelId, Life>>,
    completions: RefCell<Vec<Completion<()>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Connecting,
    Reading,
    InputClosed,
}

pub(super) struct Auditor {
    audit: Rc<Audit>,
    socket: Option<Key>,
    output: InFlight,
    written: u64,
    written_from_files: u64,
    read: u64,
    told_writable: bool,
    /// Only some channels get one, because a channel that has never had a handle takes other paths.
    handle: Option<Channel<()>>,
}

impl Audit {
    pub(super) fn new(memory: Memory) -> Rc<Self> {
        let (streams, open, completions) = Default::default();
        Rc::new(Self { memory, streams, open, completions })
    }

    pub(super) fn auditor(self: &Rc<Self>) -> Auditor {
        let (socket, output, written, written_from_files, read, handle) = Default::default();
        let (audit, told_writable) = (Rc::clone(self), true);
        Auditor { audit, socket, output, written, written_from_files, read, told_writable, handle }
    }

    /// For when the loops have been told to shut down, and have had time to.
    pub(super) fn conclude(&self) {
        let open = self.open.borrow();
        assert!(open.is_empty(), "channels stayed open through the shutdown: {open:?}");
        for completion in self.completions.take() {
            assert!(completion.is_complete(), "a channel's completion never came");
            let is_abandoned = |error: crate::Error| matches!(error.kind(), ErrorKind::Abandoned);
            assert!(!completion.wait().is_err_and(is_abandoned), "a channel dropped a promise");
        }
    }
}

impl Auditor {
    /// Checks that the channel may get `what` now, which leaves it in the state `after`.
    fn expect(&self, state: &ChannelState, what: &str, before: Option<Life>, after: Option<Life>) {
        let mut open = self.audit.open.borrow_mut();
        let life = open.remove(&state.id());
        assert_eq!(life, before, "{what} came at the wrong time");
        open.extend(after.map(|after| (state.id(), after)));
    }

    fn note_connected(&mut self, state: &ChannelState) {
        self.socket = state.descriptor().and_then(|fd| self.audit.memory.kernel().key_of(fd));
        let stream = self.socket.map(|key| (key.to_bits(), Rc::clone(&self.output)));
        self.audit.streams.borrow_mut().extend(stream);
    }

    /// Empty if the peer has no channel.
    fn input(&self) -> InFlight {
        let peer = self.socket.and_then(|key| self.audit.memory.kernel().socket(key).peer);
        let stream = peer.and_then(|key| self.audit.streams.borrow().get(&key.to_bits()).cloned());
        stream.unwrap_or_default()
    }

    fn note_written(&mut self, payload: &Payload) {
        match payload {
            Payload::Frame(frame) => self.output.borrow_mut().extend(&frame[..]),
            Payload::Parcel(parcel) => self.output.borrow_mut().extend(&parcel.bytes()[..]),
            Payload::Parts(parts) => parts.iter().for_each(|part| self.note_written(part)),
            Payload::File(region) => {
                let mut bytes = vec![0; region.len() as usize];
                // A file that is too short fails the channel before these bytes are compared.
                _ = region.file().read_exact_at(&mut bytes, region.offset());
                self.output.borrow_mut().extend(bytes);
                self.written_from_files += region.len();
            }
        }
    }

    fn check_input(&mut self, bytes: &[u8]) {
        let input = self.input();
        let mut expected = input.borrow_mut();
        assert!(
            expected.make_contiguous().starts_with(bytes),
            "the {} bytes read at offset {} are not those that the peer wrote",
            bytes.len(),
            self.read
        );
        expected.drain(..bytes.len());
        self.read += bytes.len() as u64;
    }

    fn check_end_of_input(&self) {
        let missing = self.input().borrow().len();
        let was_cut = |key| self.audit.memory.kernel().socket(key).input == Input::Cut;
        assert!(
            missing == 0 || self.socket.is_some_and(was_cut),
            "the input seemed complete, with {missing} bytes missing"
        );
    }

    /// How much the peer's system has, and how much is still in this one's kernel.
    fn sent(&self) -> (u64, u64) {
        let mut kernel = self.audit.memory.kernel();
        let socket = self.socket.map(|key| &*kernel.socket(key));
        socket.map_or((0, 0), |socket| (socket.acknowledged, socket.outbox.len() as u64))
    }

    fn check_memory(&self, state: &ChannelState) {
        let (acknowledged, in_kernel) = self.sent();
        let held = self.written.saturating_sub(acknowledged + in_kernel + self.written_from_files);
        let cap = state.options().max_pending as u64;
        let read_ahead = if state.has_spool() { READ_AHEAD } else { 0 };
        let slack = (state.options().decode_stop_mark() + read_ahead) as u64;
        assert!(
            held <= cap.saturating_add(slack) || !state.is_open(),
            "a channel holds {held} bytes, over its cap of {cap}"
        );
    }

    fn await_on_handle(&self, ask: fn(&Channel<()>) -> Completion<()>) {
        self.audit.completions.borrow_mut().extend(self.handle.as_ref().map(ask));
    }
}

impl Stage for Auditor {
    type ReadIn = Frame;
    type ReadOut = Frame;
    type WriteIn = Payload;
    type WriteOut = Payload;

    fn registered(&mut self, cx: &mut impl WriteContext<Self>) -> Result<()> {
        self.expect(cx, "`registered`", None, Some(Life::Connecting));
        let gets_handle = self.audit.memory.kernel().faults.random.below(2) == 0;
        self.handle = gets_handle.then(|| Channel::new(cx));
        self.await_on_handle(Channel::closed);
        Ok(())
    }

    fn read(&mut self, cx: &mut impl StageContext<Self>, bytes: Frame) -> Result<()> {
        self.expect(cx, "input", Some(Life::Reading), Some(Life::Reading));
        self.check_input(&bytes);
        cx.fire_read(self, bytes);
        Ok(())
    }

    fn write(&mut self, cx: &mut impl WriteContext<Self>, payload: Payload) -> Result<()> {
        self.note_written(&payload);
        self.written += payload.len();
        cx.write(payload)
    }

    fn event(&mut self, cx: &mut impl StageContext<Self>, event: Event) -> Result<()> {
        self.check_memory(cx);
        match event {
            Event::Active => {
                self.expect(cx, "`active`", Some(Life::Connecting), Some(Life::Reading));
                self.note_connected(cx);
            }
            Event::InputClosed => {
                self.expect(cx, "the end of input", Some(Life::Reading), Some(Life::InputClosed));
                self.check_end_of_input();
            }
            Event::WritabilityChanged(writable) => {
                assert_ne!(writable, self.told_writable, "writability events have to alternate");
                self.told_writable = writable;
                self.await_on_handle(Channel::writable);
            }
            _ => {}
        }
        cx.fire(self, event);
        Ok(())
    }

    fn inactive(&mut self, cx: &mut impl WriteContext<Self>, closed: &Closed) {
        let life = self.audit.open.borrow_mut().remove(&cx.id());
        assert!(life.is_some(), "`inactive` came twice, or before `registered`");
        let lost = cx.optional_from().unwrap_or(self.written).saturating_sub(self.sent().0);
        assert!(lost <= closed.unsent, "{lost} bytes were lost, and the report is {closed:?}");
    }
}
